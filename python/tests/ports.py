"""Ports of BERT, GPT-2, Llama and ViT, each in another style, that load transformers' weights and can make one slip.

A comment names the slip that is made on its line.
"""

from __future__ import annotations

import math

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, HIDDEN, LAYERS = 24, 4, 32, 2
HEAD_WIDTH = WIDTH // HEADS


def sharpened(model):
    """With norms and biases that are told apart, as trained ones are."""
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight.data = 0.2 * torch.randn_like(weight) + name.endswith("weight")
    return model


def load(module, source, transposed=False):
    module.weight.data = (source.weight.T if transposed else source.weight).detach().clone()
    if getattr(module, "bias", None) is not None:
        module.bias.data = source.bias.detach().clone()
    return module


def linear(source, transposed=False, bias=True):
    outputs, inputs = source.weight.shape[::-1] if transposed else source.weight.shape
    return load(nn.Linear(inputs, outputs, bias=bias and source.bias is not None), source, transposed)


class BertLayer(nn.Module):
    """A module for each head."""

    def __init__(self, source, slip):
        super().__init__()
        self.slip = slip
        own = source.attention.self
        sources = [own.key, own.query, own.value] if slip == "q-k-swapped" else [own.query, own.key, own.value]
        self.heads = nn.ModuleList(nn.ModuleList(nn.Linear(WIDTH, HEAD_WIDTH) for _ in "qkv") for _ in range(HEADS))
        for index, head in enumerate(self.heads):
            for mine, theirs in zip(head, sources):
                mine.weight.data, mine.bias.data = (one.data.chunk(HEADS)[index] for one in theirs.parameters())
        self.join = linear(source.attention.output.dense, bias=slip != "bias-missing")
        self.up = linear(source.intermediate.dense)
        self.down = nn.Linear(HIDDEN, WIDTH) if slip == "not-loaded" else linear(source.output.dense)
        norms = [source.attention.output.LayerNorm, source.output.LayerNorm][:: -1 if slip == "norms-swapped" else 1]
        self.first = load(nn.LayerNorm(WIDTH, eps=1e-12), norms[0])  # norms-swapped
        self.second = load(nn.LayerNorm(WIDTH, eps=1e-6 if slip == "eps" else 1e-12), norms[1])  # eps

    def attend(self, x, mask, q, k, v):
        scores = q(x) @ k(x).mT / math.sqrt(WIDTH if self.slip == "scale" else HEAD_WIDTH)  # scale
        if self.slip != "mask":
            scores = scores + (1.0 - mask[:, None].to(x.dtype)) * -10000.0
        return scores.softmax(-1) @ v(x)

    def forward(self, x, mask):
        attended = self.join(torch.cat([self.attend(x, mask, *head) for head in self.heads], -1))  # bias-missing
        middle = self.first(x + attended)
        activation = functional.relu if self.slip == "relu" else functional.gelu
        wide = activation(self.up(middle))  # relu
        return self.second((x if self.slip == "residual" else middle) + self.down(wide))  # not-loaded, residual


class Bert(nn.Module):
    def __init__(self, source, slip=None, layer=1):
        super().__init__()
        self.slip = slip
        tables = source.embeddings
        self.words, self.places, self.kinds = (
            nn.Embedding.from_pretrained(table.weight.detach().clone())
            for table in (tables.word_embeddings, tables.position_embeddings, tables.token_type_embeddings)
        )
        self.norm = load(nn.LayerNorm(WIDTH, eps=1e-12), tables.LayerNorm)
        layers = enumerate(source.encoder.layer)
        self.layers = nn.ModuleList(BertLayer(one, slip if index == layer else None) for index, one in layers)

    def forward(self, input_ids, attention_mask):
        x = self.words(input_ids)
        if self.slip == "embedding-scaled":
            x = x * math.sqrt(WIDTH)  # embedding-scaled
        x = x + self.places(torch.arange(input_ids.shape[1]) + (self.slip == "offset"))  # offset
        if self.slip != "no-segments":
            x = x + self.kinds.weight[0]
        if self.slip != "no-input-norm":
            x = self.norm(x)
        for layer in self.layers:
            x = layer(x, attention_mask)
        return x


