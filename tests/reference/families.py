"""Writes tests/fixtures/modern: tiny checkpoints with sharp weights and unusual settings, and what PyTorch makes of them."""

import json
import shutil
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers as tf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from torch import Tensor

from recording import FIXTURES, packed, write_json

FOLDER = FIXTURES / "modern"
Case = dict[str, Any]

# Past every window, and past the distance where relative buckets end.
LENGTHS = [140, 9]
TARGET_LENGTHS = [30, 4]
SIZES: dict[str, Any] = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 2, "vocab_size": 40}
LAYERS: dict[str, Any] = {**SIZES, "intermediate_size": 12, "max_position_embeddings": 160}
LANGUAGE: dict[str, Any] = {**LAYERS, "num_key_value_heads": 2, "rms_norm_eps": 1e-2}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
SPECIAL_IDS: dict[str, Any] = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
CORPUS = ["The cat sat on the mat, and the dog didn't sleep.", "In 1984 the café sold 20 hats."]
TEXTS = [CORPUS[0], " The  cafe\u0301 sold 1984 HATS\n\nto the dog's 猫 ", "the cat</s>the mat"]


def sharpened(model: Any, name: str, **config_changes: object) -> Any:
    """Saves the model, and loads it as a user would. A change to None takes that key out of config.json."""
    for key, parameter in model.named_parameters():
        spread = 0.15 if isinstance(model, tf.T5PreTrainedModel) and "relative" not in key else 0.3
        parameter.data += spread * torch.randn_like(parameter)
    for key, buffer in model.named_buffers():
        if key == "final_logits_bias":
            buffer += torch.randn_like(buffer)
    model.half().save_pretrained(FOLDER / name)
    config = json.loads((FOLDER / name / "config.json").read_text()) | config_changes
    write_json(FOLDER / name / "config.json", {k: v for k, v in config.items() if config_changes.get(k, 0) is not None})
    return type(model).from_pretrained(FOLDER / name, attn_implementation="eager", dtype=torch.float32).eval()


def random_ids(lengths: list[int]) -> tuple[Tensor, Tensor, list[list[int]]]:
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = torch.randint(4, 40, mask.shape)
    return ids, mask.long(), [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)]


