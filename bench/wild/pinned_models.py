"""Packages that hold one family of models: releases with a known bug, and correct ones."""

import torch

from case import Case
from importing import part
from inputs import VOCAB, pictures, real_tokens, tokens
from pinned_builders import x_stack


def early_vit():
    from vit_pytorch import ViT

    model = ViT(image_size=20, patch_size=4, num_classes=10, dim=64, depth=2, heads=4, mlp_dim=64)
    return model.eval(), (pictures(20),), {}, {}


def masked_vit():
    from vit_pytorch import ViT

    # The faulty mask only broadcasts if there are as many heads as items.
    model = ViT(image_size=20, patch_size=4, num_classes=10, dim=48, depth=2, heads=3, dim_head=16, mlp_dim=64)
    return model.eval(), (pictures(20),), {"mask": real_tokens(25).reshape(3, 5, 5)}, {}


def twins():
    sizes = {"emb_dim": 32, "local_patch_size": 2, "global_k": 2, "depth": 1}
    stages = {f"s{stage}_{name}": size for stage in (1, 2, 3, 4) for name, size in sizes.items()}
    patches = {"s1_patch_size": 2, "s2_patch_size": 2, "s3_patch_size": 1, "s4_patch_size": 1}
    model = part("vit_pytorch.twins_svt").TwinsSVT(num_classes=10, **stages, **patches)
    return model.eval(), (pictures(16),), {}, {}


def nest():
    model = part("vit_pytorch.nest").NesT(
        image_size=16, patch_size=2, dim=32, heads=2, num_hierarchies=2, block_repeats=(1, 2), num_classes=10
    )
    return model.eval(), (pictures(16),), {}, {}


def max_vit():
    model = part("vit_pytorch.max_vit").MaxViT(num_classes=10, dim=32, dim_head=16, depth=(2,), window_size=4)
    return model.eval(), (pictures(32),), {}, {}


VIT = {"image_size": 16, "patch_size": 4, "num_classes": 10, "dim": 32, "depth": 2, "heads": 4, "mlp_dim": 64}


def cait():
    model = part("vit_pytorch.cait").CaiT(**VIT, dim_head=8, cls_depth=1, dropout=0.1, layer_dropout=0.0)
    return model.eval(), (pictures(16),), {}, {}


def deep_vit():
    return part("vit_pytorch.deepvit").DeepViT(**VIT, dim_head=8, dropout=0.1).eval(), (pictures(16),), {}, {}


def normalized_vit():
    return part("vit_pytorch.normalized_vit").nViT(**VIT, dim_head=8).eval(), (pictures(16),), {}, {}


def parallel_vit():
    return part("vit_pytorch.parallel_vit").ViT(**VIT, dim_head=8).eval(), (pictures(16),), {}, {}


def palm():
    from palm_pytorch import PaLM

    return PaLM(num_tokens=VOCAB, dim=32, depth=2, heads=4, dim_head=8).eval(), (tokens(),), {}, {}


def palm_lite():
    from palm_pytorch.palm_lite import PaLM

    return PaLM(num_tokens=VOCAB, dim=32, depth=2, heads=4, dim_head=8).eval(), (tokens(),), {}, {}


def timesformer():
    from timesformer_pytorch import TimeSformer

    model = TimeSformer(
        dim=32, image_size=12, patch_size=4, num_frames=5, num_classes=10, depth=2, heads=2, dim_head=16
    )
    return model.eval(), (torch.randn(3, 5, 3, 12, 12),), {}, {}


def h_transformer():
    from h_transformer_1d import HTransformer1D

    # In these releases a mask only fits a model with one head.
    model = HTransformer1D(num_tokens=VOCAB, dim=32, depth=2, max_seq_len=16, heads=1, dim_head=32, block_size=4)
    return model.eval(), (tokens(16),), {"mask": real_tokens(16)}, {}


def hourglass_decoder():
    from hourglass_transformer_pytorch import HourglassTransformerLM

    model = HourglassTransformerLM(
        num_tokens=VOCAB, dim=32, max_seq_len=16, heads=4, dim_head=8, shorten_factor=2, depth=(1, 1, 1)
    )
    return model.eval(), (tokens(),), {}, {}


def hourglass_encoder():
    from hourglass_transformer_pytorch import HourglassTransformer

    model = HourglassTransformer(dim=32, heads=4, dim_head=8, shorten_factor=2, depth=(1, 1, 1), causal=False)
    return model.eval(), (torch.randn(3, 12, 32),), {"mask": real_tokens()}, {}