class GptBlock(nn.Module):
    """One fused projection, and the fused kernel."""

    def __init__(self, source, slip):
        super().__init__()
        self.slip = slip
        self.ln_1, self.ln_2 = (load(nn.LayerNorm(WIDTH), norm) for norm in (source.ln_1, source.ln_2))
        self.qkv = linear(source.attn.c_attn, transposed=True)
        self.proj = linear(source.attn.c_proj, transposed=slip != "transposed")
        self.fc, self.out = (linear(one, transposed=True) for one in (source.mlp.c_fc, source.mlp.c_proj))
        self.act = nn.GELU("none" if slip == "erf" else "tanh")  # erf
        if slip == "k-not-loaded":
            self.qkv.weight.data[WIDTH : 2 * WIDTH].normal_()

    def forward(self, x, allowed):
        items, tokens, _ = x.shape
        fused = self.qkv(self.ln_1(x))  # k-not-loaded
        if self.slip == "split-by-head":
            q, k, v = fused.view(items, tokens, HEADS, -1).transpose(1, 2).chunk(3, -1)  # split-by-head
        else:
            q, k, v = fused.view(items, tokens, 3, 2 if self.slip == "heads" else HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, allowed)  # heads
        joined = (mixed if self.slip == "join" else mixed.transpose(1, 2)).reshape(x.shape)  # join
        x = x + self.proj(joined)  # transposed
        return x + self.out(self.act(self.fc(self.ln_2(x))))


class Gpt(nn.Module):
    def __init__(self, source, slip=None, layer=1):
        super().__init__()
        self.slip = slip
        self.words, self.places = (nn.Parameter(table.weight.detach().clone()) for table in (source.wte, source.wpe))
        if slip == "table-not-loaded":
            self.places.data.normal_()
        self.blocks = nn.ModuleList(
            GptBlock(one, slip if index == layer else None) for index, one in enumerate(source.h)
        )
        self.last = load(nn.LayerNorm(WIDTH), source.ln_f)

    def forward(self, input_ids, attention_mask):
        tokens = input_ids.shape[1]
        x = self.words[input_ids] + self.places[:tokens]  # table-not-loaded
        allowed = torch.ones(tokens, tokens, dtype=torch.bool).tril() & attention_mask.bool()[:, None, None]
        for block in self.blocks[: 1 if self.slip == "one-layer" else None]:
            x = block(x, allowed)
        return x if self.slip == "no-final-norm" else self.last(x)