def sampled(maps: tuple[Tensor, ...], states: Tensor, lengths: list[int]) -> Case:
    """Of every map the first, the middle and the last real row, and each item's last state."""
    rows = [layer[item][:, [0, length // 2, length - 1]] for layer in maps for item, length in enumerate(lengths)]
    last = [states[item, length - 1] for item, length in enumerate(lengths)]
    return {"attention": packed(torch.stack(rows)), "output": packed(torch.stack(last))}


def gradient_norms(model: Any, ids: list[int]) -> list[float]:
    """Of the mean squared output, in each layer."""
    with torch.enable_grad():
        model.base_model(torch.tensor([ids])).last_hidden_state.square().mean().backward()
    layers = model.base_model.layers
    return [float(torch.cat([weight.grad.flatten() for weight in layer.parameters()]).norm()) for layer in layers]


def text_model(name: str, model: Any, **config_changes: object) -> Case:
    model = sharpened(model, name, **config_changes)
    ids, mask, lists = random_ids(LENGTHS)

    def run() -> Case:
        outputs = model.base_model(ids, attention_mask=mask, output_attentions=True)
        return sampled(outputs.attentions, outputs.last_hidden_state, LENGTHS)

    case: Case = {"name": name, "ids": lists, "self": run()}
    if name == "llama":
        with mock.patch("transformers.models.llama.modeling_llama.repeat_kv", lambda x, n: x.repeat(1, n, 1, 1)):
            case["tiled"] = run()
    if hasattr(model.base_model, "layers"):
        case["gradientNorms"] = gradient_norms(model, lists[1])
    return case


def text_models() -> list[Case]:
    modern = {**LAYERS, **SPECIAL_IDS, "cls_token_id": 0, "sep_token_id": 2, "num_hidden_layers": 3}
    llama3 = {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}
    older_rope = {"rope_parameters": None, "rope_theta": 300.0, "rope_scaling": {"type": "linear", "factor": 2.0}}
    older_modern: Case = {"rope_parameters": None, "layer_types": None, "global_attn_every_n_layers": 2}
    older_modern |= {"global_rope_theta": 900.0, "local_rope_theta": 20.0}
    biased = {"norm_bias": True, "mlp_bias": True, "attention_bias": True}
    window = {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}
    return [
        text_model("mpnet", tf.MPNetModel(tf.MPNetConfig(**LAYERS))),
        text_model("electra", tf.ElectraForPreTraining(tf.ElectraConfig(embedding_size=6, **LAYERS))),
        text_model("electra_as_wide", tf.ElectraModel(tf.ElectraConfig(embedding_size=16, **LAYERS))),
        text_model("modernbert", tf.ModernBertForMaskedLM(tf.ModernBertConfig(local_attention=12, **modern))),
        text_model("modernbert_older", tf.ModernBertModel(tf.ModernBertConfig(**modern, **biased)), **older_modern),
        text_model("llama", tf.LlamaForCausalLM(tf.LlamaConfig(head_dim=12, rope_parameters=llama3, **LANGUAGE))),
        text_model(
            "llama_older", tf.LlamaModel(tf.LlamaConfig(attention_bias=True, mlp_bias=True, **LAYERS)), **older_rope
        ),
        text_model("mistral", tf.MistralForCausalLM(tf.MistralConfig(sliding_window=7, **LANGUAGE))),
        text_model("qwen2", tf.Qwen2ForCausalLM(tf.Qwen2Config(**window, **LANGUAGE)), layer_types=None),
        text_model("qwen3", tf.Qwen3ForCausalLM(tf.Qwen3Config(head_dim=6, **window, **LANGUAGE))),
        text_model("t5_encoder", tf.T5EncoderModel(tf.T5Config(d_ff=12, d_kv=4, **SIZES))),
    ]


def picture_model(name: str, crop: int, **settings: Any) -> Case:
    sizes = {key: value for key, value in SIZES.items() if key != "vocab_size"}
    model = sharpened(tf.Dinov2Model(tf.Dinov2Config(image_size=40, patch_size=4, **sizes, **settings)), name)
    processor = tf.BitImageProcessorPil(size={"shortest_edge": crop + 6}, crop_size={"height": crop, "width": crop})
    processor.save_pretrained(FOLDER / name)
    pixels = np.fromfile(FIXTURES / "checkpoints" / "picture.rgba", np.uint8).reshape(80, 120, 4)
    outputs = model(**processor(Image.fromarray(pixels[..., :3]), return_tensors="pt"), output_attentions=True)
    tokens = outputs.last_hidden_state.shape[1]
    return {"name": name, "self": sampled(outputs.attentions, outputs.last_hidden_state, [tokens])}


def decoded(outputs: Any, lengths: list[int]) -> Case:
    states = outputs.decoder_hidden_states[-1]
    return {
        "decoder": sampled(outputs.decoder_attentions, states, lengths),
        "cross": sampled(outputs.cross_attentions, states, lengths),
    }


def written(model: Any, source: list[int]) -> list[int]:
    """As far as the end token, or 25 tokens."""
    ids = model.generate(torch.tensor([source]), max_length=25, forced_eos_token_id=None)[0].tolist()
    return list(ids[:-1] if ids[-1] == model.config.eos_token_id else ids)


def encoder_decoder(name: str, model: Any, **config_changes: object) -> Case:
    model = sharpened(model, name, **config_changes)
    ids, mask, lists = random_ids(LENGTHS)
    target, target_mask, target_lists = random_ids(TARGET_LENGTHS)
    inputs = {"attention_mask": mask, "decoder_input_ids": target, "decoder_attention_mask": target_mask}

    def run() -> Any:
        return model(ids, **inputs, output_attentions=True, output_hidden_states=True)

    outputs = run()
    case = {"name": name, "ids": lists, "decoderIds": target_lists, **decoded(outputs, TARGET_LENGTHS)}
    case["self"] = sampled(outputs.encoder_attentions, outputs.encoder_last_hidden_state, LENGTHS)
    case["written"] = [written(model, source) for source in lists]
    if name == "bart":
        # Head 1 of layer 0's own attention, and head 0 of its cross-attention.
        layer = model.model.decoder.layers[0]
        layer.self_attn.out_proj.weight[:, 8:] = 0
        layer.encoder_attn.out_proj.weight[:, :8] = 0
        case["silenced"] = decoded(run(), TARGET_LENGTHS)
    return case


def encoder_decoders() -> list[Case]:
    t5 = {**SIZES, "d_ff": 12, "d_kv": 6, "num_hidden_layers": 3, "num_decoder_layers": 2, "decoder_start_token_id": 0}
    t5 |= {"relative_attention_num_buckets": 12, "relative_attention_max_distance": 24}
    flan = tf.T5ForConditionalGeneration(tf.T5Config(feed_forward_proj="gated-gelu", tie_word_embeddings=False, **t5))
    flan.lm_head.weight = torch.nn.Parameter(torch.randn(40, 16))
    bart_sizes = {"d_model": 16, "vocab_size": 40, "max_position_embeddings": 140, "scale_embedding": True}
    bart_sizes |= {"encoder_layers": 1, "encoder_attention_heads": 4, "encoder_ffn_dim": 12}
    bart_sizes |= {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 20}
    bart = tf.BartForConditionalGeneration(tf.BartConfig(**bart_sizes))
    bart.generation_config.forced_bos_token_id = 0
    return [
        encoder_decoder("t5", tf.T5ForConditionalGeneration(tf.T5Config(**t5))),
        encoder_decoder("flan_t5", flan),
        encoder_decoder("bart", bart),
    ]


def whisper() -> Case:
    """On a tone of half a second. It chooses its language, and may not write some tokens."""
    sizes: dict[str, Any] = {"d_model": 8, "vocab_size": 40, "num_mel_bins": 8, "max_target_positions": 12}
    for stack in ("encoder", "decoder"):
        sizes |= {f"{stack}_layers": 1, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 12}
    config = tf.WhisperConfig(decoder_start_token_id=3, begin_suppress_tokens=None, **SPECIAL_IDS, **sizes)
    model = tf.WhisperForConditionalGeneration(config)
    model.generation_config = tf.GenerationConfig(
        decoder_start_token_id=3,
        lang_to_id={"<|en|>": 4, "<|de|>": 5, "<|fr|>": 6},
        task="transcribe",
        task_to_id={"translate": 7, "transcribe": 8},
        no_timestamps_token_id=39,
        is_multilingual=True,
        suppress_tokens=list(range(20)),
        begin_suppress_tokens=list(range(20, 30)),
        **SPECIAL_IDS,
    )
    model = sharpened(model, "whisper")
    samples = np.sin(0.3 * np.arange(8000)).astype(np.float32)
    extractor = tf.WhisperFeatureExtractor(feature_size=8)
    features = extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features
    ids = model.generate(features, max_length=12, return_dict_in_generate=True).sequences[:, :12]
    outputs = model(features, decoder_input_ids=ids, output_attentions=True, output_hidden_states=True)
    return {"name": "whisper", "written": ids.tolist(), **decoded(outputs, [ids.shape[1]])}


def trained_tokenizer(name: str) -> Tokenizer:
    """Its stages are not quite those of its class, which sets them up anew."""
    special = ["<pad>", "</s>", "<unk>", "<s>", "<mask>", "[UNK]", "<|endoftext|>"]
    shared: dict[str, Any] = {"special_tokens": special, "show_progress": False}
    if name == "mpnet":
        tokenizer, trainer = Tokenizer(models.WordPiece(unk_token="[UNK]")), trainers.WordPieceTrainer(**shared)
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    elif name == "t5":
        tokenizer, trainer = Tokenizer(models.Unigram()), trainers.UnigramTrainer(unk_token="<unk>", **shared)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    elif name == "qwen2":
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer, trainer = Tokenizer(models.BPE()), trainers.BpeTrainer(initial_alphabet=alphabet, **shared)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        tokenizer, trainer = Tokenizer(models.BPE(unk_token="<unk>")), trainers.BpeTrainer(**shared)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 3)])
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def tokenizer_case(name: str, model: Any, class_name: str) -> Case:
    folder: Path = FOLDER / f"{name}_text"
    sharpened(model, folder.name)
    trained_tokenizer(name).save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": class_name, "extra_ids": 0})
    tokenizer = tf.AutoTokenizer.from_pretrained(folder)
    texts = [{"text": text, "ids": tokenizer(text).input_ids} for text in TEXTS]
    texts.append({"text": CORPUS[0], "pair": CORPUS[1], "ids": tokenizer(*CORPUS).input_ids})
    case: Case = {"name": folder.name, "texts": texts}
    if model.config.is_encoder_decoder:
        labels = torch.tensor([tokenizer(text_target=CORPUS[1]).input_ids])
        case["target"] = {"text": CORPUS[1], "ids": model.prepare_decoder_input_ids_from_labels(labels)[0].tolist()}
    return case


