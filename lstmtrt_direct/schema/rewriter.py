"""The rewriter. A rule looks at a value and gives a simpler one that is equal to it, or None.

`Rewriter` rebuilds values in the builder that holds them, as readers need. `Editor` is a builder that holds a copy of a
finished graph, as passes need.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from pydantic import BaseModel

from . import ops
from .base import NDArray
from .builder import Builder
from .cell import Conventions
from .graph import Graph
from .matching import ancestry, behind, op_of, port_of
from .op import Op
from .value import Value

Rule: TypeAlias = Callable[[Value], Value | None]


def apply_rules(value: Value, rules: Iterable[Rule]) -> Value:
    """Each rule is tried once, on what those before it have left."""
    for rule in rules:
        if (simpler := rule(value)) is not None:
            value = simpler
    return value


def tidied(value: Value) -> Value:
    """Two reshapes, or two transposes, in a row become one or none."""
    outer, inner = op_of(value), op_of(value.inputs[0]) if value.inputs else None
    if isinstance(outer, ops.Reshape) and isinstance(inner, ops.Reshape):
        return behind(value, ops.Reshape).reshape(*value.shape)
    if isinstance(outer, ops.Transpose) and isinstance(inner, ops.Transpose):
        return value.inputs[0].inputs[0].transpose(*(inner.order[axis] for axis in outer.order))
    return value


class Rewriter:
    """Wherever `alias` gives a value, that stands for the one it was given, and all that reads it is rebuilt."""

    def __init__(self, alias: Rule = lambda value: None) -> None:
        self._alias = alias
        self._new: dict[Value, Value] = {}
        self._outputs: dict[int, Sequence[Value] | None] = {}  # by the identity of the old node

    def rewritten(self, roots: Sequence[Value]) -> list[Value]:
        aliases: dict[Value, Value] = {}

        def needs(value: Value) -> Sequence[Value]:
            if value in self._new:
                return ()
            if (other := self._alias(value)) is not None:
                aliases[value] = other
            return value.inputs if other is None else [other]

        for value in ancestry(roots, needs):
            if value not in self._new:
                self._new[value] = self._new[aliases[value]] if value in aliases else self._rebuilt(value)
        return [self._new[root] for root in roots]

    def rebuild(self, value: Value, op: Op, inputs: list[Value]) -> Sequence[Value] | None:
        """The outputs that replace those of the value's node, given its rewritten inputs. None keeps the node."""
        is_unchanged = all(new is old for new, old in zip(inputs, value.inputs))
        return None if is_unchanged else value.builder.apply(op, *inputs)

    def _rebuilt(self, value: Value) -> Value:
        if (node := value.node) is None:
            return value
        if id(node) not in self._outputs:
            with value.builder.at(node.origin):
                outputs = self.rebuild(value, node.op, [self._new[each] for each in value.inputs])
                self._outputs[id(node)] = outputs and [tidied(each) for each in outputs]
        outputs = self._outputs[id(node)]
        return outputs[port_of(value)] if outputs else value


def substitute(roots: Sequence[Value], alias: Rule) -> list[Value]:
    return Rewriter(alias).rewritten(roots)


class Editor(Builder):
    """Equal computations are one value here, and every new value goes through the rules.

    Build new values from the old ones, `replace` the old, then take `edited()`. A replacement rebuilds nothing, so read
    a node's inputs with `sources`.
    """

    def __init__(self, graph: Graph, rules: Sequence[Rule] = ()) -> None:
        super().__init__()
        self.sizes.solving = False  # the ports are settled
        self._rules = (tidied, *rules)
        self._known: dict[Hashable, tuple[Value, ...]] = {}
        self._siblings: dict[Value, tuple[Value, ...]] = {}
        self._replaced: dict[Value, Value] = {}
        self._inputs = list(graph.inputs)
        self._ids = itertools.count(max((port.value for port in graph.inputs), default=0) + 1)
        self._results = self.inline(graph, [Value(self, port.value, port.type) for port in graph.inputs])

    def apply(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        inputs = tuple(map(self.current, inputs))
        key = (fingerprint(op), inputs)
        if key not in self._known:
            values = self._known[key] = super().apply(op, *inputs)
            self._siblings.update(dict.fromkeys(values, values))
            self._known[key] = tuple(apply_rules(value, self._rules) for value in values)
        return tuple(map(self.current, self._known[key]))

    def replace(self, old: Value, new: Value) -> None:
        if (old := self.current(old)) is not (new := self.current(new)):
            self._replaced[old] = new

    def current(self, value: Value) -> Value:
        while value in self._replaced:
            value = self._replaced[value]
        return value

    def sources(self, value: Value) -> tuple[Value, ...]:
        """The inputs of the node that makes a value."""
        return tuple(map(self.current, value.inputs))

    def siblings(self, value: Value) -> tuple[Value, ...]:
        """All the outputs of the node that makes a value."""
        return self._siblings[value]

    @property
    def results(self) -> tuple[Value, ...]:
        return tuple(map(self.current, self._results))

    def live(self) -> list[Value]:
        """The first output of every node that the results need, in an order in which they can run."""
        needed = ancestry(self.results, self.sources)
        return list(dict.fromkeys(self.siblings(value)[0] for value in needed if value.node))

    def edited(self) -> Graph:
        if not self._replaced:  # the nodes can then keep their order
            return self.graph(self.results)
        nodes = tuple(
            value.node.model_copy(update={"inputs": tuple(source.id for source in self.sources(value))})
            for value in self.live()
            if value.node
        )
        return Graph(inputs=tuple(self._inputs), nodes=nodes, outputs=tuple(value.id for value in self.results))


def fingerprint(item: object) -> Hashable:
    """Equal for schema objects that compute the same."""
    if isinstance(item, np.ndarray):
        return _Weights(item)
    if isinstance(item, Conventions):
        return None
    if isinstance(item, BaseModel):
        return type(item), *map(fingerprint, vars(item).values())
    return tuple(map(fingerprint, item)) if isinstance(item, tuple) else item


@dataclass(frozen=True, eq=False)
class _Weights:
    """Hashed by a few entries, so that large arrays are read whole only when they may be equal."""

    array: NDArray

    def __hash__(self) -> int:
        return hash((self.array.shape, self.array.dtype, self.array.flat[:: self.array.size // 16 + 1].tobytes()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Weights) or self.array.dtype != other.array.dtype:
            return False
        return self.array is other.array or np.array_equal(self.array, other.array)
