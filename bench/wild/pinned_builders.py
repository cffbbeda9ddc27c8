"""Tiny models of larger libraries, each with its call. pinned_libraries.py says which release each needs."""

import importlib

import torch
from torch import nn

from importing import part, skip_init
from inputs import VOCAB, pictures, real_tokens, states, steps_of, tokens


def kornia_vit():
    sizes = {"image_size": 16, "patch_size": 4, "embed_dim": 32, "depth": 2, "num_heads": 4}
    return part("kornia.contrib.vit").VisionTransformer(**sizes).eval(), (pictures(16),), {}, {}


def labml(name):
    """A module of labml_nn.transformers. The experiment tracker is not needed to run a model."""
    skip_init("labml_helpers")
    return part(f"labml_nn.transformers.{name}", "labml labml.logger")


def labml_layer(attention):
    network = labml("feed_forward").FeedForward(32, 64)
    return labml("models").TransformerLayer(d_model=32, self_attn=attention, feed_forward=network, dropout_prob=0.1)


def labml_inputs():
    """Positions come first here, and the mask is causal."""
    return torch.randn(12, 3, 32), torch.ones(12, 12, dtype=torch.bool).tril()[..., None]


def labml_switch():
    switch, expert = labml("switch"), labml("feed_forward").FeedForward(32, 64)
    experts = switch.SwitchFeedForward(
        capacity_factor=1.0, drop_tokens=False, is_scale_prob=True, n_experts=4, expert=expert, d_model=32
    )
    for each in experts.experts:  # They start as copies of one another.
        each.layer1.reset_parameters()
    attention = labml("mha").MultiHeadAttention(4, 32)
    layer = switch.SwitchTransformerLayer(d_model=32, attn=attention, feed_forward=experts, dropout_prob=0.1)
    return switch.SwitchTransformer(layer, 2).eval(), labml_inputs(), {}, {}


def labml_attention_free():
    layer = labml_layer(labml("aft").AFTLocal(32, seq_len=12, local_window_size=4))
    nn.init.normal_(layer.self_attn.pos_bias)
    return labml("models").Encoder(layer, 2).eval(), labml_inputs(), {}, {}


def labml_primer():
    skip_init("labml_nn.transformers").MultiHeadAttention = labml("mha").MultiHeadAttention
    layer = labml_layer(labml("primer_ez").MultiDConvHeadAttention(4, 32))
    return labml("models").Encoder(layer, 2).eval(), labml_inputs(), {}, {}


def timm_part(name):
    """Importing all the models of two releases of timm in one process fails in TorchScript."""
    skip_init("timm").__version__ = ""
    return part(f"timm.{name}", "timm.data timm.utils.model torchvision.ops.misc huggingface_hub")


TIMM_VIT = {"img_size": 16, "patch_size": 4, "num_classes": 10, "embed_dim": 32, "depth": 2, "num_heads": 4}


def timm_vit(**options):
    model = timm_part("models.vision_transformer").VisionTransformer(**TIMM_VIT, **options)
    return model.eval(), (pictures(16),), {}, {}


def timm_vit_with_dropout():
    return timm_vit(attn_drop_rate=0.1)


def timm_vit_with_rms_norm():
    return timm_vit(norm_layer=timm_part("layers").RmsNorm)


def timm_pit():
    stages = {"base_dims": (8, 8), "depth": (1, 1), "heads": (2, 4)}
    model = timm_part("models.pit").PoolingVisionTransformer(
        img_size=16, patch_size=4, stride=4, num_classes=10, distilled=True, **stages
    )
    return model.eval(), (pictures(16),), {}, {}


def speechbrain_part(name):
    for package in ("dataio", "nnet", "utils"):
        skip_init(f"speechbrain.{package}")
    return part(f"speechbrain.{name}", "torchaudio speechbrain.utils.torch_audio_backend speechbrain.utils.checkpoints")


def speechbrain_rotary():
    attention, x = speechbrain_part("nnet.attention").RoPEMHA(32, 4, dropout=0.1), states()
    return attention.eval(), (x, x, x), {"key_padding_mask": ~real_tokens()}, {}