def tokenizer_cases() -> list[Case]:
    least: dict[str, Any] = {"hidden_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1, "vocab_size": 320}
    layers: dict[str, Any] = {**least, "intermediate_size": 4, "num_key_value_heads": 1, "max_position_embeddings": 99}
    t5 = tf.T5Config(d_ff=4, d_kv=4, num_decoder_layers=1, decoder_start_token_id=0, **least)
    return [
        tokenizer_case("mpnet", tf.MPNetModel(tf.MPNetConfig(**layers)), "MPNetTokenizer"),
        tokenizer_case("llama", tf.LlamaModel(tf.LlamaConfig(**layers)), "LlamaTokenizer"),
        tokenizer_case("mistral", tf.MistralModel(tf.MistralConfig(**layers)), "LlamaTokenizer"),
        tokenizer_case("qwen2", tf.Qwen2Model(tf.Qwen2Config(**layers)), "GPT2Tokenizer"),
        tokenizer_case("t5", tf.T5ForConditionalGeneration(t5), "T5Tokenizer"),
    ]


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    shutil.rmtree(FOLDER, ignore_errors=True)
    pictures = [picture_model("dinov2", 26, mlp_ratio=1), picture_model("dinov2_swiglu", 48, use_swiglu_ffn=True)]
    cases = {"text": text_models(), "pictures": pictures, "decoders": encoder_decoders(), "sound": whisper()}
    write_json(FOLDER / "cases.json", cases | {"tokenizers": tokenizer_cases()})
