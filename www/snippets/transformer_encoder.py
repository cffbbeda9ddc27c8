import copy
from typing import Any

import torch
from torch import nn

# Yours: the encoder, its input just as you pass it, and its masks.
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 8, 128, batch_first=True), 3)
x = torch.randn(2, 10, 64)
batch, length = 2, 10  # as you mean them
tokens = [[f"t{place}" for place in range(length)]] * batch  # a label for each token
padding = torch.arange(10) >= torch.tensor([[10], [7]])  # True for padding, or None
causal = None  # or torch.ones(10, 10, dtype=torch.bool).triu(1)


def ask_for_maps(module: nn.Module, args: Any, kwargs: Any) -> Any:
    return args, {**kwargs, "need_weights": True, "average_attn_weights": False}


maps: list[torch.Tensor] = []
watched = copy.deepcopy(encoder).eval()  # so that yours gets no hooks
for layer in watched.layers:
    layer.self_attn.register_forward_pre_hook(ask_for_maps, with_kwargs=True)
    layer.self_attn.register_forward_hook(lambda module, args, result: maps.append(result[1]))
output = watched(x, mask=causal, src_key_padding_mask=padding)  # not under no_grad

# Drop all three files.
mask = torch.ones(batch, length, dtype=torch.bool) if padding is None else ~padding
torch.save(encoder.state_dict(), "weights.pt")
torch.save({"input": x, "attention_mask": mask}, "input.pt")
given_mask = None if padding is None else mask
torch.save({"attentions": maps, "attention_mask": given_mask, "tokens": tokens, "output": output}, "attention.pt")
