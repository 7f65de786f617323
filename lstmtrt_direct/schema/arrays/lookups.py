"""Reading and writing entries by index, and masks made from indices."""

import numpy as np

from ..._errors import Unsupported
from .. import compose, dims, ops
from ..base import NDArray
from ..dims import Dim
from ..value import Operand, Value
from .layout import along


def from_front(indices: Value, length: Dim) -> Value:
    """Indices into an axis of this length, with the negative ones counted from its end."""
    if indices.kind != "int":
        raise Unsupported("a boolean mask selects a number of entries that depends on the data; use where instead")
    if indices.array is not None and indices.array.size:
        needed = max(int(indices.array.max()) + 1, -int(indices.array.min()))
        indices.builder.sizes.require(length, ">=", needed, "an index must lie inside its axis")
        if indices.array.min() >= 0:
            return indices
    if indices.node and isinstance(indices.node.op, ops.Range | ops.TopK):
        return indices
    return compose.where(indices < 0, indices + length, indices)


def gather(table: Value, indices: Value, axis: int = 0, batch_axes: int = 0) -> Value:
    """np.take for indices that are not negative, with the first `batch_axes` axes shared by the table and them."""
    axis = table.axis(axis)
    if not batch_axes:
        return table.take(indices, axis)
    front, back = table.shape[:axis], table.shape[axis + 1 :]
    batch, own = indices.shape[:batch_axes], indices.shape[batch_axes:]
    spread = indices.reshape(*batch, *[1] * (axis - batch_axes), dims.product(own), *[1] * len(back))
    return table.take_along(spread, axis).reshape(*front, *own, *back)


def gather_nd(table: Value, indices: Value, batch_axes: int = 0) -> Value:
    """The last axis of `indices` holds an index for each of the table's first axes after its batch axes."""
    flat, merged = as_rows(table, indices, batch_axes)
    return gather(merged, flat, batch_axes, batch_axes)


def as_rows(table: Value, indices: Value, batch_axes: int = 0) -> tuple[Value, Value]:
    """The indices of `gather_nd` as those of one axis, and the table with the indexed axes merged into it."""
    end = batch_axes + table.builder.sizes.fix(indices.shape[-1], "it counts the indexed axes")
    flat = indices.index(-1, 0)
    for position, size in enumerate(table.shape[batch_axes + 1 : end], 1):
        flat = flat * size + indices.index(-1, position)
    return flat, table.reshape(*table.shape[:batch_axes], dims.product(table.shape[batch_axes:end]), *table.shape[end:])


def looked_up(x: Value, keys: NDArray, values: NDArray, unknown: Operand) -> Value:
    """The value for each entry of x among the keys, by a binary search."""
    order = np.argsort(keys, kind="stable")
    halvings = (len(keys) - 1).bit_length()
    order = np.pad(order, (0, 2**halvings - len(order)), "edge")
    in_order = x.builder.constant(keys[order])
    at = compose.full(x.builder, x.shape, 0)  # the last key that is not above x
    for bit in reversed(range(halvings)):
        further = at + 2**bit
        at = compose.where(x < in_order.take(further), at, further)
    return compose.where(in_order.take(at).equal(x), x.builder.constant(values[order]).take(at), unknown)


def put_along(x: Value, indices: Value, values: Value, axis: int) -> Value:
    """A copy of x after np.put_along_axis. Each entry looks for the last of the indices that names it."""
    count = indices.shape[axis]
    hits = compose.arange(x.builder, x.shape[axis]).unsqueeze(1).equal(indices.move(axis, -1).unsqueeze(-2))
    source = compose.where(hits, compose.arange(x.builder, count), -1).reduce("max", [-1]).move(-1, axis)
    return compose.where(source < 0, x, values.cast(x.kind).take_along(source, axis))


def one_hot(indices: Value, depth: Dim, axis: int = -1, on: Operand = 1.0, off: Operand = 0.0) -> Value:
    """An index outside the depth gives a row that is all `off`."""
    axis = indices.axis(axis, extra=1)
    classes = along(compose.arange(indices.builder, depth), axis, indices.rank + 1)
    return compose.where(indices.unsqueeze(axis).equal(classes), on, off)


def sequence_mask(lengths: Value, size: Dim) -> Value:
    """A new last axis that is true at the positions before each length."""
    return compose.arange(lengths.builder, size) < lengths.unsqueeze(-1)
