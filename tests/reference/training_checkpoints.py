"""Writes whole saved modules and training checkpoints with several copies of a model, into tests/fixtures/trained."""

from typing import Any

import torch
from torch import Tensor, nn

from own_weights import HEADS, HIDDEN, IDS, LAYERS, TOKENS, VOCABULARY, WIDTH, case, run_torch
from recording import FIXTURES, write_json

FOLDER = FIXTURES / "trained"


def encoder(**settings: Any) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0.0, **settings)
    stack = nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False)
    for parameter in stack.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return stack


def model() -> Any:
    parts = {"embedding": nn.Embedding(VOCABULARY, WIDTH), "pos_emb": nn.Embedding(TOKENS, WIDTH), "encoder": encoder()}
    return nn.ModuleDict(parts)


def modules(x: Tensor) -> list[dict[str, object]]:
    stacks = {
        "gelu_function.pt": encoder(activation="gelu", layer_norm_eps=0.01),
        "gelu_module.pt": encoder(activation=nn.GELU(), norm_first=True),
        "gelu_tanh_module.pt": encoder(activation=nn.GELU("tanh")),
    }
    cases = []
    for name, stack in stacks.items():
        torch.save(stack, FOLDER / name)
        cases.append(case(name, run_torch(x, list(stack.layers)), x))
    torch.save(encoder(activation=nn.SiLU()), FOLDER / "silu_module.pt")
    torch.save(encoder(activation=nn.functional.mish), FOLDER / "mish_function.pt")
    return cases


def copies() -> list[dict[str, object]]:
    main = model()
    other = model()
    averaged = torch.optim.swa_utils.AveragedModel(other)
    checkpoints = {
        "teacher.pt": {"teacher": other.state_dict(), "student": main.state_dict()},
        "ema.pt": {"state_dict": main.state_dict(), "state_dict_ema": other.state_dict()},
        "swa.pt": {"swa_model": averaged.state_dict(), "model": main.state_dict()},
        # Here the main model has no prefix of its own.
        "inner_ema.pt": other.state_dict(prefix="ema.") | main.state_dict(),
    }
    result = run_torch(main.embedding.weight[IDS] + main.pos_emb.weight, list(main.encoder.layers))
    cases = []
    for name, checkpoint in checkpoints.items():
        torch.save(checkpoint, FOLDER / name)
        cases.append(case(name, result, heads=HEADS, scaleEmbedding=False))
    torch.save({"left": main.state_dict(), "right": other.state_dict()}, FOLDER / "two_models.pt")
    return cases


if __name__ == "__main__":
    torch.manual_seed(2)
    FOLDER.mkdir(exist_ok=True)
    write_json(FOLDER / "cases.json", [*modules(torch.randn(TOKENS, WIDTH)), *copies()])