def litgpt_model(**options):
    gpt = part("litgpt.model", "litgpt.scripts.convert_hf_checkpoint litgpt.utils")
    sizes = {"block_size": 16, "padded_vocab_size": VOCAB, "n_layer": 2, "n_embd": 32, "intermediate_size": 64}
    heads = {"n_head": 4, "n_query_groups": 2}
    return gpt.GPT(gpt.Config(**sizes, **heads, **options)).eval()


def litgpt_decoding(**options):
    model = litgpt_model(**options)

    def decode(ids):
        model.set_kv_cache(batch_size=len(ids))
        return torch.cat([model(new, at + torch.arange(new.shape[1])) for at, new in steps_of(ids)], dim=1)

    return decode, (tokens(),), {}, {}


class Positioned(nn.Module):
    """PyTorch's encoder layer, over embeddings with the given positions added."""

    def __init__(self, positions):
        super().__init__()
        self.embedding, self.positions = nn.Embedding(VOCAB, 32), positions
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)

    def forward(self, ids):
        return self.layer(self.embedding(ids) + self.positions(ids))


def curated_sinusoids():
    positions = part("curated_transformers.layers.embeddings").SinusoidalPositionalEmbedding(32, 64)
    return Positioned(positions).eval(), (tokens(),), {}, {}


def xformers_block(style, attention):
    from xformers.factory import xFormerEncoderBlock, xFormerEncoderConfig

    config = xFormerEncoderConfig(
        dim_model=32,
        layer_norm_style=style,
        multi_head_config={"num_heads": 4, "residual_dropout": 0.0, "attention": {"dropout": 0.0, **attention}},
        feedforward_config={"name": "MLP", "dropout": 0.0, "activation": "gelu", "hidden_layer_multiplier": 2},
    )
    return xFormerEncoderBlock(config).eval(), (states(),), {}, {}


def xformers_favor():
    return xformers_block("post", {"name": "favor", "dim_head": 8})


def fastnlp_encoder():
    encoder = part("fastNLP.modules.encoder.transformer").TransformerEncoder(
        num_layers=2, model_size=32, inner_size=64, key_size=8, value_size=8, num_head=4
    )
    return encoder.eval(), (states(), real_tokens()), {}, {}


def lens_decoding():
    skip_init("transformer_lens")
    unused = "datasets datasets.arrow_dataset datasets.load transformers transformer_lens.loading_from_pretrained"
    unused += " transformers.utils bitsandbytes bitsandbytes.nn.modules"
    config = part("transformer_lens.HookedTransformerConfig", unused).HookedTransformerConfig(
        n_layers=2, d_model=32, n_ctx=16, d_head=8, d_vocab=VOCAB, act_fn="gelu", positional_embedding_type="alibi"
    )
    model = part("transformer_lens.HookedTransformer", unused).HookedTransformer(config).eval()
    caches = part("transformer_lens.past_key_value_caching").HookedTransformerKeyValueCache

    def decode(ids):
        cache = caches.init_cache(config, "cpu", len(ids))
        return torch.cat([model(new, past_kv_cache=cache, attention_mask=new > 0) for _, new in steps_of(ids)], dim=1)

    return decode, (tokens(),), {}, {}


def x_stack(stack, wrapper=None, heads=4, **options):
    import x_transformers

    layers = getattr(x_transformers, stack)(dim=32, depth=2, heads=heads, **options)
    wrapper = {"num_tokens": VOCAB, "max_seq_len": 32, **(wrapper or {})}
    return x_transformers.TransformerWrapper(attn_layers=layers, **wrapper).eval()


def x_alibi_memories():
    model = x_stack("Decoder", {"max_mem_len": 6}, alibi_pos_bias=True)
    return model, (tokens(),), {"mems": [states(6), states(6)]}, {}


def nystromformer():
    from nystrom_attention import Nystromformer

    # It scales a view in place, which autograd no longer allows.
    model = Nystromformer(dim=32, depth=2, dim_head=8, heads=4, num_landmarks=4).requires_grad_(False)
    return model.eval(), (states(14),), {}, {}


