"""The ways in which people name and arrange an encoder's tensors, each with a design that suits it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch

from encoder_design import Design, Weights
from planted import angles

OUTER = {"embedding": "embed", "positions": "pos_embed", "final_norm": "final_norm"}
LAYER_ROLES = ["query", "key", "value", "output", "attention_norm", "up", "down", "feed_forward_norm", "gate"]


@dataclass(frozen=True)
class Layout:
    design: Design
    # The modules for LAYER_ROLES, with {} for the layer's number and - for none. Equal names are stacked.
    modules: str
    outer: dict[str, str] = field(default_factory=dict)
    # A last change to the named tensors.
    finish: Callable[[Weights], object] = lambda state: state
    by_head: bool = False
    # Whether it loads with no roles given.
    is_plain: bool = True

    def saved(self, weights: Weights) -> object:
        names = OUTER | self.outer
        for layer in range(self.design.layers):
            for role, module in zip(LAYER_ROLES, self.modules.split(), strict=False):
                names[f"{layer}.{role}"] = module.format(layer, even=2 * layer, odd=2 * layer + 1, head="{head}")
        parts: dict[str, list[torch.Tensor]] = {}
        for key, tensor in weights.items():
            module, part = key.rsplit(".", 1)
            name = f"{names[module]}.{part}"
            if "{head}" in name:
                for head, rows in enumerate(tensor.chunk(self.design.heads)):
                    parts.setdefault(name.format(head=head), []).append(rows)
            else:
                parts.setdefault(name, []).append(tensor)
        return self.finish({name: self.stacked(tensors) for name, tensors in parts.items()})

    def stacked(self, tensors: list[torch.Tensor]) -> torch.Tensor:
        if not self.by_head or len(tensors) == 1:
            return torch.cat(tensors)
        by_head = [tensor.unflatten(0, (self.design.heads, -1)) for tensor in tensors]
        return torch.cat(by_head, dim=1).flatten(0, 1)


def under(prefix: str, *lines: str) -> str:
    return " ".join(prefix + module for line in lines for module in line.split())


def replacing(*pairs: tuple[str, str]) -> Callable[[Weights], Weights]:
    def rename(state: Weights) -> Weights:
        for old, new in pairs:
            state = {name.replace(old, new): tensor for name, tensor in state.items()}
        return state

    return rename


def inputs_first(state: Weights) -> Weights:
    """As GPT-2's Conv1D stores its matrices."""
    is_linear = {name: name.startswith("h.") and tensor.dim() == 2 for name, tensor in state.items()}
    return {name: tensor.T.contiguous() if is_linear[name] else tensor for name, tensor in state.items()}


def as_convolutions(state: Weights) -> Weights:
    return {
        name: tensor[..., None] if "conv" in name and tensor.dim() == 2 else tensor for name, tensor in state.items()
    }


def with_frequencies(state: Weights) -> Weights:
    rates = angles(2, 4, 500000.0)[1]
    return state | {f"model.layers.{layer}.self_attn.rotary_emb.inv_freq": rates for layer in range(3)}


def with_triangles(state: Weights) -> Weights:
    return state | {f"blocks.{layer}.attn.mask": torch.ones(12, 12).triu(1) for layer in range(3)}


def with_settings(state: Weights) -> object:
    settings = {"decoder_attention_heads": 2, "encoder_attention_heads": 3, "encoder_normalize_before": True}
    return {"model": state, "cfg": settings | {"activation_fn": "gelu"}}


PLAIN = Design(
    width=12,
    heads=3,
    hidden=20,
    head_width=4,
    key_heads=3,
    vocabulary=20,
    places=12,
    activation="relu",
    norm_by_hand=True,
)
PRE = replace(PLAIN, norm="pre", activation="gelu", positions="table", final_norm=True)
VECTORS = replace(PLAIN, takes_ids=False, positions="none")
LLAMA = replace(PRE, norm_style="rms", activation="silu", gated=True, causal=True, linear_bias=False, norm_bias=False)
TORCH = under("layers.{}.", "self_attn.in_proj " * 3 + "self_attn.out_proj norm1 linear1 linear2 norm2")
TORCH_NAMES = replacing(("in_proj.", "in_proj_"))
TUTORIAL = under("layers.{}.", "mha.wq mha.wk mha.wv mha.dense layernorm1 ffn.0 ffn.2 layernorm2")

