"""Writes attentions.onnx into a BERT checkpoint's folder: the encoder, with every attention map as an output.

The graph has no mask and no pooler, so that the peer does no work that attnscope skips.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor
from transformers import BertModel


class WithAttention(torch.nn.Module):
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


def export(folder: Path) -> None:
    model = WithAttention(folder).eval()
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
