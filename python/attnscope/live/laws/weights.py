"""Laws of the weights: each is used, in one place, and can be trained."""

from __future__ import annotations

from torch import nn

from ..forms.block import Blocks
from ..frames import Scope, Stack, definition
from ..graph import Node
from ..layers import Layer
from ..recording import Recording


def all_used(recording: Recording, blocks: Blocks) -> None:
    """Within a layer every module must reach the output. Outside, only a norm must: a task head may wait for labels."""
    reached = {id(getattr(*node.owner, None)) for node in recording.live if node.owner is not None}
    ran = {id(scope.module) for scope in recording.run.scopes}
    layers = {recording.blocks[layer]: layer for layer in reversed(recording.layers)}
    seen: set[int] = set()
    for scope in recording.run.scopes:
        if id(scope.module) in seen or not any(id(one) in reached for one in scope.module.parameters()):
            continue
        seen.add(id(scope.module))
        layer = next((layers[outer] for outer in scope.and_outer() if outer in layers), None)
        unused = [
            name
            for name, child in scope.module.named_children()
            if is_unused(child, reached) and should_be_used(child, id(child) in ran, scope, layer, blocks)
        ]
        if unused:
            names = [f"{scope.name}.{name}" for name in unused]
            recording.clues.add("weights-unused", layer, line_of_unused(scope, unused[0], recording), names=names)
        elif layer is not None and (wasted := used_in_vain(scope, reached, recording)):
            name, user = wasted
            recording.clues.add("weights-unused", layer, user, names=[f"{scope.name}.{name}"])


def used_in_vain(scope: Scope, reached: set[int], recording: Recording) -> tuple[str, Node] | None:
    """A parameter of the module itself that multiplies the states to no end, and the product that it goes into."""
    for node in recording.run.nodes[scope.start : scope.end]:
        owner = next((factor.origin.owner for factor in node.parents if factor.origin.owner), None)
        is_own = node.is_product and owner is not None and owner[0] is scope.module
        if owner and is_own and isinstance(weight := getattr(*owner), nn.Parameter) and id(weight) not in reached:
            return owner[1], node
    return None


def none_called_for_another(recording: Recording) -> None:
    """One module runs twice in a call, and another of its class, in the same owner, never does."""
    ran = {id(scope.module) for scope in recording.run.scopes}
    called: set[tuple[Scope | None, int]] = set()
    for scope in recording.run.scopes:
        if scope.parent is not None and (scope.parent, id(scope.module)) in called:
            twins = {name: one for name, one in scope.parent.module.named_modules() if type(one) is type(scope.module)}
            shapes = [parameter.shape for parameter in scope.module.parameters()]
            idle = [
                name
                for name, one in twins.items()
                if id(one) not in ran and [p.shape for p in one.parameters()] == shapes
            ]
            # Experts that no token has chosen are idle too.
            if shapes and idle and not has_experts(scope.parent, recording):
                layer = recording.layer_at(scope.end)
                recording.clues.add(
                    "called-twice", layer, scope.call, name=scope.name, other=f"{scope.parent.name}.{idle[0]}"
                )
                return
        called.add((scope.parent, id(scope.module)))


def has_experts(scope: Scope, recording: Recording) -> bool:
    return any(node.name in ("topk", "nonzero") for node in recording.run.nodes[scope.start : scope.end])


def is_unused(module: nn.Module, reached: set[int]) -> bool:
    parameters = list(module.parameters())
    return bool(parameters) and not any(id(parameter) in reached for parameter in parameters)


def should_be_used(child: nn.Module, has_run: bool, scope: Scope, layer: Layer | None, blocks: Blocks) -> bool:
    is_leaf = not any(True for grandchild in child.children() for _ in grandchild.parameters())
    if layer is None:
        holds_layers = any(scope.start <= one.first.mix.index <= scope.end for one in blocks.recording.layers)
        is_norm = is_leaf and all(parameter.ndim == 1 for parameter in child.parameters())
        has_layer = any(
            one.scope and child in (outer.module for outer in one.scope.and_outer()) for one in blocks.recording.layers
        )
        return (holds_layers and is_norm and not has_run) or has_layer
    # A whole sublayer may wait for another input, as cross-attention does, unless the layer lacks its feed-forward network.
    lacks_network = layer not in blocks.networks and layer.kind == "self"
    return has_run or ((is_leaf or lacks_network) and not has_experts(scope, blocks.recording))


def line_of_unused(scope: Scope, name: str, recording: Recording) -> Stack:
    child = getattr(scope.module, name)
    calls = [one.call for one in recording.run.scopes if one.module is child]
    return calls[0] if calls else scope.call + definition(scope.module, name)


def all_trainable(recording: Recording) -> None:
    stand_in = recording.run.stand_in
    if not isinstance(stand_in.root, nn.Module):
        return
    registered = {id(parameter) for parameter in stand_in.root.parameters()}
    strays = []
    for node in (node for node in recording.run.nodes if node.owner is not None and node in recording.live):
        parameter = getattr(*node.owner, None) if node.owner else None
        if isinstance(parameter, nn.Parameter) and parameter.requires_grad and id(parameter) not in registered:
            strays.append(node)
    if strays:
        names = list(dict.fromkeys(node.scope.name for node in strays if node.scope))
        recording.clues.add("weights-unregistered", None, line_of_list(strays[0]) or strays[0], names=names)


def line_of_list(stray: Node) -> Stack:
    """Where a module around this weight was put into a plain list."""
    for scope in stray.scope.and_outer() if stray.scope else []:
        if scope.parent is None:
            break
        for name, value in vars(scope.parent.module).items():
            if isinstance(value, (list, tuple)) and any(one is scope.module for one in value):
                return definition(scope.parent.module, name)
    return ()


def modules_distinct(recording: Recording) -> None:
    for owner in recording.run.stand_in.modules:
        for name, child in owner.named_children():
            entries = [
                id(one) for one in child._modules.values() if one is not None and any(True for _ in one.parameters())
            ]
            if isinstance(child, (nn.ModuleList, nn.Sequential)) and len(entries) > 1 and len(set(entries)) == 1:
                recording.clues.add("module-repeated", None, definition(owner, name), name=name)
