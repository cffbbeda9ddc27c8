"""Writes attentions.onnx into a BERT or ModernBERT folder: the encoder, with every attention map as an output.

The graph has no padding mask and no pooler, so that the peer does no work that attnscope skips.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoConfig, BertModel, ModernBertModel


class Bert(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.bert = BertModel.from_pretrained(folder, attn_implementation="eager", add_pooling_layer=False)

    def forward(self, ids: Tensor) -> tuple[Tensor, ...]:
        states = self.bert.embeddings(input_ids=ids, token_type_ids=torch.zeros_like(ids))
        maps = []
        for layer in self.bert.encoder.layer:
            mixed, weights = layer.attention.self(states)
            states = layer.feed_forward_chunk(layer.attention.output(mixed, states))
            maps.append(weights)
        return (states, *maps)


class ModernBert(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.bert = ModernBertModel.from_pretrained(folder, attn_implementation="eager")

    def forward(self, ids: Tensor) -> tuple[Tensor, ...]:
        positions = torch.ones_like(ids).cumsum(1) - 1
        is_far = (positions - positions.T).abs() > self.bert.config.local_attention // 2
        masks = {"full_attention": None, "sliding_attention": is_far * -1e30}
        states = self.bert.embeddings(input_ids=ids)
        angles = {kind: self.bert.rotary_emb(states, positions, kind) for kind in masks}
        maps = []
        for layer in self.bert.layers:
            kind = layer.attention_type
            normed = layer.attn_norm(states)
            mixed, weights = layer.attn(normed, position_embeddings=angles[kind], attention_mask=masks[kind])
            states = states + mixed
            states = states + layer.mlp(layer.mlp_norm(states))
            maps.append(weights)
        return (self.bert.final_norm(states), *maps)


def export(folder: Path) -> None:
    is_modern = AutoConfig.from_pretrained(folder).model_type == "modernbert"
    model = (ModernBert(folder) if is_modern else Bert(folder)).eval()
    maps = [f"attention_{layer}" for layer in range(model.bert.config.num_hidden_layers)]
    partial = folder / "attentions.onnx.part"
    torch.onnx.export(
        model,
        (torch.ones(1, 8, dtype=torch.int64),),
        str(partial),
        input_names=["ids"],
        output_names=["output", *maps],
        dynamic_axes={"ids": {1: "tokens"}},
        opset_version=17,
        dynamo=False,
    )
    partial.rename(folder / "attentions.onnx")


if __name__ == "__main__":
    export(Path(sys.argv[1]))
