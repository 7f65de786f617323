"""Slices and lookups."""

from ...._errors import Unsupported
from ....schema import Dim, Value, compose
from ..pending import GatherNd, along
from ..shapes import known, known_size, number_in, sizes_in
from .table import Call, translates


@translates("StridedSlice")
def strided_slice(call: Call, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    steps = sizes_in(strides, "the strides")

    def flagged(mask: str, position: int) -> bool:
        return bool(call.attr(f"{mask}_mask", 0) >> position & 1)

    def bound(mask: str, bounds: Value, position: int) -> Dim | None:
        return None if flagged(mask, position) else sizes_in(bounds.index(0, position), "a slice's bound")[0]

    axis = 0
    for position, step in enumerate(steps):
        if flagged("ellipsis", position):
            axis = x.rank - sum(not flagged("new_axis", later) for later in range(position + 1, len(steps)))
        elif flagged("new_axis", position):
            x, axis = x.unsqueeze(axis), axis + 1
        elif flagged("shrink_axis", position):
            x = _entry(x, axis, begin.index(0, position))
        else:
            first, stop = bound("begin", begin, position), bound("end", end, position)
            x, axis = x.slice(axis, first, stop, call.builder.sizes.fix(step, "it is a stride")), axis + 1
    return x


def _entry(x: Value, axis: int, index: Value) -> Value:
    if (size := known_size(index)) is not None:
        return x.index(axis, size)
    return x.take(compose.where(index < 0, index + x.shape[x.axis(axis)], index), axis)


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
    if not batch_axes:
        return table.take(indices, position)
    if position != batch_axes:
        raise Unsupported("a batched gather must look along the axis that follows its batch axes")
    rest = table.shape[position + 1 :]
    spread = indices.reshape(*indices.shape[:position], -1, *[1] * len(rest))
    return table.take_along(spread, position).reshape(*indices.shape, *rest)


@translates("GatherNd")
def gather_nd(call: Call, table: Value, indices: Value) -> Value:
    depth = call.builder.sizes.fix(indices.shape[-1], "it counts the indexed axes")
    result = table.type.shaped(*indices.shape[:-1], *table.shape[depth:])
    return call.builder.apply(GatherNd(types=(result,)), table, indices)[0]


@translates("OneHot")
def one_hot(call: Call, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    axis = indices.axis(call.attr("axis", -1), extra=1)
    classes = compose.arange(call.builder, *sizes_in(depth, "the depth"))
    return compose.where(indices.unsqueeze(axis).equal(along(classes, axis, indices.rank + 1)), on, off)


@translates("ListDiff")
def list_diff(call: Call, x: Value, y: Value) -> list[Value]:
    """tf.tensordot finds its free axes this way."""
    kept, dropped = known(x), known(y)
    if kept is None or dropped is None:
        raise Unsupported("the size of a set difference depends on the entries of an input")
    positions = call.builder.constant([at for at, entry in enumerate(kept) if entry not in list(dropped)]).cast("int")
    return [x.take(positions), positions]
