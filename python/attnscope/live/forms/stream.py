"""The residual stream: what some states are a sum of, and how a sublayer hangs on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, takewhile

from ...evidence import Obstructed
from ..frames import Stack, until_they_part
from ..graph import Linear, Node, downstream, state_parents, upstream
from .norms import Norm, norm_after, norm_before

# Whether a node is made of a sublayer's result.
HasResult = Callable[[Node], bool]


@dataclass
class Branch:
    name: str
    given: Node
    """What its first linear map reads."""
    last: Node
    join: Node | None
    """The step that adds its result to its input."""
    before: Norm | None = None
    inside: Norm | None = None
    """On its result."""
    after: Norm | None = None
    """On the sum."""
    carried: Norm | None = None
    """The norm whose result is both its input and what the residual adds."""

    def find_norms(self, norms: dict[Node, Norm], has_result: HasResult) -> None:
        self.before = norm_before(self.given, norms)
        if self.before and self.join and first_join(self.before.core, has_result) is self.join:
            self.before, self.carried = None, self.before
        if self.join is not None:
            self.inside = norm_before(next(filter(has_result, self.join.parents)), norms)
        if self.before is None:
            self.after = norm_after(self.join or self.last, norms)

    @property
    def norms(self) -> list[Norm]:
        return [norm for norm in (self.before, self.inside, self.after) if norm is not None]

    @property
    def line_of_join(self) -> Stack:
        """Where its result is handed on, which is where its input should be added."""
        following = (node for node in downstream(self.last) if node.stack != self.last.stack)
        onward = next((one for one in following if one.is_product or "norm" in one.name or one.name == "mean"), None)
        return until_they_part(self.last.stack, onward.stack) if onward else self.last.stack

    @property
    def second_join(self) -> Node | None:
        """A later sum that adds the same input again."""
        if self.join is None or self.join.name != "add":
            return None
        added = {parent.origin for parent in self.join.parents}
        later = (node for node in downstream(self.join) if node.name == "add" and node is not self.join)
        # Only as far as the next sums: a skip over many layers is a design.
        return next(
            (node for node in islice(later, 2) if any(one.origin in added for one in state_parents(node))), None
        )


def terms(states: Node) -> list[Node]:
    """The results of linear maps and lookups that these states are a sum of: the latest, and the one before it."""
    size = states.value.numel()
    found = list(islice((node for node in upstream(states) if node.is_source and 4 * node.value.numel() > size), 2))
    if not found:
        raise Obstructed()
    return found


def first_join(term: Node, has_result: HasResult) -> Node | None:
    """The first node that holds both a term, through no linear map, and a sublayer's result."""
    return next((node for node in downstream(term) if has_result(node) and not node.is_product), None)


def join_of_attention(states: Node, norms: dict[Node, Norm], has_result: HasResult, depth: int = 2) -> Node | None:
    """Designs differ in what they add: the input, a linear map of it such as Q, or the input of a bottleneck."""
    term, *others = terms(states)
    if join := first_join(term, has_result):
        return join
    shortcuts = (node for node in downstream(term) if node.is_product and not has_result(node))
    for join in (first_join(node, has_result) for node in shortcuts):
        if join is not None and join.name == "add":
            return join
    require_plain_sum(states, norms)
    earlier = Linear.of(term)
    if earlier is None or others or depth == 0 or earlier.states.is_fixed:
        return None
    return join_of_attention(earlier.states, norms, has_result, depth - 1)


def require_plain_sum(states: Node, norms: dict[Node, Norm]) -> None:
    """Where the data weighs several streams against each other, there is no one input that should be added."""
    nearest = terms(states)[0]
    is_attention = all(parent.sites != nearest.sites for parent in nearest.parents)
    if nearest.is_product and Linear.of(nearest) is None and not is_attention:
        raise Obstructed()
    for node in takewhile(lambda node: node is not nearest, upstream(states)):
        if node.name == "mul" and node not in norms and len(state_parents(node)) > 1:
            raise Obstructed()
