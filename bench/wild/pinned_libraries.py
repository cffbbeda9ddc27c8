"""Larger libraries: releases with a known bug, and correct ones."""

import torch
from torch import nn

from case import Case, at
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


LABML_NEEDS = ("labml-helpers==0.4.89",)
LENS_NEEDS = ("jaxtyping==0.2.36", "better-abc==0.0.3", "fancy-einsum==0.0.3")
XFORMERS_NEEDS = ("pyre-extensions==0.0.23", "typing-inspect==0.9.0", "mypy-extensions==1.0.0")
X_FILE = "x_transformers/x_transformers.py"

CASES = [
    Case(
        "kornia-heads-unsplit",
        requirements=("kornia==0.7.0",),
        build=kornia_vit,
        truth="Q, K and V are never split into heads, so there is one wide head with the scale of a narrow one.",
        lines=at("kornia/contrib/vit.py", 61),
    ),
    Case(
        "timm-dropout-in-eval",
        requirements=("timm==0.9.7",),
        build=timm_vit_with_dropout,
        truth="The fused attention is given its dropout rate in eval mode too.",
        lines=at("timm/models/vision_transformer.py", 86, 88),
    ),
    Case(
        "timm-rms-norm-by-variance",
        requirements=("timm==1.0.12",),
        build=timm_vit_with_rms_norm,
        truth="RmsNorm divides by the standard deviation and not by the root mean square.",
        lines=at("timm/layers/fast_norm.py", 126),
    ),
    Case(
        "timm-pit-wrong-token",
        requirements=("timm==1.0.24",),
        build=timm_pit,
        truth="The distillation head reads the class token, and the distillation token is thrown away.",
        lines=at("timm/models/pit.py", 363),
    ),
    Case(
        "speechbrain-rotary-dropout",
        requirements=("speechbrain==1.0.3",),
        build=speechbrain_rotary,
        truth="The fused attention is given its dropout rate in eval mode too.",
        lines=at("speechbrain/nnet/attention.py", 1367, 1372),
    ),
    Case(
        "curated-one-sinusoid",
        requirements=("curated-transformers==0.9.0",),
        build=curated_sinusoids,
        truth="The table of sinusoids is indexed and not sliced, so every token gets the same row.",
        lines=at("curated_transformers/layers/embeddings.py", 70),
    ),
    Case(
        "xformers-favor-two-maps",
        requirements=("xformers==0.0.8", *XFORMERS_NEEDS),
        build=xformers_favor,
        truth="Queries and keys go through different random features, so their products do not estimate a softmax.",
        lines=at("xformers/components/attention/favor.py", 138, 139),
    ),
    Case(
        "fastnlp-softmax-over-queries",
        requirements=("fastNLP==0.5.0",),
        build=fastnlp_encoder,
        truth="The scores gained an axis for heads, so the softmax over axis 2 now runs over the queries.",
        lines=at("fastNLP/modules/encoder/attention.py", 29, 42),
    ),
    Case(
        "lens-cached-alibi",
        requirements=("transformer-lens==2.8.1", *LENS_NEEDS),
        build=lens_decoding,
        truth="With a cache a new token gets the first row of the ALiBi bias and not the last.",
        lines=at("transformer_lens/components/abstract_attention.py", 232, 233),
    ),
    Case(
        "x-alibi-ignores-memories",
        requirements=("x-transformers==1.0.1", "entmax==1.3"),
        build=x_alibi_memories,
        truth="ALiBi counts the queries from the start of the memories, so its peak lies among old keys.",
        lines=at(X_FILE, 279, 280, 281),
    ),
    Case(
        "nystrom-wrong-end-cut",
        requirements=("nystrom-attention==0.0.9",),
        build=nystromformer,
        truth="The input is padded in front and the output is cut at the back, so every output is shifted.",
        lines=at("nystrom_attention/nystrom_attention.py", 75, 144),
    ),
    Case("labml-switch", ("labml-nn==0.4.136", *LABML_NEEDS), labml_switch, "clean", ()),
    Case("labml-attention-free", ("labml-nn==0.4.136", *LABML_NEEDS), labml_attention_free, "clean", ()),
    Case("labml-primer", ("labml-nn==0.4.136", *LABML_NEEDS), labml_primer, "clean", ()),
    Case("litgpt-decoding", ("litgpt==0.5.11",), litgpt_decoding, "clean", ()),
    Case("retnet", ("yet-another-retnet==0.5.1",), parallel_retnet, "clean", ()),
    Case("summer-encoder", ("self-attention-cv==1.2.3",), summer_encoder, "clean", ()),
    Case("additive-mask-encoder", ("pytorch-pretrained-vit==0.0.7",), additive_mask_encoder, "clean", ()),
    Case("onmt-relative", ("OpenNMT-py==3.4.3",), onmt_relative, "clean", ()),
    Case("llama-generation", ("llms-from-scratch==1.0.19",), llama_generation, "clean", ()),
    Case("d2l-encoder", ("d2l==1.0.3",), d2l_encoder, "clean", ()),
    Case("torchscale-deep-norm", ("torchscale==0.3.0",), deep_norm_encoder, "clean", ()),
]