SERIES = {"lookback_len": 24, "dim": 32, "depth": 2, "heads": 2, "dim_head": 16, "pred_length": (4, 8)}


def itransformer():
    from iTransformer import iTransformer

    return iTransformer(num_variates=10, **SERIES).eval(), (torch.randn(3, 24, 10),), {}, {}


def itransformer_2d():
    from iTransformer import iTransformer2D

    model = iTransformer2D(num_variates=5, num_time_tokens=12, **SERIES)
    return model.eval(), (torch.randn(3, 24, 5),), {}, {}


def conformer():
    from conformer import Conformer

    model = Conformer(dim=32, depth=2, dim_head=8, heads=4, conv_kernel_size=5)
    return model.eval(), (torch.randn(3, 12, 32),), {}, {}


def linformer():
    from linformer import LinformerLM

    return LinformerLM(num_tokens=VOCAB, dim=32, seq_len=12, depth=2, heads=4, k=6).eval(), (tokens(),), {}, {}


def perceiver_ar():
    from perceiver_ar_pytorch import PerceiverAR

    model = PerceiverAR(num_tokens=VOCAB, dim=32, depth=2, dim_head=32, heads=2, max_seq_len=14, cross_attn_seq_len=6)
    return model.eval(), (tokens(14),), {}, {}


def qwen3():
    from llms_from_scratch.kv_cache.qwen3 import Qwen3Model

    sizes = {"vocab_size": VOCAB, "context_length": 32, "emb_dim": 32, "hidden_dim": 64, "n_layers": 2}
    heads = {"n_heads": 4, "n_kv_groups": 2, "head_dim": 16, "qk_norm": True, "rope_base": 1e6}
    return Qwen3Model({**sizes, **heads, "dtype": torch.float32}).eval(), (tokens(),), {}, {}


def x_encoder():
    return x_stack("Encoder"), (tokens(),), {"mask": real_tokens()}, {}


def x_decoder():
    return x_stack("Decoder"), (tokens(),), {}, {}


def x_talking_heads():
    return x_stack("Decoder", attn_talking_heads=True), (tokens(),), {}, {}


def x_residual_attention():
    return x_stack("Encoder", residual_attn=True, pre_norm=False), (tokens(),), {"mask": real_tokens()}, {}


def x_memories():
    memories = [torch.randn(3, 6, 32) for _ in range(2)]
    return x_stack("Decoder", {"max_mem_len": 6}), (tokens(),), {"mems": memories}, {}


def x_flash_decoder():
    return x_stack("Decoder", attn_flash=True), (tokens(),), {"mask": real_tokens()}, {}


def x_rotary_grouped():
    model = x_stack("Decoder", rotary_pos_emb=True, attn_kv_heads=2, attn_num_mem_kv=2, use_rmsnorm=True, ff_glu=True)
    return model, (tokens(),), {}, {}


def x_alibi_sandwich():
    model = x_stack("Decoder", alibi_pos_bias=True, alibi_num_heads=2, sandwich_norm=True, shift_tokens=1)
    return model, (tokens(),), {}, {}


def x_macaron():
    model = x_stack("Encoder", {"num_memory_tokens": 2}, macaron=True, attn_qk_norm=True, attn_gate_values=True)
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
ITRANSFORMER_NEEDS = ("beartype==0.18.5", "rotary-embedding-torch==0.3.5", "packaging==24.2")