def retnet():
    from yet_another_retnet.retnet import RetNet

    return RetNet(VOCAB, d_model=32, nhead=4, num_layers=2, dim_feedforward=64).eval()


def parallel_retnet():
    return retnet().forward_parallel, (tokens(),), {}, {}


def summer_encoder():
    encoder = part("self_attention_cv.transformer_vanilla.transformer_block").TransformerEncoder
    return encoder(32, blocks=2, heads=4, dim_linear_block=64).eval(), (states(),), {}, {}


def additive_mask_encoder():
    model = part("pytorch_pretrained_vit.transformer").Transformer(2, dim=32, num_heads=4, ff_dim=64, dropout=0.1)
    return model.eval(), (states(), real_tokens()), {}, {}


def onmt_relative():
    attention = part("onmt.modules.multi_headed_attn").MultiHeadedAttention(
        4, 32, is_decoder=False, max_relative_positions=4, attn_type="self"
    )
    for weight in attention.parameters():  # The package leaves them uninitialised until a whole model is built.
        nn.init.xavier_uniform_(weight)
    x = states()
    return attention.eval(), (x, x, x), {"mask": ~real_tokens()[:, None, None].expand(-1, -1, 12, -1)}, {}


def llama_generation():
    llama = part("llms_from_scratch.kv_cache.llama3", "tiktoken tiktoken.load")
    generate = part("llms_from_scratch.kv_cache.generate").generate_text_simple
    sizes = {"vocab_size": VOCAB, "context_length": 32, "emb_dim": 32, "hidden_dim": 64, "n_layers": 2}
    heads = {"n_heads": 4, "n_kv_groups": 2, "rope_base": 5e5, "rope_freq": None}
    model = llama.Llama3Model({**sizes, **heads, "dtype": torch.float32}).eval()
    return lambda ids: generate(model, ids, max_new_tokens=5), (tokens(6),), {}, {}


def d2l_encoder():
    unused = "torchvision pandas IPython matplotlib matplotlib_inline scipy.spatial PIL requests"
    model = part("d2l.torch", unused).TransformerEncoder(VOCAB, 32, 64, num_heads=4, num_blks=2, dropout=0.1).eval()
    arguments = tokens(), real_tokens().sum(1)
    model(*arguments)  # Its layers are lazy.
    return model, arguments, {}, {}


def torchscale_part(name):
    return part(f"torchscale.architecture.{name}", "fairscale.nn timm.models.layers")


def deep_norm_encoder():
    sizes = {"encoder_embed_dim": 32, "encoder_attention_heads": 4, "encoder_ffn_embed_dim": 64, "encoder_layers": 2}
    config = torchscale_part("config").EncoderConfig(**sizes, deepnorm=True, rel_pos_buckets=8, max_rel_pos=16)
    model = torchscale_part("encoder").Encoder(config, embed_tokens=nn.Embedding(VOCAB, 32))
    return model.eval(), (tokens(),), {"encoder_padding_mask": ~real_tokens()}, {}


def kornia_mobile_vit():
    block = part("kornia.contrib.vit_mobile").MobileViTBlock(
        dim=24, depth=2, channel=3, kernel_size=3, patch_size=(2, 2), mlp_dim=48
    )
    return block.eval(), (pictures(6),), {}, {}


def labml_vit():
    layer = labml_layer(labml("mha").MultiHeadAttention(4, 32))
    skip_init("labml_nn.transformers").TransformerLayer = type(layer)
    vit = labml("vit")
    positions = vit.LearnedPositionalEmbeddings(32, max_len=40)
    nn.init.normal_(positions.positional_encodings)  # They start at zero, and training moves them.
    patches, head = vit.PatchEmbeddings(32, 4, 3), vit.ClassificationHead(32, 64, 10)
    return vit.VisionTransformer(layer, 2, patches, positions, head).eval(), (pictures(16),), {}, {}


def labml_rotary_values():
    labml("rope")
    layer = labml_layer(labml("rope.value_pe").RotaryValuePEMultiHeadAttention(4, 32))
    return labml("models").Encoder(layer, 2).eval(), labml_inputs(), {}, {}


