"""Slices and lookups."""

import numpy as np

from ...._errors import Unsupported
from ....schema import Dim, Value, arrays, compose
from ..pending import GatherNd
from ..shapes import known, known_size, number_in, sizes_in
from .table import Call, translates


@translates("StridedSlice")
def strided_slice(call: Call, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    steps = sizes_in(strides, "the strides")

    def flagged(mask: str, position: int) -> bool:
        return bool(call.attr(f"{mask}_mask", 0) >> position & 1)

    def bound(mask: str, bounds: Value, position: int) -> Dim | None:
        return None if flagged(mask, position) else sizes_in(bounds.index(0, position), "a slice's bound")[0]

    def entry(position: int) -> object:
        if flagged("ellipsis", position) or flagged("new_axis", position):
            return ... if flagged("ellipsis", position) else None
        if flagged("shrink_axis", position):
            index = begin.index(0, position)
            return index if (size := known_size(index)) is None else size
        return slice(bound("begin", begin, position), bound("end", end, position), steps[position])

    return arrays.subscript(x, tuple(map(entry, range(len(steps)))))


@translates("Slice")
def slice_(call: Call, x: Value, begin: Value, size: Value) -> Value:
    counts = sizes_in(size, "a slice's size")
    for axis, count in zip(range(x.rank), counts, strict=True):
        first = begin.index(0, axis)
        if (start := known_size(first)) is not None:
            x = x.narrow(axis, start, x.shape[axis] - start if count == -1 else count)
        elif count == -1:
            raise Unsupported("the size of this slice depends on the entries of an input")
        else:
            x = x.take(first + compose.arange(call.builder, count), axis)
    return x


@translates("Gather", "GatherV2", "ResourceGather")
def gather(call: Call, table: Value, indices: Value, axis: Value | None = None) -> Value:
    batch_axes = call.attr("batch_dims", 0)
    batch_axes += indices.rank if batch_axes < 0 else 0
    position = batch_axes if axis is None else table.axis(number_in(axis, "the axis"))
    return arrays.gather(table, indices, position, batch_axes)


@translates("GatherNd")
def gather_nd(call: Call, table: Value, indices: Value) -> Value:
    depth = call.builder.sizes.fix(indices.shape[-1], "it counts the indexed axes")
    result = table.type.shaped(*indices.shape[:-1], *table.shape[depth:])
    return call.builder.apply(GatherNd(types=(result,)), table, indices)[0]


@translates("OneHot")
def one_hot(call: Call, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    (classes,) = sizes_in(depth, "the depth")
    return arrays.one_hot(indices, classes, call.attr("axis", -1), on, off)


@translates("IntegerTableFind")
def table_find(call: Call, x: Value, keys: Value, values: Value, default: Value) -> Value:
    """Our name for a LookupTableFindV2 in a table whose contents are known."""
    if keys.array is None or values.array is None or keys.rank != 1 or keys.shape != values.shape:
        raise Unsupported("the keys and values of a table must be constant vectors of one length")
    return arrays.looked_up(x, keys.array, values.array, default)


@translates("Bucketize")
def bucketize(call: Call, x: Value) -> Value:
    return (x.unsqueeze(-1) >= np.array(call.attr("boundaries", []), "float32")).cast("int").reduce("sum", [-1])


@translates("ListDiff")
def list_diff(call: Call, x: Value, y: Value) -> list[Value]:
    """tf.tensordot finds its free axes this way."""
    kept, dropped = known(x), known(y)
    if kept is None or dropped is None:
        raise Unsupported("the size of a set difference depends on the entries of an input")
    positions = call.builder.constant([at for at, entry in enumerate(kept) if entry not in list(dropped)]).cast("int")
    return [x.take(positions), positions]