LAYOUTS = {
    "torch": Layout(replace(PLAIN, scale_embedding=True), TORCH, finish=TORCH_NAMES),
    "torch_vectors": Layout(replace(VECTORS, norm="pre", activation="gelu"), TORCH, finish=TORCH_NAMES),
    "time_series": Layout(
        replace(VECTORS, features=5, positions="sinusoidal", scale_embedding=True),
        TORCH,
        {"projection": "input_proj"},
        TORCH_NAMES,
        is_plain=False,
    ),
    "tutorial": Layout(replace(PLAIN, eps=1e-6, scale_embedding=True), TUTORIAL),
    "sines_first": Layout(replace(PLAIN, positions="halves"), TUTORIAL, is_plain=False),
    "annotated": Layout(
        replace(PLAIN, norm="pre", norm_style="annotated", eps=1e-6, scale_embedding=True, final_norm=True),
        under(
            "encoder.layers.{}.",
            "self_attn.linears.0 self_attn.linears.1 self_attn.linears.2 self_attn.linears.3",
            "sublayer.0.norm feed_forward.w_1 feed_forward.w_2 sublayer.1.norm",
        ),
        {"embedding": "src_embed.0.lut", "final_norm": "encoder.norm"},
        replacing(("norm.weight", "norm.a_2"), ("norm.bias", "norm.b_2")),
    ),
    "segments": Layout(
        replace(PLAIN, norm="pre", activation="gelu-tanh", norm_style="annotated", eps=1e-6, segment_row=1),
        under(
            "transformer_blocks.{}.",
            "attention.linear_layers.0 attention.linear_layers.1",
            "attention.linear_layers.2 attention.output_linear input_sublayer.norm",
            "feed_forward.w_1 feed_forward.w_2 output_sublayer.norm",
        ),
        {"embedding": "embedding.token", "segments": "embedding.segment"},
        is_plain=False,
    ),
    "bert_like": Layout(
        replace(PLAIN, activation="gelu", eps=1e-12, positions="table", segment_row=0, input_norm=True),
        under(
            "blocks.{}.",
            "attention.self.query attention.self.key attention.self.value attention.output.dense",
            "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
        ),
        {
            "embedding": "emb.words",
            "positions": "emb.positions",
            "segments": "emb.types",
            "input_norm": "emb.LayerNorm",
        },
    ),
    "conv1d": Layout(
        replace(PRE, causal=True, activation="gelu-tanh"),
        under("h.{}.", "attn.c_attn " * 3 + "attn.c_proj ln_1 mlp.c_fc mlp.c_proj ln_2"),
        {"embedding": "tokens", "final_norm": "ln_f"},
        inputs_first,
    ),
    "scale_and_shift": Layout(
        replace(PRE, causal=True),
        under("blocks.{}.", "attn.W_query attn.W_key attn.W_value attn.out_proj norm1 ff.layers.0 ff.layers.2 norm2"),
        finish=lambda state: with_triangles(replacing(("1.weight", "1.scale"), ("1.bias", "1.shift"))(state)),
    ),
    "llama": Layout(
        replace(LLAMA, heads=4, key_heads=2, positions="rotary", rotary_base=500000.0),
        under(
            "model.layers.{}.",
            "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.o_proj",
            "input_layernorm mlp.up_proj mlp.down_proj post_attention_layernorm mlp.gate_proj",
        ),
        {"embedding": "model.tokens", "final_norm": "model.norm"},
        with_frequencies,
    ),
    "rotary_pairs": Layout(
        replace(LLAMA, positions="rotary-pairs"),
        under(
            "layers.{}.",
            "attention.wq attention.wk attention.wv attention.wo attention_norm",
            "feed_forward.w3 feed_forward.w2 ffn_norm feed_forward.w1",
        ),
        {"embedding": "tok_embeddings", "final_norm": "norm"},
    ),
    "rotary_vectors": Layout(
        replace(VECTORS, norm="pre", positions="rotary", head_width=6),
        under("layers.{}.", "0.fn.to_q 0.fn.to_kv 0.fn.to_kv 0.fn.to_out 0.norm 1.fn.net.0 1.fn.net.3 1.norm"),
    ),
    "interleaved": Layout(
        replace(VECTORS, hidden=36),
        under("layers.{}.", "mix.input " * 3 + "mix.output norm_a net.0 net.2 norm_b"),
        by_head=True,
        is_plain=False,
    ),
    "fused_heads": Layout(
        replace(PLAIN, hidden=12),
        under("stack.{}.", "attn.heads.{head}.qkv " * 3 + "attn.unify norm1 ff.0 ff.2 norm2"),
    ),
    "no_output": Layout(
        replace(VECTORS, output_projection=False),
        under("block{}.", "toqueries tokeys tovalues - ln1 fc1 fc2 ln2"),
    ),
    "side_by_side": Layout(
        replace(PLAIN, activation="gelu", positions="table", input_norm=True, eps=1e-12),
        "attentions.{}.q_lin attentions.{}.k_lin attentions.{}.v_lin attentions.{}.out_lin layer_norm1.{} "
        "ffns.{}.lin1 ffns.{}.lin2 layer_norm2.{}",
        {"input_norm": "layer_norm_emb"},
    ),
    "alternating": Layout(
        PRE,
        under("layers.{even}.", "1.to_q 1.to_k 1.to_v 1.to_out 0") + " " + under("layers.{odd}.", "1.ff.0.0 1.ff.2 0"),
    ),
    "convolutions": Layout(
        PLAIN,
        under(
            "layers.{}.",
            "enc_self_attn.W_Q enc_self_attn.W_K enc_self_attn.W_V enc_self_attn.linear",
            "enc_self_attn.layer_norm pos_ffn.conv1 pos_ffn.conv2 pos_ffn.layer_norm",
        ),
        finish=as_convolutions,
    ),
    "settings": Layout(
        PRE,
        under(
            "encoder.layers.{}.",
            "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj",
            "self_attn_layer_norm fc1 fc2 final_layer_norm",
        ),
        {
            "embedding": "encoder.embed_tokens",
            "positions": "encoder.embed_positions",
            "final_norm": "encoder.layer_norm",
        },
        with_settings,
    ),
    "sliced_heads": Layout(
        replace(PLAIN, positions="table", sliced_heads=True),
        under(
            "encoder.layers.{}.",
            "attention.queries attention.keys attention.values attention.fc_out",
            "norm1 feed_forward.0 feed_forward.2 norm2",
        ),
        {"embedding": "encoder.word_embedding", "positions": "encoder.position_embedding"},
    ),
    "scalar_gains": Layout(
        replace(PLAIN, norm="pre", norm_style="annotated", eps=1e-6, scalar_gains=True, final_norm=True),
        under(
            "encoder.layers.{}.",
            "self_attention_block.w_q self_attention_block.w_k self_attention_block.w_v",
            "self_attention_block.w_o residual_connections.0.norm",
            "feed_forward_block.linear_1 feed_forward_block.linear_2",
            "residual_connections.1.norm",
        ),
        {"embedding": "src_embed.embedding", "final_norm": "encoder.norm"},
        replacing(("norm.weight", "norm.alpha")),
    ),
    "nameless": Layout(
        VECTORS,
        under("cells.{}.", "north east south west norm1 grow shrink norm2"),
        finish=lambda state: dict(sorted(state.items())),
        is_plain=False,
    ),
}