def labml_feedback():
    feedback, feed_forward = labml("feedback"), labml("feed_forward").FeedForward(32, 64)
    attention = feedback.FeedbackAttention(4, 32)
    layer = feedback.FeedbackTransformerLayer(d_model=32, attn=attention, feed_forward=feed_forward, dropout_prob=0.1)
    return feedback.FeedbackTransformer(layer, 2).eval(), (torch.randn(6, 3, 32),), {}, {}


def timm_vit_without_positions():
    return timm_vit(pos_embed="none")


def timm_eva():
    model = timm_part("models.eva").Eva(**TIMM_VIT, scale_mlp=True, head_init_scale=1.0)
    return model.eval(), (pictures(16),), {}, {}


def timm_wide_rotary():
    sizes = {**TIMM_VIT, "img_size": (12, 20)}
    model = timm_part("models.eva").Eva(**sizes, use_rot_pos_emb=True, rope_grid_indexing="xy", head_init_scale=1.0)
    for block in model.blocks:  # Fresh weights give all but uniform attention, in which positions hardly count.
        nn.init.xavier_normal_(block.attn.qkv.weight)
    return model.eval(), (torch.randn(3, 3, 12, 20),), {}, {}


def timm_multi_query():
    attention = timm_part("layers").MultiQueryAttentionV2(32, num_heads=4, key_dim=8, value_dim=8)
    return attention.eval(), (torch.randn(3, 32, 4, 5),), {}, {}


def widedeep_encoders():
    return part("pytorch_widedeep.models.tabular.transformers._encoders", "pytorch_widedeep.wdtypes")


WIDEDEEP = {"input_dim": 32, "n_heads": 4, "use_bias": False, "attn_dropout": 0.2, "ff_dropout": 0.1}


def widedeep_fastformer(**options):
    layer = widedeep_encoders().FastFormerEncoder
    layers = [layer(**WIDEDEEP, share_qv_weights=False, activation="relu", **options) for _ in range(2)]
    return nn.Sequential(*layers).eval(), (states(),), {}, {}


def later_widedeep_fastformer():
    return widedeep_fastformer(ff_factor=4)


def widedeep_transformer():
    options = {"ff_factor": 4, "activation": "gelu", "use_linear_attention": False, "use_flash_attention": False}
    layers = [widedeep_encoders().TransformerEncoder(**WIDEDEEP, **options) for _ in range(2)]
    return nn.Sequential(*layers).eval(), (states(),), {}, {}


def monai_swin_stage():
    swin = importlib.import_module("monai.networks.nets.swin_unetr")
    stage = swin.BasicLayer(
        dim=24, depth=2, num_heads=3, window_size=(2, 2, 2), drop_path=[0.0, 0.0], downsample=swin.PatchMerging
    )
    return stage.eval(), (torch.randn(3, 24, 4, 4, 4),), {}, {}


def speechbrain_causal_encoder():
    speechbrain_part("nnet.embedding")
    model = speechbrain_part("lobes.models.transformer.TransformerASR").TransformerASR(
        VOCAB, 20, d_model=32, nhead=4, num_encoder_layers=2, num_decoder_layers=0, d_ffn=64, causal=True
    )
    return model.eval().encode, (torch.randn(3, 12, 20),), {}, {}


def grouped_attention():
    from grouped_query_attention_pytorch.attention import MultiheadGQA

    x = states()
    return MultiheadGQA(32, query_heads=4, kv_heads=2).eval(), (x, x, x), {"is_causal": True}, {}


def grouped_encoder():
    from grouped_query_attention_pytorch.transformer import GQATransformerEncoderLayer

    layers = [GQATransformerEncoderLayer(32, nhead=4, kv_heads=4, dim_feedforward=64) for _ in range(2)]
    return nn.Sequential(*layers).eval(), (states(),), {}, {}


def litgpt_windowed_decoding():
    return litgpt_decoding(sliding_window_size=6, rotary_percentage=1.0, parallel_residual=False)


