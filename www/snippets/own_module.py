from typing import Any

import torch
from my_encoder import Encoder  # yours
from torch.overrides import TorchFunctionMode

model = Encoder().eval()  # yours
ids = torch.tensor([[5, 8, 2, 9, 4, 7, 3], [6, 2, 8, 5, 0, 0, 0]])  # yours: token ids, or vectors
mask = ids != 0  # True for a real token
tokens = [[str(number) for number in row] for row in ids.tolist()]  # yours: a label for each token


class KeepSoftmax(TorchFunctionMode):
    latest = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__ == "softmax" and result.dim() == 4:  # [batch, heads, queries, keys]
            maps.append(result.clone())
            self.latest = result
        elif func.__name__ == "dropout" and args and args[0] is self.latest:
            maps[-1] = result.clone()
        return result


maps: list[torch.Tensor] = []
with torch.no_grad(), KeepSoftmax():
    output = model(ids, mask)  # as you call it
assert maps, "The model calls no softmax on four axes. Append each layer's attention to maps yourself."

# Drop all three files.
torch.save(model.state_dict(), "weights.pt")
torch.save({"input": ids, "attention_mask": mask}, "input.pt")
torch.save({"attentions": maps, "attention_mask": mask, "tokens": tokens, "output": output}, "attention.pt")
