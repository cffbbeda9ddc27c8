import torch
from torch import nn

import attnscope  # pip install the wheel that ./dev wheel builds, or the repository's git URL

model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 8, 128, batch_first=True), 3).eval()  # yours
x = torch.randn(2, 10, 64)  # yours: ids, vectors or pixels
padding = torch.arange(10) >= torch.tensor([[10], [7]])  # yours
tokens = [f"t{place}" for place in range(10)]  # yours: a label for each token

report = attnscope.check(model, (x,), {"src_key_padding_mask": padding}, tokens=tokens)  # as you call it
print(report)
report.trace.save("run.safetensors")  # drop this file, or call report.show()