def litgpt_capped():
    norms = {"norm_class_name": "RMSNorm", "post_attention_norm": True, "post_mlp_norm": True}
    caps = {"attention_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
    window = {"sliding_window_size": 4, "sliding_window_indices": [1, 0]}
    model = litgpt_model(**norms, **caps, **window, mlp_class_name="GemmaMLP", parallel_residual=False)
    return model, (tokens(),), {}, {}


def clip_text(**options):
    transformer = part("open_clip.transformer", "torchvision.ops.misc")
    sizes = {"context_length": 12, "vocab_size": VOCAB + 1, "width": 32, "heads": 4, "layers": 2, "output_dim": 16}
    return transformer.TextTransformer(**sizes, **options).eval()


def coca_text():
    return clip_text(embed_cls=True), (tokens() * real_tokens(),), {}, {}


def clip_captions():
    ids = tokens() * real_tokens()
    ids[torch.arange(3), real_tokens().sum(1) - 1] = VOCAB  # The end of the text has the highest id.
    return clip_text(ls_init_value=0.5), (ids,), {}, {}


def xformers_pre_norm():
    return xformers_block("pre", {"name": "scaled_dot_product"})


def rechub_behaviours():
    features = part("torch_rechub.basic.features", "torch_rechub.utils.data")
    spread = part("torch_rechub.basic.initializers").RandomNormal(0, 1)  # as after training
    user, item = (features.SparseFeature(name, VOCAB, 32, initializer=spread) for name in ("user", "item"))
    history = features.SequenceFeature("history", VOCAB, 32, pooling="concat", shared_with="item")
    model = part("torch_rechub.models.ranking.bst").BST([user], [history], [item], {"dims": [16]}, nhead=4)
    return model.eval(), ({"user": tokens(1)[:, 0], "item": tokens(1)[:, 0], "history": tokens(50)},), {}, {}


def x_sparse():
    return x_stack("Encoder", attn_sparse_topk=4), (tokens(),), {}, {}


def x_cross():
    return x_stack("Decoder", cross_attend=True), (tokens(),), {"mask": real_tokens(), "context": states()}, {}


def x_buckets():
    # In this release the bias only fits eight heads.
    return x_stack("Encoder", heads=8, rel_pos_bias=True), (tokens(),), {"mask": real_tokens()}, {}


def x_long_generation():
    from x_transformers import AutoregressiveWrapper

    model = AutoregressiveWrapper(x_stack("Decoder", {"max_seq_len": 8})).eval()
    return model.generate, (tokens(6), 10), {"temperature": 0.0}, {}


def x_rotary_decoding():
    from x_transformers import Decoder

    model = Decoder(dim=32, depth=2, heads=4, rotary_pos_emb=True).eval()

    def decode(x):
        outputs, cache = [], None
        for _, new in steps_of(x):
            output, cache = model(new, cache=cache, return_hiddens=True)
            outputs.append(output)
        return torch.cat(outputs, dim=1)

    return decode, (states(),), {}, {}


def exact_window():
    from local_attention import LocalAttention

    attention = LocalAttention(window_size=4, causal=True, exact_windowsize=True)
    return attention.eval(), tuple(torch.randn(3, 2, 12, 8) for _ in "qkv"), {}, {}


def local_transformer():
    from local_attention import LocalTransformer

    model = LocalTransformer(
        num_tokens=VOCAB, max_seq_len=16, dim=32, depth=2, local_attn_window_size=4, dim_head=8, heads=4
    )
    return model.eval(), (tokens(),), {}, {}


def causal_performer():
    from performer_pytorch import PerformerLM

    model = PerformerLM(num_tokens=VOCAB, max_seq_len=16, dim=32, depth=2, heads=4, causal=True)
    return model.eval(), (tokens(),), {}, {}


class Rotated(nn.Module):
    """Causal attention whose queries and keys go through the given rotation."""

    def __init__(self, rotary, rotate):
        super().__init__()
        self.rotary, self.rotate = rotary, rotate
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*self.rotate(q, k), v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


def early_rotary():
    from rotary_embedding_torch import RotaryEmbedding, apply_rotary_emb

    rotary = RotaryEmbedding(16)

    def rotate(q, k):
        angles = rotary(torch.arange(q.shape[-2]))
        return apply_rotary_emb(angles, q), apply_rotary_emb(angles, k)

    return Rotated(rotary, rotate).eval(), (states(),), {}, {}


def xpos():
    from rotary_embedding_torch import RotaryEmbedding

    rotary = RotaryEmbedding(16, use_xpos=True)
    return Rotated(rotary, rotary.rotate_queries_and_keys).eval(), (states(),), {}, {}


def chunked_attention():
    from memory_efficient_attention_pytorch import Attention

    attention = Attention(dim=32, heads=4, dim_head=8, causal=True, memory_efficient=True, q_bucket_size=4)
    return attention.eval(), (states(),), {}, {}


def joey_decoder():
    skip_init("joeynmt")
    unused = "joeynmt.config joeynmt.helpers_for_ddp"
    layer = part("joeynmt.transformer_layers", unused).TransformerDecoderLayer(32, 64, 4, alpha=1.4, layer_norm="post")
    causal = torch.ones(3, 9, 9, dtype=torch.bool).tril()
    return layer.eval(), (states(9), states()), {"src_mask": real_tokens()[:, None], "trg_mask": causal}, {}


def rtdl_transformer():
    from rtdl_revisiting_models import FTTransformer

    options = {**FTTransformer.get_default_kwargs(2), "d_block": 32, "attention_n_heads": 4}
    model = FTTransformer(n_cont_features=5, cat_cardinalities=[VOCAB] * 6, d_out=2, **options)
    return model.eval(), (torch.randn(3, 5), tokens(6)), {}, {}


def induced_sets():
    block = part("torch_geometric.nn.aggr.utils").InducedSetAttentionBlock(32, num_induced_points=5, heads=4)
    return block.eval(), (states(), real_tokens()), {}, {}


def torchtune_decoding():
    skip_init("torchtune.utils")
    rotary = part("torchtune.modules.position_embeddings").RotaryPositionalEmbeddings(8, max_seq_len=16)
    widths = {"q_proj": 32, "k_proj": 16, "v_proj": 16, "output_proj": 32}
    projections = {name: nn.Linear(32, width, bias=False) for name, width in widths.items()}
    attention = part("torchtune.modules.attention").MultiHeadAttention(
        embed_dim=32, num_heads=4, num_kv_heads=2, head_dim=8, pos_embeddings=rotary, **projections
    )
    attention.eval().setup_cache(3, torch.float32, max_seq_len=16)
    causal = torch.ones(3, 16, 16, dtype=torch.bool).tril()

    def decode(x):
        attention.reset_cache()
        outputs = []
        for start, new in steps_of(x):
            positions = start + torch.arange(new.shape[1])
            outputs.append(attention(new, new, mask=causal[:, positions], input_pos=positions.expand(3, -1)))
        return torch.cat(outputs, dim=1)

    return decode, (states(),), {}, {}


def saits():
    model = part("pypots.nn.modules.saits.backbone").BackboneSAITS(
        n_steps=12, n_features=5, n_layers=1, d_model=32, n_heads=4, d_k=8, d_v=8, d_ffn=64, dropout=0.1, attn_dropout=0
    )
    observed = (torch.rand(3, 12, 5) > 0.2).float()
    others = 1 - torch.eye(12)[None]  # No step attends to itself.
    return model.eval(), (torch.randn(3, 12, 5) * observed, observed, others), {}, {}


def rectools_layers():
    layers = part("rectools.models.nn.transformers.net_blocks").PreLNTransformerLayers(2, 32, 4, dropout_rate=0.2)
    return layers.eval(), (states(), real_tokens()[..., None], None, ~real_tokens()), {}, {}


def sub_norm_decoder():
    sizes = {"decoder_embed_dim": 32, "decoder_attention_heads": 4, "decoder_ffn_embed_dim": 64, "decoder_layers": 2}
    config = torchscale_part("config").DecoderConfig(**sizes, vocab_size=VOCAB, subln=True, xpos_rel_pos=True)
    model = torchscale_part("decoder").Decoder(config, embed_tokens=nn.Embedding(VOCAB, 32))
    return model.eval(), (tokens(),), {}, {}
