import torch
from torch import nn

# Yours: the encoder, its input as [batch, tokens, d_model], and its masks.
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 8, 128, batch_first=True), 3)
x = torch.randn(2, 10, 64)
padding = torch.arange(10) >= torch.tensor([[10], [7]])  # True for padding
causal = None  # or torch.ones(10, 10, dtype=torch.bool).triu(1)

maps = []
state = x
for layer in encoder.eval().layers:
    layer_input = state if layer.self_attn.batch_first else state.transpose(0, 1)
    h = layer.norm1(layer_input) if layer.norm_first else layer_input
    maps.append(layer.self_attn(h, h, h, key_padding_mask=padding, attn_mask=causal, average_attn_weights=False)[1])
    state = layer(layer_input, src_mask=causal, src_key_padding_mask=padding)
    state = state if layer.self_attn.batch_first else state.transpose(0, 1)
output = encoder.norm(state) if encoder.norm else state

# Drop all three files.
torch.save(encoder.state_dict(), "weights.pt")
torch.save({"input": x, "attention_mask": ~padding}, "input.pt")
torch.save({"attentions": maps, "attention_mask": ~padding, "output": output}, "attention.pt")
