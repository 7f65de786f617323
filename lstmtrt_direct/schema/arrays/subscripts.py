"""x[key], with NumPy's basic and advanced indexing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported
from .. import dims
from ..dims import Dim, Symbolic
from ..value import Value
from .lookups import from_front, put_along


def subscript(x: Value, key: Any) -> Value:
    """The key holds sizes, slices of sizes, None, an ellipsis, and tensors, arrays or lists of integers."""
    entries = [_entry(x, each) for each in (key if isinstance(key, tuple) else (key,))]
    unnamed = x.rank - sum(each is not None and each is not ... for each in entries)
    if unnamed < 0 or sum(each is ... for each in entries) > 1:
        raise Error(f"the subscript {key!r} has too many entries for a tensor of shape {x.shape}")
    is_advanced = any(isinstance(each, Value) and each.rank for each in entries)
    axis, indices = 0, {}
    for each in entries:
        if each is ...:
            axis += unnamed
        elif each is None:
            x, axis = x.unsqueeze(axis), axis + 1
        elif isinstance(each, slice):
            start, stop, step = (None if part is None else _size(part) for part in (each.start, each.stop, each.step))
            stride = 1 if step is None else x.builder.sizes.fix(step, "it is a stride")
            x, axis = x.slice(axis, start, stop, stride), axis + 1
        elif is_advanced:  # beside an array, a single index counts as one too
            indices[axis], axis = from_front(x.builder.operand(each), x.shape[axis]), axis + 1
        else:
            x = x.take(from_front(each, x.shape[axis]), axis) if isinstance(each, Value) else x.index(axis, each)
    return Selection(x, indices).read() if indices else x


class Selection:
    """The entries of x that index tensors pick. They are given by axis, broadcast together, and are not negative."""

    def __init__(self, x: Value, indices: Mapping[int, Value]) -> None:
        first, *others = axes = sorted(indices)
        self.flat = indices[first]  # into the indexed axes, as if they were one
        for axis in others:
            self.flat = self.flat * x.shape[axis] + indices[axis]
        self.axis = first if axes[-1] - first == len(others) else 0  # where the new axes go
        rest = [axis for axis in range(x.rank) if axis not in axes]
        self._order = [*rest[: self.axis], *axes, *rest[self.axis :]]
        moved = x.transpose(*self._order)
        self._moved_shape = moved.shape
        self._front, self._back = moved.shape[: self.axis], moved.shape[self.axis + len(axes) :]
        self.table = moved.reshape(*self._front, dims.product(x.shape[axis] for axis in axes), *self._back)

    @property
    def shape(self) -> dims.Shape:
        return (*self._front, *self.flat.shape, *self._back)

    def read(self) -> Value:
        return self.table.take(self.flat, self.axis)

    def written(self, values: Value) -> Value:
        """A copy of x in which these entries have the values, which are of the selection's shape."""
        count = dims.product(self.flat.shape)
        positions = self.flat.reshape(*[1] * len(self._front), count, *[1] * len(self._back))
        table = put_along(self.table, positions, values.reshape(*self._front, count, *self._back), self.axis)
        return table.reshape(*self._moved_shape).transpose(*map(self._order.index, range(len(self._order))))


def _entry(x: Value, entry: Any) -> Any:
    if entry is None or entry is ... or isinstance(entry, slice | Value):
        return entry
    return x.builder.constant(entry) if isinstance(entry, list | np.ndarray) else _size(entry)


def _size(item: Any) -> Dim:
    if isinstance(item, bool) or not isinstance(item, int | np.integer | Symbolic):
        raise Unsupported(f"an index or a slice's bound is {item!r}, where an integer or a size is needed")
    return item if isinstance(item, Symbolic) else int(item)