CASES = [
    Case(
        "vit-scale-by-width",
        requirements=("vit-pytorch==0.2.6",),
        build=early_vit,
        truth="Scores are scaled by the model's width, not by a head's.",
        lines=(("vit_pytorch/vit_pytorch.py", 40),),
    ),
    Case(
        "vit-mask-over-heads",
        requirements=("vit-pytorch==0.6.7",),
        build=masked_vit,
        truth="The mask has no axis for heads, so head h of every item gets the mask of item h.",
        lines=(("vit_pytorch/vit_pytorch.py", 60),),
    ),
    Case(
        "twins-feed-forward-twice",
        requirements=("vit-pytorch==0.17.0",),
        build=twins,
        truth="Two loop variables share a name, so the second feed-forward network runs twice and the first never.",
        lines=(("vit_pytorch/twins_svt.py", 165), ("vit_pytorch/twins_svt.py", 167), ("vit_pytorch/twins_svt.py", 169)),
    ),
    Case(
        "nest-norm-over-positions",
        requirements=("vit-pytorch==0.20.1",),
        build=nest,
        truth="Its LayerNorm is an InstanceNorm2d, which normalizes over positions and not over channels.",
        lines=(("vit_pytorch/nest.py", 13),),
    ),
    Case(
        "maxvit-no-feed-forward",
        requirements=("vit-pytorch==0.33.0",),
        build=max_vit,
        truth="No feed-forward network follows the block attention or the grid attention.",
        lines=(("vit_pytorch/max_vit.py", 246), ("vit_pytorch/max_vit.py", 250)),
    ),
    Case(
        "palm-norm-dropped",
        requirements=("PaLM-pytorch==0.0.8",),
        build=palm,
        truth="Q, K and V are projected before the norm runs, so attention reads the raw input.",
        lines=(("palm_pytorch/palm_pytorch.py", 102),),
    ),
    Case(
        "palm-lite-cached-alibi",
        requirements=("PaLM-pytorch==0.2.0",),
        build=palm_lite,
        truth="The cached ALiBi bias comes back with the scores added, so every call but the first doubles them.",
        lines=(("palm_pytorch/palm_lite.py", 57),),
    ),
    Case(
        "timesformer-no-residual",
        requirements=("timesformer-pytorch==0.0.1",),
        build=timesformer,
        truth="The layers have no residual connections and no norms (and the head ignores them, as in 0.0.2).",
        lines=tuple(("timesformer_pytorch/timesformer_pytorch.py", n) for n in (138, 139, 140, 162, 163, 164, 166)),
    ),
    Case(
        "timesformer-layers-ignored",
        requirements=("timesformer-pytorch==0.0.2",),
        build=timesformer,
        truth="The head reads the first patch's embedding, so no layer affects the output.",
        lines=(("timesformer_pytorch/timesformer_pytorch.py", 158),),
    ),
    Case(
        "h-transformer-mask-inverted",
        requirements=("h-transformer-1d==0.0.2",),
        build=h_transformer,
        truth="The mask hides the real tokens and shows the padding (and line 174 flips it at the wrong levels).",
        lines=(("h_transformer_1d/h_transformer_1d.py", 138),),
    ),
    Case(
        "hourglass-resampling-leak",
        requirements=("hourglass-transformer-pytorch==0.0.2",),
        build=hourglass_decoder,
        truth="Downsampling attends to the tokens before their causal shift, so a token sees the next one.",
        lines=(("hourglass_transformer_pytorch/hourglass_transformer_pytorch.py", 275),),
    ),
    Case(
        "hourglass-resampling-unmasked",
        requirements=("hourglass-transformer-pytorch==0.0.5",),
        build=hourglass_encoder,
        truth="The attention that downsamples is given no mask, so it attends to padding.",
        lines=(("hourglass_transformer_pytorch/hourglass_transformer_pytorch.py", 290),),
    ),
    Case(
        "itransformer-rotary-unused",
        requirements=("iTransformer==0.3.3", *ITRANSFORMER_NEEDS),
        build=itransformer_2d,
        truth="The rotary embedding is never handed to the attention over time, which so has no positions.",
        lines=(("iTransformer/iTransformer2D.py", 196),),
    ),
    Case("cait", ("vit-pytorch==1.8.7",), cait, "clean", ()),
    Case("deep-vit", ("vit-pytorch==1.8.7",), deep_vit, "clean", ()),
    Case("normalized-vit", ("vit-pytorch==1.8.7",), normalized_vit, "clean", ()),
    Case("parallel-vit", ("vit-pytorch==1.8.7",), parallel_vit, "clean", ()),
    Case("palm", ("PaLM-pytorch==0.2.1",), palm, "clean", ()),
    Case(
        "timesformer-rotary-layouts",
        requirements=("timesformer-pytorch==0.4.1",),
        build=timesformer,
        truth="The angles along time are laid out in halves, while neighbouring pairs are rotated.",
        lines=(("timesformer_pytorch/rotary.py", 60),),
    ),
    Case("hourglass", ("hourglass-transformer-pytorch==0.0.6",), hourglass_decoder, "clean", ()),
    Case("itransformer", ("iTransformer==0.3.4", *ITRANSFORMER_NEEDS), itransformer, "clean", ()),
    Case("conformer", ("conformer==0.3.2",), conformer, "clean", ()),
    Case("linformer", ("linformer==0.2.3",), linformer, "clean", ()),
    Case("perceiver-ar", ("perceiver-ar-pytorch==0.0.10",), perceiver_ar, "clean", ()),
    Case("qwen3-from-scratch", ("llms-from-scratch==1.0.19",), qwen3, "clean", ()),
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
