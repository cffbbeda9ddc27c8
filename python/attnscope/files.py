"""Turns paths, arrays and captures into files for the crate to read."""

from __future__ import annotations

import io
import json
import math
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._native import check_sizes
from .errors import AttnscopeError

Array: TypeAlias = NDArray[Any]
File = tuple[str, bytes]

CAPTURE_VERSION = 2
MAP_NAMES = {"self": "attentions", "decoder": "decoder_attentions", "cross": "cross_attentions"}


class Pieces(NamedTuple):
    """An array that is handed over a piece at a time, so that no second copy of it is ever whole."""

    shape: tuple[int, ...]
    pieces: Iterable[Array]

    @staticmethod
    def of(array: Array) -> Pieces:
        return Pieces(array.shape, [array])


@dataclass
class Side:
    """The tokens of the source or of the target. Each field has a row for each item, or one for all."""

    labels: list[list[str]] | None = None
    real: Array | None = None

    def of_item(self, item: int) -> Side:
        labels = self.labels and [self.labels[item % len(self.labels)]]
        return Side(labels, None if self.real is None else self.real[item % len(self.real)][None])


@dataclass
class Capture:
    """What a saved trace holds. docs/python.md describes the file."""

    maps: dict[str, list[Pieces]]
    """For each kind of attention, an array for each layer: [items, heads, queries, keys]."""
    source: Side = field(default_factory=Side)
    target: Side = field(default_factory=Side)
    causal: bool | None = None
    measured: dict[str, Any] | None = None

    def chunks(self) -> Iterator[bytes]:
        """The file. The pieces of the maps may be used up by it."""
        arrays = {}
        for kind, layers in self.maps.items():
            prefix = "encoder_" if kind == "self" and len(self.maps) > 1 else ""
            arrays.update({f"{prefix}{MAP_NAMES[kind]}.{layer}": maps for layer, maps in enumerate(layers)})
        if self.causal is not None:
            arrays["causal"] = Pieces.of(np.array(self.causal))

        metadata = {"format": "attnscope-capture", "version": str(CAPTURE_VERSION), "axes": "LBHQK"}
        for prefix, side in [("", self.source), ("decoder_", self.target)]:
            if side.labels is not None:
                metadata[f"{prefix}tokens"] = json.dumps(side.labels)
            if side.real is not None:
                arrays[f"{prefix}attention_mask"] = Pieces.of(side.real)
        if self.measured is not None:
            metadata["measured"] = json.dumps(without_gaps(self.measured))
        return write_safetensors(arrays, metadata)


def without_gaps(value: Any) -> Any:
    """Leaves out the fields that are None. JSON has no NaN, so a field that is not finite goes too."""
    if isinstance(value, dict):
        fields = {name: without_gaps(entry) for name, entry in value.items()}
        return {name: entry for name, entry in fields.items() if entry is not None}
    if isinstance(value, list):
        return [without_gaps(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def write_safetensors(arrays: Mapping[str, Pieces], metadata: Mapping[str, str]) -> Iterator[bytes]:
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, array in arrays.items():
        start, end = end, end + 4 * math.prod(array.shape)
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for array in arrays.values():
        yield from (piece.astype("<f4", copy=False).tobytes() for piece in array.pieces)


def read_paths(paths: Sequence[str | os.PathLike[str]], is_limited: bool = True) -> list[File]:
    """A folder gives every file in it that is not hidden. Names start below the folder that holds all the files."""
    found = []
    for path in map(Path, paths):
        if not path.is_dir():
            found.append(path)
            continue
        inside = [inner for inner in sorted(path.rglob("*")) if inner.is_file()]
        found += [inner for inner in inside if not any(part.startswith(".") for part in inner.relative_to(path).parts)]
    if not found:
        return []
    whole_paths = [Path(os.path.abspath(path)) for path in found]
    root = os.path.commonpath([path.parent for path in whole_paths])
    named = [(whole.relative_to(root).as_posix(), path) for whole, path in zip(whole_paths, found)]
    if is_limited:
        check_sizes([(name, path.stat().st_size) for name, path in named])
    return [(name, path.read_bytes()) for name, path in named]


def write_whole(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """If it fails, whatever was there stays whole."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def without_folders(value: Any) -> Any:
    """Measurements in which each line of code names its file from the working folder on, or else by its name alone."""
    if isinstance(value, list):
        return [without_folders(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if "line" in value and os.path.isabs(value.get("file", "")):
        path = Path(value["file"])
        is_near = path.is_relative_to(Path.cwd()) and Path.cwd() != Path(path.anchor)
        return {**value, "file": path.relative_to(Path.cwd()).as_posix() if is_near else path.name}
    return {name: without_folders(entry) for name, entry in value.items()}


def to_array(value: Any) -> Array:
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        # NumPy has no bfloat16.
        value = tensor.float() if "bfloat" in str(tensor.dtype) else tensor
    array = np.asarray(value)
    return array.astype(np.float32) if "bfloat" in array.dtype.name else array


def is_text(value: Any) -> bool:
    """Whether it is a string, or a list of them however deep."""
    if isinstance(value, (list, tuple)):
        return len(value) > 0 and all(is_text(entry) for entry in value)
    return isinstance(value, str)


def named_values(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays and texts within dictionaries and lists, named by the keys that lead to them."""
    is_list_of_arrays = isinstance(value, (list, tuple)) and not is_text(value) and holds_arrays(value)
    if isinstance(value, Mapping) or is_list_of_arrays:
        entries = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, entry in entries:
            yield from named_values(f"{name}.{key}" if name else str(key), entry)
    elif value is None and name.rpartition(".")[2].isdigit():
        raise AttnscopeError(f"Entry {name} is None: that layer returned no attention. Use attnscope.capture.")
    elif value is not None:
        yield name, value


def holds_arrays(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(holds_arrays(entry) for entry in value)
    return value is None or getattr(value, "ndim", 0) > 0


def pack_values(values: Any) -> list[File]:
    """Files that hold arrays from any framework, with their types and the names that lead to them."""
    arrays = {}
    texts = {}
    for name, value in named_values("" if isinstance(values, Mapping) else "attentions", values):
        if is_text(value):
            texts[name] = value
        # A model's output also holds objects such as its key cache.
        elif hasattr(value, "shape") or isinstance(value, (list, tuple, int, float)):
            arrays[name] = to_array(value)
    if not arrays:
        raise AttnscopeError(f"Give a path, or arrays of attention. This {type(values).__name__} holds none.")

    archive = io.BytesIO()
    np.savez(archive, **arrays)
    files = [("arrays.npz", archive.getvalue())]
    if texts:
        files.append(("labels.json", json.dumps(texts).encode()))
    return files
