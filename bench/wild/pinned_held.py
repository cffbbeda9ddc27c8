"""Held-out cases from PyPI: published bugs and correct models that the checker was not shaped by."""

import torch

from case import Case

VOCAB = 50


def tokens(length=12):
    return torch.randint(1, VOCAB, (3, length))


def real_tokens(length=12):
    """True where a token is not padding, for three items of different lengths."""
    return torch.arange(length) < torch.tensor([[length], [length - 3], [length - 5]])


def x_model(stack, wrapper=None, **options):
    import x_transformers

    layers = getattr(x_transformers, stack)(dim=32, depth=2, heads=4, **options)
    model = x_transformers.TransformerWrapper(num_tokens=VOCAB, max_seq_len=32, attn_layers=layers, **(wrapper or {}))
    return model.eval()


def x_encoder():
    return x_model("Encoder"), (tokens(),), {"mask": real_tokens()}, {}


def x_decoder():
    return x_model("Decoder"), (tokens(),), {}, {}


def x_talking_heads():
    return x_model("Decoder", attn_talking_heads=True), (tokens(),), {}, {}


def x_residual_attention():
    return x_model("Encoder", residual_attn=True, pre_norm=False), (tokens(),), {"mask": real_tokens()}, {}


def x_memories():
    memories = [torch.randn(3, 6, 32) for _ in range(2)]
    return x_model("Decoder", {"max_mem_len": 6}), (tokens(),), {"mems": memories}, {}


def x_flash_decoder():
    return x_model("Decoder", attn_flash=True), (tokens(),), {"mask": real_tokens()}, {}


def x_rotary_grouped():
    model = x_model("Decoder", rotary_pos_emb=True, attn_kv_heads=2, attn_num_mem_kv=2, use_rmsnorm=True, ff_glu=True)
    return model, (tokens(),), {}, {}


def x_alibi_sandwich():
    model = x_model("Decoder", alibi_pos_bias=True, alibi_num_heads=2, sandwich_norm=True, shift_tokens=1)
    return model, (tokens(),), {}, {}


def x_macaron():
    model = x_model("Encoder", {"num_memory_tokens": 2}, macaron=True, attn_qk_norm=True, attn_gate_values=True)
    return model, (tokens(),), {"mask": real_tokens()}, {}


def perceiver(**options):
    from perceiver_pytorch import Perceiver

    inputs = {"input_channels": 3, "input_axis": 2, "num_freq_bands": 4, "max_freq": 10.0}
    model = Perceiver(depth=3, num_latents=10, latent_dim=32, latent_heads=4, num_classes=10, **inputs, **options)
    return model.eval(), (torch.randn(3, 4, 4, 3),), {}, {}


def tied_perceiver():
    return perceiver(weight_tie_layers=True)


def deep_tied_perceiver():
    return perceiver(weight_tie_layers=True, self_per_cross_attn=2)


def megabyte():
    from MEGABYTE_pytorch import MEGABYTE

    model = MEGABYTE(num_tokens=VOCAB, dim=32, max_seq_len=(4, 5), depth=(2, 1), dim_head=8, heads=4, flash_attn=True)
    return model.eval(), (tokens(20).reshape(3, 4, 5),), {}, {}


def ft_transformer():
    from tab_transformer_pytorch import FTTransformer

    model = FTTransformer(categories=(VOCAB,) * 6, num_continuous=5, dim=32, depth=2, heads=4, attn_dropout=0.1)
    return model.eval(), (tokens(6), torch.randn(3, 5)), {}, {}


def coca():
    from coca_pytorch.coca_pytorch import CoCa

    depths = {"unimodal_depth": 2, "multimodal_depth": 1}
    model = CoCa(dim=32, image_dim=32, num_tokens=VOCAB, dim_head=8, heads=4, num_img_queries=5, **depths)
    return model.eval(), (), {"text": tokens() * real_tokens(), "image_tokens": torch.randn(3, 9, 32)}, {}


X_FILE = "x_transformers/x_transformers.py"

CASES = [
    Case(
        "x-mask-inverted",
        requirements=("x-transformers==0.0.26", "entmax==1.3"),
        build=x_encoder,
        truth="The mask is inverted, and hides rows and not keys, so real tokens become NaN.",
        lines=((X_FILE, 211), (X_FILE, 215)),
    ),
    Case(
        "x-talking-heads-dropped",
        requirements=("x-transformers==0.2.4", "entmax==1.3"),
        build=x_talking_heads,
        truth="The mix of heads after the softmax is applied to the scores and thrown away.",
        lines=((X_FILE, 264),),
    ),
    Case(
        "x-residual-attention-lost",
        requirements=("x-transformers==0.4.1", "entmax==1.3"),
        build=x_residual_attention,
        truth="Attention returns the scores that it was given and not its own, so residual attention does nothing.",
        lines=((X_FILE, 272),),
    ),
    Case(
        "x-memories-dropped",
        requirements=("x-transformers==0.6.0", "entmax==1.3"),
        build=x_memories,
        truth="The memories are joined to the keys and values, and the result is thrown away.",
        lines=((X_FILE, 248), (X_FILE, 249)),
    ),
    Case(
        "x-residual-after-norm",
        requirements=("x-transformers==0.7.3", "entmax==1.3"),
        build=x_decoder,
        truth="The pre-norm overwrites its input, so the residual connection carries the normalized states.",
        lines=((X_FILE, 486), (X_FILE, 495)),
    ),
    Case(
        "x-flash-masks-joined-wrongly",
        requirements=("x-transformers==1.16.11", "packaging==24.2"),
        build=x_flash_decoder,
        truth="The padding mask is joined to the causal one by or, with opposite senses, so the future is seen.",
        lines=(("x_transformers/attend.py", 141),),
    ),
    Case(
        "perceiver-tying-late",
        requirements=("perceiver-pytorch==0.1.16",),
        build=tied_perceiver,
        truth="Weights are tied from the third layer on and not from the second, so three layers share nothing.",
        lines=(("perceiver_pytorch/perceiver_pytorch.py", 163),),
    ),
    Case(
        "perceiver-blocks-tied",
        requirements=("perceiver-pytorch==0.8.0",),
        build=deep_tied_perceiver,
        truth="Tying layers also makes all the self-attention blocks within a layer one module.",
        lines=(("perceiver_pytorch/perceiver_pytorch.py", 201), ("perceiver_pytorch/perceiver_pytorch.py", 202)),
    ),
    Case(
        "megabyte-flash-unmasked",
        requirements=("MEGABYTE-pytorch==0.0.4", "packaging==24.2"),
        build=megabyte,
        truth="The bias that holds ALiBi and the causal mask is never passed on, so tokens see later ones.",
        lines=(("MEGABYTE_pytorch/attend.py", 104), ("MEGABYTE_pytorch/attend.py", 111)),
    ),
    Case("x-rotary-grouped", ("x-transformers==1.27.19", "packaging==24.2"), x_rotary_grouped, "clean", ()),
    Case("x-alibi-sandwich", ("x-transformers==1.27.19", "packaging==24.2"), x_alibi_sandwich, "clean", ()),
    Case("x-macaron", ("x-transformers==1.27.19", "packaging==24.2"), x_macaron, "clean", ()),
    Case("perceiver", ("perceiver-pytorch==0.8.8",), tied_perceiver, "clean", ()),
    Case("ft-transformer", ("tab-transformer-pytorch==0.3.0",), ft_transformer, "clean", ()),
    Case("coca", ("CoCa-pytorch==0.1.0",), coca, "clean", ()),
]
