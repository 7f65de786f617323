"""Several runs of a model in one graph: what they compute alike is one node, and where they differ is a choice."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...schema import Builder, Value, compose, ops
from ...schema.base import Frozen, map_dims
from ...schema.dims import Shape
from ...schema.op import Op

_KEEP_ZEROS = ops.Broadcast | ops.Reshape | ops.Transpose | ops.Gather | ops.Slice | ops.Cast


class SharingBuilder(Builder):
    """Gives the Values that it gave before when the same op meets the same inputs again."""

    def __init__(self) -> None:
        super().__init__()
        self.made: dict[tuple[Any, ...], tuple[tuple[Op, tuple[Value, ...]], ...]] = {}

    def _add(self, op: Op, inputs: Sequence[Value]) -> tuple[Value, ...]:
        key = (type(op), *inputs, *map(_fingerprint, vars(op).values()))
        for known, results in self.made.get(key, ()):
            if self.alike(known, op):
                return results
        results = super()._add(op, inputs)
        self.made[key] = (*self.made.get(key, ()), (op, results))
        return results

    def alike(self, a: Op, b: Op) -> bool:
        return equal(*map_dims((a, b), self.sizes.resolve))

    def drop_input(self, value: Value) -> None:
        self._inputs = [port for port in self._inputs if port.value != value.id]


def _fingerprint(field: Any) -> Any:
    """Narrows the search. Sizes stay out of it, since an open one may later turn out to be a number."""
    return (field.shape, field.flat[:8].tobytes()) if isinstance(field, np.ndarray) else None


def equal(a: Any, b: Any) -> bool:
    """Of ops, and of their fields."""
    if a is b:
        return True
    if isinstance(a, Frozen):
        return type(a) is type(b) and all(map(equal, vars(a).values(), vars(b).values()))
    if isinstance(a, tuple):
        return isinstance(b, tuple) and len(a) == len(b) and all(map(equal, a, b))
    if isinstance(a, np.ndarray):
        return isinstance(b, np.ndarray) and a.dtype == b.dtype and np.array_equal(a, b)
    return bool(a == b)


def is_zero(value: Value) -> bool:
    while value.node and isinstance(value.node.op, _KEEP_ZEROS):
        value = value.inputs[0]
    return value.array is not None and not value.array.any()


def made_alike(a: Value, b: Value) -> bool:
    """Whether both are the same result of the same op, on inputs of the same types."""
    assert isinstance(a.builder, SharingBuilder)
    if not (a.node and b.node) or a.node.outputs.index(a.id) != b.node.outputs.index(b.id):
        return False
    return [x.type for x in a.inputs] == [x.type for x in b.inputs] and a.builder.alike(a.node.op, b.node.op)


class Choice:
    """Chooses between the results of two runs as early as it can, so that what follows is computed once."""

    def __init__(self, condition: Callable[[Shape], Value]) -> None:
        self._condition = condition  # one that broadcasts to the shape
        self._chosen: dict[tuple[Value, Value], Value] = {}

    def __call__(self, if_true: Value, if_false: Value) -> Value:
        waiting = [(if_true, if_false)]
        while waiting:
            a, b = pair = waiting[-1]
            if a is b or pair in self._chosen:
                self._chosen.setdefault(waiting.pop(), a)
            elif not made_alike(a, b) or any(map(_are_other_weights, a.inputs, b.inputs)):
                self._chosen[pair] = compose.where(self._condition(a.shape), a, b)
            elif missing := [each for each in zip(a.inputs, b.inputs) if each not in self._chosen]:
                waiting += missing
            else:
                assert a.node
                with a.builder.at(a.node.origin):
                    results = a.builder.apply(a.node.op, *(self._chosen[each] for each in zip(a.inputs, b.inputs)))
                self._chosen[pair] = results[a.node.outputs.index(a.id)]
        return self._chosen[if_true, if_false]


def _are_other_weights(a: Value, b: Value) -> bool:
    return a is not b and a.array is not None and b.array is not None and not equal(a.array, b.array)
