"""Tiny, randomly initialised instances of the attention architectures in transformers and timm, with inputs."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import torch

Settings = dict[str, Any]
WIDTH = 64
HEADS = 4
HEAD_WIDTH = WIDTH // HEADS
LAYERS = 3
VOCABULARY = 256
MOST_PARAMETERS = 12_500_000

# Each small value, with the config keys that get it. A key whose default is None is left for the config to derive.
KEYS_BY_VALUE = [
    (WIDTH, "hidden_size d_model n_embd dim emb_dim embedding_size embedding_dim word_embed_proj_dim"),
    (WIDTH, "pooler_hidden_size input_embedding_size cross_attention_hidden_size mamba_d_ssm entity_emb_size"),
    (WIDTH, "conv_channels subsampling_conv_channels output_proj_dims shape_embed_dim pronunciation_embed_dim"),
    (2 * WIDTH, "intermediate_size d_ff d_inner dff dim_ff hidden_dim ffn_dim ffn_hidden_size mlp_dim"),
    (2 * WIDTH, "encoder_ffn_dim decoder_ffn_dim dense_intermediate_size intermediate_size_mlp feed_forward_size"),
    (2 * WIDTH, "shared_intermediate_size shared_expert_intermediate_size moe_shared_expert_intermediate_size"),
    (2 * WIDTH, "first_dense_intermediate_size mlp_only_intermediate_size shared_experts_intermediate_size"),
    (HEADS, "num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads"),
    (HEADS, "decoder_attention_heads num_encoder_attention_heads num_decoder_attention_heads swa_num_attention_heads"),
    (HEADS, "encoder_num_attention_heads decoder_num_attention_heads index_n_heads linear_num_heads"),
    (HEADS, "linear_num_key_heads linear_num_value_heads"),
    (HEAD_WIDTH, "head_dim d_kv d_head dim_head kv_channels attention_head_size v_head_dim qk_head_dim swa_head_dim"),
    (HEAD_WIDTH, "query_pre_attn_scalar index_head_dim linear_head_dim linear_key_head_dim linear_value_head_dim"),
    (HEAD_WIDTH, "kv_lora_rank q_lora_rank o_lora_rank mamba_d_state ssm_state_size hidden_size_per_layer_input"),
    (HEAD_WIDTH, "mamba_head_dim mamba_chunk_size"),
    (HEAD_WIDTH // 2, "qk_rope_head_dim qk_nope_head_dim rotary_dim"),
    (1 / HEAD_WIDTH, "attention_multiplier"),
    (8, "moe_intermediate_size expert_ffn_hidden_size moe_hidden_size mamba_n_heads mamba_num_heads"),
    (LAYERS, "num_hidden_layers n_layer n_layers num_layers depth encoder_layers decoder_layers num_encoder_layers"),
    (LAYERS, "num_decoder_layers encoder_num_hidden_layers decoder_num_hidden_layers num_layers_per_stack"),
    (VOCABULARY, "vocab_size src_vocab_size tgt_vocab_size entity_vocab_size vocab_size_per_layer_input"),
    (2, "attn_layer_period"),
    (36, "max_length"),
    (1, "first_k_dense_replace attn_layer_offset"),
    (0, "num_kv_shared_layers"),
]
SMALL_VALUES = {key: value for value, keys in KEYS_BY_VALUE for key in keys.split()}
# For keys that hold one number for each stage: the most that a stage may have.
STAGE_LIMITS = {"depths": 2, "depth": 2, "block_sizes": 1, "conv_dim": 32}
# For keys that a config leaves empty although its model needs them.
MISSING_VALUES: Settings = {"head_dim": HEAD_WIDTH, "num_key_value_heads": HEADS, "vocab_size": VOCABULARY}
MISSING_VALUES |= {"num_experts_per_tok": 2, "attn_layer_indices": [1], "default_language": "en_XX"}
# For keys whose values spell out the width or the number of layers.
TIED_VALUES = {"axial_pos_embds_dim": [16, 48], "attention_types": [[["global", "local", "global"], 1]]}
# Without softmax attention, multimodal, another name of a model, or asking the hub for a config or a kernel.
NOT_WANTED = [
    "falcon_mamba",
    "mamba",
    "mamba2",
    "rwkv",
    "xlstm",
    "fnet",
    "focalnet",
    "swiftformer",
    "mobilevitv2",
    "yoso",
    "bit",
    "convnext",
    "convnextv2",
    "dac",
    "dinov3_convnext",
    "efficientnet",
    "encodec",
    "hgnet_v2",
    "mobilenet_v1",
    "mobilenet_v2",
    "poolformer",
    "regnet",
    "resnet",
    "textnet",
    "univnet",
    "timm_backbone",
    "timm_wrapper",
    "glm_image_vqmodel",
    "layoutlmv2",
    "layoutlmv3",
    "lxmert",
    "udop",
    "vilt",
    "visual_bert",
    "edgetam",
    "edgetam_video",
    "edgetam_vision_model",
    "gemma3n_vision",
    "mra",
    "pp_ocrv6_small_rec",
    "pp_ocrv6_tiny_rec",
    "fastspeech2_conformer",
    "gpt-sw3",
    "mlcd",
    "higgs_audio_v2",
    "moshi",
    "neomme",
    "bark",
]

PLAIN = {"img_size": 64, "embed_dim": WIDTH, "depth": LAYERS, "num_heads": HEADS}
STAGES = {"depths": (2, 2, 2, 2)}
PYRAMID = {**STAGES, "embed_dims": (16, 32, 64, 128), "num_heads": (2, 2, 4, 4)}
WINDOWS = {**STAGES, "embed_dim": 16, "num_heads": (2, 2, 4, 4)}
# One model of each family: the side of its picture, and the arguments that shrink it.
TIMM_MODELS: dict[str, tuple[int, Settings]] = {
    **dict.fromkeys(["vit_tiny_patch16_224", "deit_tiny_distilled_patch16_224", "beit_base_patch16_224"], (64, PLAIN)),
    **dict.fromkeys(["cait_xxs24_224", "eva02_tiny_patch14_224", "vit_relpos_small_patch16_224"], (64, PLAIN)),
    **dict.fromkeys(["samvit_base_patch16", "xcit_nano_12_p16_224", "naflexvit_base_patch16_gap"], (64, PLAIN)),
    **dict.fromkeys(["qwen3_vit_88m", "vit_tiny_r_s16_p8_224"], (64, PLAIN)),
    **dict.fromkeys(["edgenext_xx_small", "mobilevit_xxs", "iformer_t", "emo2_1m"], (64, {})),
    **dict.fromkeys(["tinynext_t", "cpubone_nano", "shvit_s1", "lowformer_b0"], (128, {})),
    **dict.fromkeys(["pit_ti_224", "coat_lite_tiny", "eca_botnext26ts_256"], (64, {"img_size": 64})),
    **dict.fromkeys(["efficientformerv2_s0", "maxvit_pico_rw_256", "efficientvit_m0"], (128, {"img_size": 128})),
    **dict.fromkeys(["swin_tiny_patch4_window7_224", "swinv2_cr_tiny_224"], (224, WINDOWS)),
    **dict.fromkeys(["davit_tiny", "tiny_vit_5m_224", "twins_svt_small"], (224, PYRAMID)),
    **dict.fromkeys(["hiera_tiny_224", "sam2_hiera_tiny"], (224, {"embed_dim": 16, "num_heads": 2})),
    "swinv2_tiny_window8_256": (128, {**WINDOWS, "img_size": 128}),
    "deepseek_vit_412m": (56, {**PLAIN, "img_size": 56}),
    "gcvit_xxtiny": (128, {"img_size": 128, "embed_dim": 16}),
    "pvt_v2_b0": (64, PYRAMID),
    "gemma4_vit_167m": (96, {**PLAIN, "img_size": 96, "head_dim": HEAD_WIDTH}),
    "convit_tiny": (64, {**PLAIN, "embed_dim": HEAD_WIDTH, "local_up_to_layer": 2}),
    "visformer_tiny": (128, {**PLAIN, "img_size": 128, "depth": (1, 2, 2)}),
    "tnt_s_patch16_224": (64, {"img_size": 64, "embed_dim": WIDTH, "depth": LAYERS, "num_heads_outer": HEADS}),
    "crossvit_tiny_240": (240, {"embed_dim": (32, 64), "depth": [[1, 2, 0]], "num_heads": (HEADS, HEADS)}),
    "levit_128s": (128, {"img_size": 128, "embed_dim": (32, 48, 64), "depth": (1, 1, 1)}),
    "efficientformer_l1": (224, {"depths": (1, 1, 1, 2), "embed_dims": (16, 32, 48, 64)}),
    "fastvit_sa12": (128, {"layers": (1, 1, 1, 2), "embed_dims": (16, 32, 64, 64)}),
}


def names() -> list[str]:
    """Returns the candidates. For some of them `build` raises, because they do not shrink by general means."""
    from transformers.models.auto import modeling_auto

    left_out = {*NOT_WANTED, *modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES}
    kinds = [kind for kind in modeling_auto.MODEL_MAPPING_NAMES if kind not in left_out]
    return [f"transformers/{kind}" for kind in kinds] + [f"timm/{kind}" for kind in TIMM_MODELS]


def build(name: str) -> tuple[torch.nn.Module, tuple[Any, ...], Settings]:
    """Returns a model in eval mode and the arguments of a call, the same each time. Raises if it cannot be shrunk."""
    library, kind = name.split("/")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        if library == "timm":
            import timm

            side, settings = TIMM_MODELS[kind]
            model = create_if_small(lambda: timm.create_model(kind, num_classes=0, **settings))
            return model, (torch.randn(2, 3, side, side),), {}
        from transformers import CONFIG_MAPPING, AutoModel

        config = shrink(CONFIG_MAPPING[kind]())
        model = create_if_small(lambda: AutoModel.from_config(config, dtype=torch.float32))
        return model, (), inputs_for(model)


def create_if_small(create: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    """Counts the parameters on the meta device, which allocates nothing, before it creates the model."""
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in create().parameters())
    if count > MOST_PARAMETERS:
        raise ValueError(f"the model still has {count:,} parameters")
    return create().eval()


def shrink(config: Any) -> Any:
    """Returns a config of the same class with small sizes."""
    if {"text_config", "vision_config", "audio_config", "backbone_config"} & set(config.sub_configs):
        raise ValueError("the model is a composite")
    fields = {field.name: field.default for field in dataclasses.fields(config)}
    values = {key: value for key, value in vars(config).items() if key in fields}
    changes = per_layer_lists(config, values)
    for key, value in values.items():
        if key in config.sub_configs and value is not None:
            changes[key] = shrink(value)
        elif key.endswith("_token_id") and isinstance(value, int) and value >= VOCABULARY:
            changes[key] = 200 + value % 50
        elif key in TIED_VALUES:
            changes[key] = TIED_VALUES[key]
        elif key in MISSING_VALUES and value is None:
            changes[key] = MISSING_VALUES[key]
        elif fields[key] is None:
            continue
        elif key in STAGE_LIMITS and isinstance(value, list | tuple):
            changes[key] = [min(size, STAGE_LIMITS[key]) for size in value]
        elif key in SMALL_VALUES and isinstance(value, int | float) and value > 0:
            changes[key] = min(value, SMALL_VALUES[key])
        elif key.endswith("num_key_value_heads"):  # Heads that shared keys and values still do.
            heads = getattr(config, key.replace("key_value", "attention"))
            changes[key] = HEADS if value == heads else min(value, HEADS // 2)
    stages = {key: changes[key] for key in ("depths", "depth") if isinstance(changes.get(key), list)}
    if stages:  # The widths and heads of the stages depend on each other, so only the first width is changed.
        changes = stages
        if isinstance(values.get("embed_dim"), int):
            changes["embed_dim"] = 24
    elif "image_size" in values and "hidden_sizes" not in values:
        patch = values.get("patch_size")
        side = 4 * patch if isinstance(patch, int) else 64
        changes["image_size"] = side if isinstance(values["image_size"], int) else [side, side]
    if max(values.get(key) or 0 for key in ("num_experts", "num_local_experts")) > 16:
        changes.update({key: 16 for key in ("intermediate_size", "d_ff") if key in changes})
    if "num_mel_bins" in values and "max_source_positions" in values:  # These take sounds of one length only.
        changes["max_source_positions"] = 48
    return type(config)(**changes)


def per_layer_lists(config: Any, values: Settings) -> Settings:
    """Shortens the lists that have an entry for each layer, so that the different kinds of layer remain."""
    count = getattr(config, "num_hidden_layers", 0)
    lists = {key: value for key, value in values.items() if isinstance(value, list) and len(value) == count > LAYERS}
    if not lists:
        return {}
    kinds = lists.get("layer_types") or next(iter(lists.values()))
    firsts = [layer for layer, kind in enumerate(kinds) if kind not in kinds[:layer]]
    candidates = list(dict.fromkeys([*firsts, count - 1, 1, 2]))
    kept = sorted(candidates[:LAYERS])
    return {key: [value[layer] for layer in kept] for key, value in lists.items()}


def inputs_for(model: Any) -> Settings:
    """Returns two pictures, or three texts or sounds that are padded on the right."""
    config = model.config
    accepted = inspect.signature(model.forward).parameters
    main = next(iter(accepted))
    if main == "pixel_values":
        side = 224 if hasattr(config, "window_size") else 64
        side = getattr(config, "image_size", side)
        size = side if isinstance(side, list | tuple) else (side, side)
        frames = [config.num_frames] if hasattr(config, "num_frames") else []
        return {main: torch.randn(2, *frames, getattr(config, "num_channels", 3), *size)}
    if main == "input_values" and hasattr(config, "time_stride"):  # A spectrogram that is treated as a picture.
        return {main: torch.randn(3, config.max_length, config.num_mel_bins)}
    steps = {"input_ids": 12, "input_values": 4000, "input_features": 96}.get(main)
    if steps is None:
        raise ValueError(f"there is no general way to make {main}")
    lengths = torch.tensor([4, 3, 2]) * steps // 4
    mask = torch.arange(steps) < lengths[:, None]
    if main == "input_ids":
        tokens = torch.randint(110, 200, mask.shape)
        data = tokens.masked_fill(~mask, getattr(config, "pad_token_id", None) or 0)
    elif main == "input_values":
        data = torch.randn(mask.shape) * mask
    else:
        keys = ("feature_projection_input_dim", "input_feat_per_channel", "num_mel_bins")
        encoder = getattr(config, "encoder_config", config)
        features = next(getattr(encoder, key) for key in keys if hasattr(encoder, key))
        data = torch.randn(3, steps, features) * mask[:, :, None]
        if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
            data = data.transpose(1, 2).contiguous()
    inputs = {main: data}
    if "attention_mask" in accepted:
        inputs["attention_mask"] = mask.long()
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = torch.randint(110, 200, (3, 7))
    return inputs
