"""A graph opened for rewriting, in which equal computations are one value."""

import hashlib
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from pydantic import BaseModel

from ..schema import Builder, Conventions, Graph, Value, compose, ops
from ..schema.base import NDArray
from ..schema.op import Op


class Editor(Builder):
    """Holds a copy of `graph`. Build new values from the old ones, `replace` the old, then take `edited()`."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.sizes.solving = False  # the ports are settled
        self._arrays: dict[int, tuple[NDArray, Hashable]] = {}
        self._known: dict[Hashable, tuple[Value, ...]] = {}
        self._siblings: dict[Value, tuple[Value, ...]] = {}
        self._replaced: dict[Value, Value] = {}
        self._results = self.inline(graph, [self.input(port.name, port.dtype, port.shape) for port in graph.inputs])

    def apply(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        inputs = tuple(map(self.current, inputs))
        if (simpler := self._simplified(op, inputs)) is not None:
            return (simpler,)
        key = (self.fingerprint(op), inputs)
        if key not in self._known:
            values = self._known[key] = super().apply(op, *inputs)
            self._siblings.update(dict.fromkeys(values, values))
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
        order: list[Value] = []
        seen: set[Value] = set()
        pending = [(value, False) for value in reversed(self.results)]
        while pending:
            value, is_ready = pending.pop()
            if is_ready:
                order.append(value)
            elif value.node and (first := self.siblings(value)[0]) not in seen:
                seen.add(first)
                pending += [(first, True), *((source, False) for source in reversed(self.sources(first)))]
        return order

    def edited(self) -> Graph:
        nodes = tuple(
            value.node.model_copy(update={"inputs": tuple(source.id for source in self.sources(value))})
            for value in self.live()
            if value.node
        )
        return Graph(inputs=tuple(self._inputs), nodes=nodes, outputs=tuple(value.id for value in self.results))

    def fingerprint(self, item: object) -> Hashable:
        """Equal for schema objects that compute the same."""
        if isinstance(item, np.ndarray):
            if id(item) not in self._arrays:  # holding the array keeps its id from being used again
                digest = hashlib.sha256(np.ascontiguousarray(item).data).digest()
                self._arrays[id(item)] = item, (item.shape, item.dtype.kind, digest)
            return self._arrays[id(item)][1]
        if isinstance(item, Conventions):
            return None
        if isinstance(item, BaseModel):
            return type(item), *map(self.fingerprint, vars(item).values())
        return tuple(map(self.fingerprint, item)) if isinstance(item, tuple) else item

    def _simplified(self, op: Op, inputs: Sequence[Value]) -> Value | None:
        if isinstance(op, ops.Reshape) and isinstance(op_of(inputs[0]), ops.Reshape):
            return self.sources(inputs[0])[0].reshape(*op.shape)
        if isinstance(op, ops.Slice):
            return self._part_of_concat(op, inputs[0])
        if isinstance(op, ops.Select):
            flat = self._flat_select(*inputs)
            return self._select_by_parts(*inputs) if flat is None else flat
        return None

    def _part_of_concat(self, op: ops.Slice, whole: Value) -> Value | None:
        """Undoes the packing of several states into one tensor."""
        join, start, size = op_of(whole), op.start, op.size
        if not (isinstance(join, ops.Concat) and (join.axis, 1) == (op.axis, op.step)):
            return None
        for part in self.sources(whole):
            width = part.shape[op.axis]
            if not (isinstance(start, int) and isinstance(size, int) and isinstance(width, int)):
                return None
            if 0 <= start < start + size <= width:
                return part.narrow(op.axis, start, size)
            start -= width
        return None

    def _flat_select(self, condition: Value, yes: Value, no: Value) -> Value | None:
        """Nested choices between the same two values as one choice, on a condition that is not broadcast first."""
        if isinstance(op_of(condition), ops.Broadcast) and condition.shape in (yes.shape, no.shape):
            return compose.where(self.sources(condition)[0], yes, no)
        for plain, nested in ((yes, no), (no, yes)):
            if isinstance(op_of(nested), ops.Select):
                inner, a, b = self.sources(nested)
                if plain is a:
                    return compose.where((condition if plain is yes else ~condition) | inner, a, b)
                if plain is b:
                    return compose.where((~condition if plain is yes else condition) & inner, a, b)
        return None

    def _select_by_parts(self, condition: Value, yes: Value, no: Value) -> Value | None:
        """A choice of rows between packed states, as a choice for each state."""
        picks_rows = yes.rank == 2 and yes.shape == no.shape and condition.shape in ((), (1,), (yes.shape[0], 1))
        packed = next((each for each in (yes, no) if op_of(each) == ops.Concat(axis=1)), None)
        if not picks_rows or packed is None:
            return None
        edges = list(accumulate((part.shape[1] for part in self.sources(packed)), initial=0))
        parts = [[side.narrow(1, start, end - start) for side in (yes, no)] for start, end in pairwise(edges)]
        return compose.concat([compose.where(condition, *pair) for pair in parts], 1)


def op_of(value: Value) -> Op | None:
    return value.node.op if value.node else None
