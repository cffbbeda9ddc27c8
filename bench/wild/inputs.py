"""Small inputs for the pinned cases."""

import torch

VOCAB = 50


def tokens(length: int = 12) -> torch.Tensor:
    return torch.randint(1, VOCAB, (3, length))


def real_tokens(length: int = 12) -> torch.Tensor:
    """True where a token is not padding, for three items of different lengths."""
    return torch.arange(length) < torch.tensor([[length], [length - 3], [length - 5]])


def states(length: int = 12) -> torch.Tensor:
    return torch.randn(3, length, 32)


def pictures(size: int) -> torch.Tensor:
    return torch.randn(3, 3, size, size)


def steps_of(sequence: torch.Tensor, prompt: int = 6) -> list[tuple[int, torch.Tensor]]:
    """The prompt and then one position at a time, each with the position at which it starts."""
    return [(0, sequence[:, :prompt])] + [(at, sequence[:, at : at + 1]) for at in range(prompt, sequence.shape[1])]
