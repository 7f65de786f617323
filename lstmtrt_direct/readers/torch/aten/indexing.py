"""Reading and writing entries by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._errors import Error, Unsupported
from ....schema import Dim, Value, arrays, compose, dims, ops
from ....schema.dims import Shape, Symbolic
from ..conditional_padding import widths_on_both_sides
from ..context import BRANCH_ON_SIZE, Context
from ..loops.attempts import in_loop
from ..ratio import seems_never_negative
from ..table import Group
from ..tensor import SPLICES, TracedTensor
from .arithmetic import scaled
from .layout import movedim
from .reductions import norm

op = Group("Indexing")


def take(cx: Context, x: Value, indices: Value, axis: int) -> Value:
    """np.take. A permutation and its inverse cancel, so the sorting around a packed sequence costs nothing."""
    if indices in cx.inverses and cx.sizes.example(x.shape[axis] - indices.shape[0]) == 0:
        cx.sizes.same(x.shape[axis], indices.shape[0], "the sizes of an axis and of its permutation")
    source, order = cx.unsorted(x, x.axis(axis))
    return source if order is not None and cx.inverses[order] is indices else x.take(indices, axis)


def _from_front(cx: Context, indices: Value, length: Dim) -> Value:
    return indices if indices in cx.inverses else arrays.from_front(indices, length)


@op("select", sharing="view")
def select(cx: Context, x: Value, dim: int, index: Any) -> Value:
    position = cx.known_dim(cx.value(index)) if isinstance(index, TracedTensor) else index
    if position == 0 and x in cx.batch_sizes:
        return cx.value(cx.batch_sizes[x])
    if position is None or (cx.depends_on_data(position) and dims.bounds(position)[0] < 0):
        return x.take(_from_front(cx, cx.value(index).reshape(), x.shape[dim]), dim)
    entry = x.index(dim, _settled(cx, position))
    if (written := SPLICES.get(x)) and written.cut == ops.Slice(axis=x.axis(dim), start=position, size=1):
        entry = written.part.squeeze(dim)
    cx.visit(x.shape[dim], position)
    return entry


def _settled(cx: Context, position: Dim) -> Dim:
    """Refuses a position whose sign depends on the data."""
    cx.decide(position, ">=", 0, "an index counts from one end")
    return position


@op("slice", sharing="view")
def slice_(
    cx: Context, x: Value, dim: int = 0, start: Dim | None = None, end: Dim | None = None, step: int = 1
) -> Value:
    length = x.shape[x.axis(dim)]
    if end is not None and (test := cx.pads_if.pop("slice", None)) is not None:
        end = _end_on_both_sides(cx, test, length, end)
    start, end = (None if each is None else _settled(cx, each) for each in (start, end))
    cx.note_cut(length, end)
    if start is not None and end == start + 1:
        cx.visit(length, start)
    if _empty_in_the_example(cx, length, start, end):
        start, end, _ = (
            None if each is None else cx.fix(each, "a slice of it is empty") for each in (start, end, length)
        )
    # In a loop, x[t : t + k] must have the same shape at every step.
    if in_loop() and start is not None and end is not None and step == 1:
        width, counts_from_front = end - start, (cx.sizes.example(start) or 0) >= 0
        if isinstance(width, int) and width > 0 and counts_from_front and _within(cx, end, length):
            return x.narrow(dim, start, width)
    # table[:time] is exactly as long as time, which keeps later sizes simple, as long as the table lasts.
    prefix = start in (None, 0) and step == 1 and isinstance(length, int)
    if prefix and isinstance(end, Symbolic) and dims.bounds(end)[0] >= 0 and _within(cx, end, length):
        return x.narrow(dim, 0, end)
    # The min() of a slice that crops, as after each layer of a U-Net, would double every later size expression.
    if isinstance(end, Symbolic) and step == 1 and not cx.depends_on_data(length - end) and not in_loop():
        first = start or 0
        if all(seems_never_negative(cx, each) for each in (first, end - first - 1, length - end)):
            return x.narrow(dim, first, end - first)
    return x.slice(dim, start, end, step)


def _end_on_both_sides(cx: Context, test: Dim, length: Dim, end: Dim) -> Dim:
    """That of a slice which is taken only if `test` is at least 1."""
    is_from_back = end == -test or dims.bounds(end)[1] < 0
    if not is_from_back and dims.bounds(end)[0] < 0:
        return end if cx.decide(test, ">=", 1, BRANCH_ON_SIZE) else length
    return length - widths_on_both_sides(cx, test, (-end if is_from_back else length - end,))[0]


def _empty_in_the_example(cx: Context, length: Dim, start: Dim | None, end: Dim | None) -> bool:
    size, first, last = (None if each is None else cx.sizes.example(each) for each in (length, start, end))
    return size is not None and end != 0 and not range(size)[first:last]


def _within(cx: Context, end: Dim, length: Dim) -> bool:
    if cx.depends_on_data(end) or (cx.sizes.example(length - end) or 0) < 0:
        return False
    return cx.decide(length, ">=", end, "a slice must end inside its axis")


@op("narrow", sharing="view")
def narrow(cx: Context, x: Value, dim: int, start: Dim, length: Dim) -> Value:
    cx.note_cut(x.shape[x.axis(dim)], length)
    from_front = cx.decide(start, ">=", 0, "an index counts from one end")
    return x.narrow(dim, start if from_front else start + x.shape[dim], length)


@op("unfold", sharing="view")
def unfold(cx: Context, x: Value, dimension: int, size: int, step: int) -> Value:
    return arrays.frame(x, size, step, dimension).move(x.axis(dimension) + 1, -1)


@op("index_select")
def index_select(cx: Context, x: Value, dim: int, index: Value) -> Value:
    return take(cx, x, index.reshape(-1), dim)


@op("diagonal", sharing="view")
def take_diagonal(cx: Context, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    axes = x.axis(dim1), x.axis(dim2)
    return arrays.diagonal(x.transpose(*(axis for axis in range(x.rank) if axis not in axes), *axes), offset)


@op("diag_embed")
def diag_embed(cx: Context, x: Value, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    size, rows = x.shape[-1] + abs(offset), compose.pad(x, -1, max(-offset, 0), max(offset, 0)).unsqueeze(-1)
    matrices = compose.where(arrays.diagonals(cx.builder, size, size).equal(offset), rows, cx.value(0).cast(x.kind))
    return movedim(cx, matrices, (-2, -1), (dim1, dim2))


@op("diag")
def diag(cx: Context, x: Value, diagonal: int = 0) -> Value:
    return (diag_embed if x.rank == 1 else take_diagonal)(cx, x, diagonal)


@op("embedding")
def embedding(cx: Context, weight: Value, indices: Value, *training_options: object) -> Value:
    if indices.kind != "int":
        raise Error(f"token ids must be integers, but these are {indices.kind}; give an integer example input")
    return weight.take(indices)


@op("embedding_renorm")
def embedding_renorm(cx: Context, weight: Value, indices: Value, max_norm: float, norm_type: float) -> Value:
    """Every row at once, rather than as it is looked up. The margin keeps a second pass from changing any."""
    size = norm(cx, weight, norm_type, (1,), keepdim=True)
    return compose.where(size > max_norm * (1 + 1e-6), weight * (max_norm / (size + 1e-7)), weight)


@op("one_hot")
def one_hot(cx: Context, x: Value, num_classes: Dim = -1) -> Value:
    if num_classes == -1:
        raise Unsupported("without num_classes its width depends on the data")
    return arrays.one_hot(x, num_classes, on=1, off=0)


@op("gather")
def gather(cx: Context, x: Value, dim: int, index: Value, *, sparse_grad: bool = False) -> Value:
    for axis, size in enumerate(index.shape):
        if axis != x.axis(dim) and (cx.sizes.example(size - x.shape[axis]) != 0 or cx.depends_on_data(size)):
            x = x.narrow(axis, 0, size)  # PyTorch lets the indices be smaller than the data
    return x.apply(ops.GatherAlong(axis=x.axis(dim)), index)


@op("take_along_dim")
def take_along_dim(cx: Context, x: Value, indices: Value, dim: int) -> Value:
    return x.take_along(_from_front(cx, indices, x.shape[dim]), dim)


def _selection(cx: Context, x: Value, indices: Sequence[TracedTensor | None]) -> arrays.Selection:
    given = {axis: cx.value(each) for axis, each in enumerate(indices) if each is not None}
    return arrays.Selection(x, {axis: _from_front(cx, each, x.shape[x.axis(axis)]) for axis, each in given.items()})


@op("index")
def index(cx: Context, x: Value, indices: Sequence[TracedTensor | None]) -> Value:
    selection = _selection(cx, x, indices)
    return take(cx, selection.table, selection.flat, selection.axis)


@op("index_put", "_index_put_impl")
def index_put(
    cx: Context,
    x: Value,
    indices: Sequence[TracedTensor | None],
    values: Value,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Value:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if accumulate:
        raise Unsupported("accumulate=True has no translation")
    if len(given) == 1 and given[0][1].dtype in ("bool", "uint8"):
        axis, mask = given[0][0], cx.value(given[0][1])
        later = x.rank - axis - mask.rank
        if any(size != 1 for size in values.shape[: max(values.rank - later, 0)]):
            raise Unsupported("the number of values written through a mask depends on the data; use where instead")
        values = values.reshape(*values.shape[max(values.rank - later, 0) :])
        return compose.where(mask.reshape(*mask.shape, *[1] * later), values.cast(x.kind), x)
    selection = _selection(cx, x, indices)
    return selection.written(fitted(values, selection.shape))


def fitted(values: Value, shape: Shape) -> Value:
    """Broadcast as an assignment does, which also drops leading axes of size 1."""
    return values.squeeze(*range(values.rank - len(shape))).broadcast(*shape)


@op("scatter")
def scatter(
    cx: Context, x: Value, dim: int, index: Value, src: Value | None = None, *, value: Value | None = None
) -> Value:
    values, axis = value if src is None else src, x.axis(dim)
    assert values is not None
    counting = values.node is not None and isinstance(values.node.op, ops.Range)
    if index in cx.inverses and x.shape == index.shape == values.shape and (counting or _counts(values)):
        return cx.inverses[index]
    for other, size in enumerate(index.shape):
        if other != axis:
            if cx.depends_on_data(size - x.shape[other]):
                raise Unsupported("its indices may be shorter than its data, depending on the lengths")
            cx.sizes.same(x.shape[other], size, "the other axes of scatter's data and indices")
        if values.rank:
            values = values.narrow(other, 0, size)
    return arrays.put_along(x, index, values.broadcast(*index.shape), axis)


def _counts(values: Value) -> bool:
    return values.array is not None and np.array_equal(values.array, np.arange(values.array.size))


@op("scatter_add")
def scatter_add(cx: Context, x: Value, dim: int, index: Value, src: Value) -> Value:
    """As a GEMM with one-hot rows, since an index may come up several times."""
    axis = x.axis(dim)
    for other, size in enumerate(index.shape):
        if other != axis:
            cx.sizes.same(x.shape[other], size, "the other axes of scatter_add's data and indices")
        src = src.narrow(other, 0, size)
    hits = arrays.one_hot(index.move(axis, -1), x.shape[axis])
    return x + (src.move(axis, -1).unsqueeze(-2) @ hits).squeeze(-2).move(-1, axis).cast(x.kind)


@op("index_add")
def index_add(cx: Context, x: Value, dim: int, index: Value, source: Value, *, alpha: Value | None = None) -> Value:
    sums = source.move(dim, -1) @ arrays.one_hot(index.reshape(-1), x.shape[x.axis(dim)])
    return x + scaled(sums.move(-1, dim).cast(x.kind), alpha)


@op("index_copy")
def index_copy(cx: Context, x: Value, dim: int, index: Value, source: Value) -> Value:
    selection = arrays.Selection(x, {x.axis(dim): arrays.from_front(index.reshape(-1), x.shape[dim])})
    return selection.written(fitted(source, selection.shape))


@op("index_fill")
def index_fill(cx: Context, x: Value, dim: int, index: Value, value: Value) -> Value:
    return index_copy(cx, x, dim, index, value.cast(x.kind))
