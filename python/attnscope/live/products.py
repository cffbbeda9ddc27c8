"""Every way of writing a matrix product, described as einsum does: by a letter for each axis."""

from __future__ import annotations

import string
from dataclasses import dataclass
from typing import Any

from torch import Tensor

MATRIX_PRODUCTS = {"matmul", "bmm", "mm"}
# These take something to add first, and then the two factors.
ADDING_PRODUCTS = {"baddbmm", "addmm"}


@dataclass(frozen=True, eq=False)
class Factor:
    tensor: Tensor
    letters: str

    def arranged(self, order: str) -> Tensor:
        """With its axes in this order. A letter that it lacks becomes an axis of length 1."""
        present = [self.letters.index(letter) for letter in order if letter in self.letters]
        shape = [self.size(letter) for letter in order]
        return self.tensor.permute(present).reshape(shape)

    def size(self, letter: str) -> int:
        return int(self.tensor.shape[self.letters.index(letter)]) if letter in self.letters else 1


@dataclass(frozen=True, eq=False)
class Product:
    left: Factor
    right: Factor
    letters: str
    """Those of the result."""

    @property
    def summed(self) -> str:
        return "".join(letter for letter in self.left.letters if letter not in self.letters)


def read_product(name: str, args: tuple[Any, ...], tensors: list[Tensor]) -> Product | None:
    """None unless the operation multiplies two tensors and sums over axes that both have."""
    if name == "einsum" and len(tensors) == 2 and isinstance(args[0], str):
        return read_einsum(args[0], *tensors)
    if name in ADDING_PRODUCTS and len(tensors) == 3:
        return read_matmul(*tensors[1:])
    if name in MATRIX_PRODUCTS and len(tensors) == 2:
        return read_matmul(*tensors)
    return None


def read_matmul(left: Tensor, right: Tensor) -> Product | None:
    if left.ndim < 2 or right.ndim < 2:
        return None
    count = max(left.ndim, right.ndim) - 2
    batch = string.ascii_uppercase[:count]
    left_factor = Factor(left, batch[count + 2 - left.ndim :] + "ij")
    right_factor = Factor(right, batch[count + 2 - right.ndim :] + "jk")
    return Product(left_factor, right_factor, batch + "ik")


def read_einsum(equation: str, left: Tensor, right: Tensor) -> Product | None:
    operands, arrow, result = equation.replace(" ", "").partition("->")
    terms = operands.split(",")
    if not arrow:
        once = sorted(letter for letter in operands if letter.isalpha() and operands.count(letter) == 1)
        result = "..." + "".join(once)

    pairs = list(zip(terms, [left, right], strict=True))
    unnamed = [tensor.ndim - len(term.replace("...", "")) for term, tensor in pairs]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(unnamed)]
    factors = []
    for (term, tensor), count in zip(pairs, unnamed, strict=True):
        factors.append(Factor(tensor, term.replace("...", spare[len(spare) - count :])))
    product = Product(factors[0], factors[1], result.replace("...", spare))

    summed = set(product.summed)
    has_repeats = any(len(set(factor.letters)) < len(factor.letters) for factor in factors)
    is_plain = bool(summed) and summed == set(product.right.letters) - set(product.letters) and not has_repeats
    return product if is_plain else None
