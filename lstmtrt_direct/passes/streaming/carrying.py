"""Finds out whether a model's own state hands a value from one call to the next unchanged.

Sources stack, slice and assign to their state in many ways. So the entries are numbered, and sent through those ops.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...schema import Dim, Graph, Node, dims, ops
from ...schema.base import NDArray, size_names, with_sizes
from .places import Types

_LAYOUT = (ops.Reshape, ops.Transpose, ops.Slice, ops.Concat, ops.Broadcast)
_PICKS = {ops.Select: 0, ops.Gather: 1}  # which input says what is picked, as in an assignment to a part of a cache
_UNKNOWN = -1


class Carrying:
    def __init__(self, graph: Graph, types: Types, carried: Collection[tuple[int, int]]) -> None:
        """`carried` pairs each state input that the model already has with its next value."""
        self._graph, self._types, self._carried = graph, types, carried
        self._sizes = {name: size for size, name in enumerate(sorted(size_names(graph.inputs)), 5)}

    def hands_over(self, finals: Sequence[int], initials: Sequence[int]) -> bool:
        """Whether each of `initials` is what its partner in `finals` was in the call before."""
        if not self._carried or not initials:
            return False
        numbered = self._numbered(finals)
        return all(map(np.array_equal, numbered.values(), self._in_next_call(numbered, initials)))

    def keeps_context(self, extended: int, context: int, axis: int, chunk: Dim) -> bool:
        """Whether `context`, which is the start of `extended`, is what followed the chunk in the call before."""
        if not self._carried:
            return False
        numbered = self._numbered([extended])
        steps = self._number(chunk) + np.arange(self._shape(context)[axis])
        return np.array_equal(numbered[extended].take(steps, axis), self._in_next_call(numbered, [context])[0])

    def _numbered(self, values: Sequence[int]) -> dict[int, NDArray]:
        shapes = [self._shape(value) for value in values]
        return {
            value: np.arange(np.prod(shape)).reshape(shape) * len(values) + index
            for index, (value, shape) in enumerate(zip(values, shapes))
        }

    def _in_next_call(self, numbered: Mapping[int, NDArray], wanted: Sequence[int]) -> list[NDArray]:
        state = self._spread(numbered, [new for _, new in self._carried])
        return self._spread({old: array for (old, _), array in zip(self._carried, state)}, wanted)

    def _spread(self, known: Mapping[int, NDArray], wanted: Sequence[int]) -> list[NDArray]:
        arrays = dict(known)

        def array(value: int) -> NDArray:
            return arrays[value] if value in arrays else np.broadcast_to(_UNKNOWN, self._shape(value))

        for node in self._graph.nodes:
            if node.outputs[0] in arrays or arrays.keys().isdisjoint(node.inputs):
                continue
            inputs, chooser = list(map(array, node.inputs)), _PICKS.get(type(node.op))
            if chooser is not None and node.inputs[chooser] in self._indices:
                inputs[chooser] = self._indices[node.inputs[chooser]]
            elif not isinstance(node.op, _LAYOUT):
                continue
            self._evaluate(node, inputs, arrays)
        return list(map(array, wanted))

    @cached_property
    def _indices(self) -> dict[int, NDArray]:
        """The integers and masks that follow from the sizes alone."""
        arrays: dict[int, NDArray] = {}
        for node in self._graph.nodes:
            if self._types[node.outputs[0]].kind != "float" and all(value in arrays for value in node.inputs):
                self._evaluate(node, [arrays[value] for value in node.inputs], arrays)
        return arrays

    def _evaluate(self, node: Node, inputs: Sequence[NDArray], arrays: dict[int, NDArray]) -> None:
        if isinstance(node.op, ops.PlainOp):
            with suppress(ValueError, IndexError):  # the trial sizes do not suit it, so its entries stay unknown
                arrays[node.outputs[0]] = with_sizes(node.op, self._sizes).evaluate(inputs)

    def _shape(self, value: int) -> list[int]:
        return [max(self._number(size), 0) for size in self._types[value].shape]

    def _number(self, size: Dim) -> int:
        return dims.fixed(dims.substitute(size, self._sizes))
