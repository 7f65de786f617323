"""Ops that give a tensor with some of its entries replaced."""

from ....schema import Value, arrays, compose, dims
from ..shapes import sizes_in
from .table import Call, translates


@translates("TensorScatterUpdate", "TensorScatterAdd")
def scatter(call: Call, x: Value, indices: Value, updates: Value) -> Value:
    positions, rows = arrays.as_rows(x, indices)
    positions, width = positions.reshape(-1), dims.product(rows.shape[1:])
    rows, updates = rows.reshape(rows.shape[0], width), updates.reshape(positions.shape[0], width)
    if call.node.op == "TensorScatterUpdate":
        return arrays.put_along(rows, positions.unsqueeze(1), updates, 0).reshape(*x.shape)
    added = arrays.one_hot(positions, rows.shape[0], 0) @ updates
    return x + added.cast(x.kind).reshape(*x.shape)


@translates("ScatterNd")
def scatter_into_zeros(call: Call, indices: Value, updates: Value, shape: Value) -> Value:
    zeros = compose.full(call.builder, sizes_in(shape, "the shape"), 0).cast(updates.kind)
    return scatter(call, zeros, indices, updates)


@translates("XlaDynamicUpdateSlice")
def update_slice(call: Call, x: Value, update: Value, starts: Value) -> Value:
    """keras.ops.slice_update. A start is moved as far as it takes for the update to fit."""
    is_inside = call.builder.constant(True)
    for axis, (size, count) in enumerate(zip(x.shape, update.shape, strict=True)):
        if size != count:
            offsets = compose.arange(call.builder, size) - arrays.clip(starts.index(0, axis), 0, size - count)
            is_inside &= arrays.along((offsets > -1) & (offsets < count), axis, x.rank)
            update = update.take(arrays.clip(offsets, 0, count - 1), axis)
    return compose.where(is_inside, update, x)
