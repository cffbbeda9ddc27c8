import torch
from torch import nn

encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 8, batch_first=True), 3).eval()  # yours
x, maps = torch.randn(1, 10, 64), []
for layer in encoder.layers:  # a layer never asks for its own weights, so ask again
    h = layer.norm1(x) if layer.norm_first else x
    maps.append(layer.self_attn(h, h, h, average_attn_weights=False)[1])  # add your masks here
    x = layer(x)  # and here
torch.save(maps, "attention.pt")
