"""Records every operation of a run as PyTorch's kernels get it. Nothing of the user's is written to, or drawn from."""

from __future__ import annotations

import functools
import itertools
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from .frames import Locator
from .graph import Node
from .memory import Memory, Region, overlay
from .operations import Operation, in_steps, tensors_in, written_tensors

SOFTMAXES = {"_softmax", "_safe_softmax", "_log_softmax", "exp"}

OnNode = Callable[["Tape", Node], None]


class Tape(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, locator: Locator, on_leaf: Callable[[Tensor, Node], None], on_node: OnNode | None) -> None:
        """Without `on_node`, it only guards what is the user's, and records nothing."""
        super().__init__()
        self.locator = locator
        self.on_leaf = on_leaf
        self.on_node = on_node
        self.nodes: list[Node] = []
        self._nodes = WeakIdKeyDictionary()
        self._memories = WeakIdKeyDictionary()
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = list(tensors_in([args, kwargs]))
        if not hasattr(function, "_schema") or not all(map(is_dense, tensors)):
            return function(*args, **kwargs)
        if not tensors and args and isinstance(function._schema.arguments[0].type, torch.TensorType):
            # TorchScript holds a size as a tensor, which comes here as a number.
            return function(*(torch.tensor(one) if isinstance(one, (int, float)) else one for one in args), **kwargs)
        if function is torch.ops.aten.empty.memory_format and (kind := causal_bias_under_way()):
            return function(*args, **kwargs).as_subclass(kind)
        if (steps := in_steps(function)) is not None:
            with self:
                return steps(*args, **kwargs)

        parents = [self.node_of(tensor) for tensor in tensors] if self.on_node else []
        written = written_tensors(function, args, kwargs)
        for tensor in written:
            self._memory(tensor).prepare_write(tensor)
        is_reshaped_in_place = torch.Tag.inplace_view in function.tags
        current = tensors if is_reshaped_in_place else [self.current(tensor) for tensor in tensors]
        operation = Operation(function, args, kwargs, [any(one is other for other in written) for one in tensors])
        returned = operation.run(current, self._generator(operation, tensors) if operation.is_random else None)
        if written and isinstance(returned, Tensor):
            returned = written[0]

        results = list(tensors_in(returned))
        for parent in parents if not results else []:
            parent.escapes = True
        for position, result in enumerate(results):
            if is_dense(result):
                self._add_result(operation, position, result, parents)
        return returned

    def _add_result(self, operation: Operation, position: int, result: Tensor, parents: list[Node]) -> None:
        reads_only_shape = operation.name.endswith("_like") or operation.name.startswith("new_")
        memory = self._memory(result, is_ours=not operation.function.is_view and not any(operation.writes))
        if self.on_node is None:
            return
        node = self._add(operation.name, result, [] if reads_only_shape else parents)
        node.settings = operation.args
        node.is_view = operation.function.is_view
        node.is_random |= operation.is_random
        node.is_written = operation.function._schema.is_mutable
        node.redo = None if operation.is_random else functools.partial(operation.redo, position)
        if any(operation.writes) and operation.function._schema.is_mutable:
            memory.writes.append((node, Region.of(result)))
        if operation.name in SOFTMAXES:
            node.frames_without_mask = self.locator.frames_without_mask()
        self.on_node(self, node)

    def _add(self, name: str, tensor: Tensor, parents: list[Node]) -> Node:
        node = Node(len(self.nodes), name, self.current(tensor).detach(), tensor.device, parents)
        node.stack, node.scope = self.locator.locate(node.index)
        node.is_learned = isinstance(tensor, nn.Parameter)
        inherit(node)
        self.nodes.append(node)
        self._nodes[tensor] = node
        self._memory(tensor).holders.append(node)
        return node

    def node_of(self, tensor: Tensor) -> Node:
        node: Node | None = self._nodes.get(tensor)
        if node is None:
            node = self._add("given", tensor, [])
            self.on_leaf(tensor, node)
            writes = self._memory(tensor).writes
        else:
            writes = [(other, region) for other, region in self._memory(tensor).writes if other.index > node.index]
        writes = [(other, region) for other, region in writes if region.overlaps(Region.of(tensor))]
        if writes:
            # Something has been written to its memory through another tensor.
            node = self._add("overlay", tensor, [node, *(other for other, _ in writes)])
            node.redo = functools.partial(overlay, [Region.of(tensor), *(region for _, region in writes)])
        elif node.value.is_meta:
            node.value = self.current(tensor).detach()
        return node

    def current(self, tensor: Tensor) -> Tensor:
        """The tensor as the run has left it."""
        return self._memory(tensor).current(tensor)

    def _memory(self, tensor: Tensor, is_ours: bool = False) -> Memory:
        memory: Memory = self._memories.setdefault(tensor.untyped_storage(), Memory(is_ours))
        if memory.shadow is not None:
            self._memories[memory.shadow] = memory
        return memory

    def _generator(self, operation: Operation, tensors: list[Tensor]) -> torch.Generator:
        """A private one, which starts where the user's own stands, so that theirs is neither moved nor seeded."""
        device = torch.device(operation.kwargs.get("device") or (tensors[0].device if tensors else "cpu"))
        given = operation.kwargs.get("generator")
        key = given or device
        if key not in self._generators:
            default = torch if device.type == "cpu" else torch.get_device_module(device)
            self._generators[key] = torch.Generator(device)
            self._generators[key].set_state(given.get_state() if given else default.get_rng_state())
        return self._generators[key]


def inherit(node: Node) -> None:
    for parent in node.parents:
        parent.users.append(node)
        node.inputs |= parent.inputs
        node.is_learned |= parent.is_learned
        node.is_fixed &= parent.is_fixed
        node.is_random |= parent.is_random and parent.is_fixed
        if node.is_float:
            node.sites |= parent.sites
            node.is_state |= parent.is_state
    if node.is_learned and (node.is_product or node.is_lookup):
        # Ids become states here. A table that is read by position alone stays a table.
        node.is_state |= node.inputs != 0
        node.is_fixed &= not node.is_state and not node.is_product


def causal_bias_under_way() -> type | None:
    """PyTorch makes this kind of mask from an empty tensor, and under a tape it takes only one of the right class."""
    for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), 6):
        if frame.f_code.co_name in ("causal_lower_right", "causal_upper_left"):
            return frame.f_globals.get("CausalBias")
    return None


def is_dense(tensor: Tensor) -> bool:
    is_plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    return is_plain and tensor.layout == torch.strided and not tensor.is_nested