class RmsNorm(nn.Module):
    def __init__(self, source, centres=False):
        super().__init__()
        self.gain = nn.Parameter(source.weight.detach().clone())
        self.centres = centres

    def forward(self, x):
        x = x - x.mean(-1, keepdim=True) if self.centres else x
        return x * (x.float().pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt().to(x.dtype) * self.gain  # layer-norm


class LlamaBlock(nn.Module):
    """Rotates neighbouring pairs as complex numbers, so the rows of Q and K are reordered. Gate and up are fused."""

    def __init__(self, source, slip):
        super().__init__()
        self.slip = slip
        own, network = source.self_attn, source.mlp
        self.wq, self.wk, self.wv, self.wo = map(linear, (own.q_proj, own.k_proj, own.v_proj, own.o_proj))
        for one in (self.wq, self.wk) if slip != "rotary-layout" else ():
            one.weight.data = one.weight.data.view(-1, 2, HEAD_WIDTH // 2, WIDTH).transpose(1, 2).reshape(-1, WIDTH)
        halves = [network.gate_proj.weight, network.up_proj.weight][:: -1 if slip == "gate-up-swapped" else 1]
        self.w13 = nn.Parameter(torch.cat(halves).detach().T.clone())
        self.w2 = linear(network.down_proj)
        self.first = RmsNorm(source.input_layernorm, centres=slip == "layer-norm")
        self.second = RmsNorm(source.post_attention_layernorm)

    def turned(self, x):
        base = 500_000 if self.slip == "rotary-base" else 10_000
        rates = base ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)  # rotary-base
        angles = torch.arange(x.shape[1])[:, None, None] * rates
        pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
        turned = pairs * torch.polar(torch.ones_like(angles), angles)  # rotary-layout
        return torch.view_as_real(turned).flatten(3).to(x.dtype)

    def forward(self, x, hidden):
        q, k, v = (one(self.first(x)).unflatten(-1, (-1, HEAD_WIDTH)) for one in (self.wq, self.wk, self.wv))
        if self.slip != "no-rotary":
            q, k = self.turned(q), self.turned(k)
        if self.slip == "key-heads-tiled":
            k, v = k.repeat(1, 1, 2, 1), v.repeat(1, 1, 2, 1)  # key-heads-tiled
        else:
            k, v = k.repeat_interleave(2, 2), v.repeat_interleave(2, 2)
        scores = torch.einsum("bqhd,bkhd->bhqk", q * HEAD_WIDTH**-0.5, k).masked_fill(hidden, -torch.inf)  # no-rotary
        x = x + self.wo(torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v).flatten(2))
        gate, up = (self.second(x) @ self.w13).chunk(2, -1)
        return x + self.w2(functional.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, source, slip=None, layer=1):
        super().__init__()
        self.words = nn.Embedding.from_pretrained(source.embed_tokens.weight.detach().clone())
        layers = enumerate(source.layers)
        self.layers = nn.ModuleList(LlamaBlock(one, slip if index == layer else None) for index, one in layers)
        self.last = RmsNorm(source.norm)

    def forward(self, input_ids, attention_mask):
        tokens = input_ids.shape[1]
        hidden = torch.ones(tokens, tokens, dtype=torch.bool).triu(1) | (attention_mask == 0)[:, None, None]
        x = self.words(input_ids)
        for layer in self.layers:
            x = layer(x, hidden)
        return self.last(x)


class Vit(nn.Module):
    """PyTorch's own layers with the tokens first, and patches that are cut out and projected."""

    def __init__(self, source, slip=None, layer=1):
        super().__init__()
        self.slip = slip
        tables = source.embeddings
        convolution = tables.patch_embeddings.projection
        self.project = nn.Linear(convolution.weight[0].numel(), WIDTH)
        self.project.weight.data, self.project.bias.data = convolution.weight.data.flatten(1), convolution.bias.data
        self.first_token, self.places = (
            nn.Parameter(one.data) for one in (tables.cls_token, tables.position_embeddings)
        )
        self.layers = nn.ModuleList()
        blocks = [module for module in source.modules() if type(module).__name__ == "ViTLayer"]
        for index, block in enumerate(blocks[::-1] if slip == "layers-swapped" else blocks):
            is_pre_norm = not (slip == "post-norm" and index == layer)
            mine = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0.0, "gelu", 1e-12, norm_first=is_pre_norm)
            q, k, v, out, up, down = (module for module in block.modules() if isinstance(module, nn.Linear))
            mine.self_attn.in_proj_weight.data = torch.cat([q.weight.data, k.weight.data, v.weight.data])
            mine.self_attn.in_proj_bias.data = torch.cat([q.bias.data, k.bias.data, v.bias.data])
            targets = (mine.self_attn.out_proj, mine.linear1, mine.linear2, mine.norm1, mine.norm2)
            for target, theirs in zip(targets, (out, up, down, block.layernorm_before, block.layernorm_after)):
                load(target, theirs)
            self.layers.append(mine)
        self.last = load(nn.LayerNorm(WIDTH, eps=1e-12), source.layernorm)

    def forward(self, pixel_values):
        patches = self.project(functional.unfold(pixel_values, 4, stride=4).mT)
        x = torch.cat([self.first_token.expand(len(patches), -1, -1), patches], 1)
        x = (x if self.slip == "no-positions" else x + self.places).transpose(0, 1)
        for layer in self.layers:
            x = layer(x)
        return self.last(x).transpose(0, 1)
