"""Sizes, and ops that show the same entries in another shape or order."""

from collections.abc import Sequence
from typing import Any

from ...._errors import Error
from ....schema import Dim, Value, arrays, compose, dims, ops
from ....schema.dims import Shape, Symbolic
from ..context import PACKED_ROWS, SQUEEZE, Context
from ..table import Group, Ints
from ..tensor import Memory, TracedTensor

op = Group("Shapes")


@op("size", "sym_size")
def size(cx: Context, x: TracedTensor, dim: int | None = None) -> Dim | list[Dim]:
    shape = [dims.symbol(PACKED_ROWS), *x.shape[1:]] if x.rows_of else list(x.shape)
    return shape if dim is None else shape[x.memory.last.axis(dim)]


@op("numel", "sym_numel", "nelement")
def numel(cx: Context, x: TracedTensor) -> Dim:
    return dims.product(size(cx, x, axis) for axis in range(len(x.shape)))  # type: ignore[misc]


@op("dim", "ndimension")
def rank(cx: Context, x: TracedTensor) -> int:
    return len(x.shape)


@op("view", "_unsafe_view", sharing="view")
def view(cx: Context, x: Value, size: Shape) -> Value:
    if size.count(-1) == 1:
        _fix_axes_spelt_out(cx, x, dims.product(each for each in size if each != -1))
    return x.reshape(*size)


def _fix_axes_spelt_out(cx: Context, x: Value, stated: Dim) -> None:
    """In x.view(-1, 28, 28) the numbers stand for the last axes, and -1 for the others."""
    for axis in reversed(range(1, x.rank)):
        stated, total, size = cx.sizes.resolve(stated), dims.product(x.shape), x.shape[axis]
        if (total // stated) * stated == total:
            return
        example = cx.sizes.example(size)
        if isinstance(size, Symbolic) and example and (stated // size) * size != stated:
            if (stated // example) * example != stated:
                return
            cx.fix(size, "a view or reshape gives its size as a number")


@op("reshape", sharing="either")
def reshape(cx: Context, x: Value, shape: Shape) -> Value:
    return view(cx, x, shape)


@op("view_as", sharing="view")
def view_as(cx: Context, x: Value, other: Value) -> Value:
    return x.reshape(*other.shape)


op("reshape_as", sharing="either")(view_as)


@op("flatten", "ravel", sharing="either")
def flatten(cx: Context, x: Value, start_dim: int = 0, end_dim: int = -1) -> Value:
    if x.rank == 0:
        return x.reshape(1)
    start, stop = x.axis(start_dim), x.axis(end_dim) + 1
    return x.reshape(*x.shape[:start], dims.product(x.shape[start:stop]), *x.shape[stop:])


@op("unflatten", sharing="view")
def unflatten(cx: Context, x: Value, dim: int, sizes: Shape) -> Value:
    return x.reshape(*x.shape[: x.axis(dim)], *sizes, *x.shape[x.axis(dim) + 1 :])


@op("squeeze", sharing="view")
def squeeze(cx: Context, x: Value, dim: Ints | None = None) -> Value:
    axes = range(x.rank) if dim is None or x.rank == 0 else map(x.axis, dim)
    return x.squeeze(*[axis for axis in axes if cx.decide(x.shape[axis], "==", 1, SQUEEZE)])


@op("unsqueeze", sharing="view")
def unsqueeze(cx: Context, x: Value, dim: int) -> Value:
    return x.unsqueeze(dim)


@op("permute", sharing="view")
def permute(cx: Context, x: Value, dims: Ints) -> Value:
    return cx.transposed(x, *dims)


@op("transpose", "swapaxes", "swapdims", sharing="view")
def transpose(cx: Context, x: Value, dim0: int, dim1: int) -> Value:
    order = list(range(x.rank))
    order[x.axis(dim0)], order[dim1] = x.axis(dim1), x.axis(dim0)
    return cx.transposed(x, *order)


@op("t", "numpy_T", sharing="view")
def reverse_axes(cx: Context, x: Value) -> Value:
    return cx.transposed(x, *reversed(range(x.rank)))


@op("mT", sharing="view")
def transpose_matrices(cx: Context, x: Value) -> Value:
    return x.swap(-2, -1)


@op("movedim", "moveaxis", sharing="view")
def movedim(cx: Context, x: Value, source: Ints, destination: Ints) -> Value:
    moved = dict(zip(map(x.axis, destination), map(x.axis, source), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    return x.transpose(*(moved[axis] if axis in moved else next(others) for axis in range(x.rank)))


@op("expand", "broadcast_to", sharing="view")
def expand(cx: Context, x: Value, size: Shape, *, implicit: bool = False) -> Value:
    if len(size) < x.rank:
        raise Error(f"shape {x.shape} cannot be expanded to {size}")
    return x.broadcast(*(x.shape[axis] if each == -1 else each for axis, each in enumerate(size, -len(size))))


@op("expand_as", sharing="view")
def expand_as(cx: Context, x: Value, other: Value) -> Value:
    return x.broadcast(*other.shape)


@op("broadcast_tensors")
def broadcast_tensors(cx: Context, tensors: Sequence[TracedTensor]) -> tuple[TracedTensor, ...]:
    return _expanded(tensors, [cx.value(each) for each in tensors])


@op("meshgrid")
def meshgrid(cx: Context, first: Any, *others: Any, indexing: str | None = None) -> tuple[TracedTensor, ...]:
    tensors = first if isinstance(first, Sequence) else [first, *others]
    count = len(tensors)
    axes = [1, 0, *range(2, count)] if indexing == "xy" and count > 1 else range(count)
    return _expanded(tensors, [arrays.along(cx.value(x).reshape(-1), axis, count) for x, axis in zip(tensors, axes)])


def _expanded(tensors: Sequence[TracedTensor], values: Sequence[Value]) -> tuple[TracedTensor, ...]:
    shape = values[0].builder.sizes.broadcast(*(value.shape for value in values))
    return tuple(TracedTensor(Memory(value.broadcast(*shape), x.memory), x.dtype) for x, value in zip(tensors, values))


@op("repeat", "tile")
def repeat(cx: Context, x: Value, repeats: Shape = (), *, dims: Shape = ()) -> Value:
    return arrays.tile(x, repeats or dims)


@op("repeat_interleave")
def repeat_interleave(
    cx: Context, x: Value, repeats: Dim, dim: int | None = None, *, output_size: object = None
) -> Value:
    return compose.repeat(x.reshape(-1), 0, repeats) if dim is None else compose.repeat(x, dim, repeats)


@op("pixel_shuffle")
def pixel_shuffle(cx: Context, x: Value, upscale_factor: int) -> Value:
    *front, channels, height, width = x.shape
    n, fewer = upscale_factor, cx.fix(channels) // upscale_factor**2
    blocks = x.reshape(*front, fewer, n, n, height, width)
    return blocks.move(-4, -2).move(-4, -1).reshape(*front, fewer, height * n, width * n)


@op("pixel_unshuffle")
def pixel_unshuffle(cx: Context, x: Value, downscale_factor: int) -> Value:
    *front, channels, height, width = x.shape
    n = downscale_factor
    blocks = x.reshape(*front, channels, height // n, n, width // n, n)
    return blocks.move(-1, -4).move(-2, -4).reshape(*front, channels * n * n, height // n, width // n)


@op("flip")
def flip(cx: Context, x: Value, dims: Ints) -> Value:
    for axis in map(x.axis, dims):
        source = unflipped(x, axis)
        x = x.flip(axis) if source is None else source
    return x


def unflipped(x: Value, axis: int) -> Value | None:
    """What x is the flip of along this axis, if it was made that way."""
    made_by = x.node.op if x.node else None
    if isinstance(made_by, ops.Transpose):
        source = unflipped(x.inputs[0], made_by.order[axis])
        return None if source is None else source.transpose(*made_by.order)
    if isinstance(made_by, ops.Slice) and (made_by.axis, made_by.step) == (axis, -1) and x.shape == x.inputs[0].shape:
        return x.inputs[0]
    return None


@op("contiguous", sharing="either")
def contiguous(cx: Context, x: Value) -> Value:
    return x


@op("requires_grad", sharing="view")
def requires_grad(cx: Context, x: Value, flag: bool = True) -> Value:
    return x


op("clone", "lift_fresh_copy")(contiguous)
op("alias", "detach", "lift_fresh", "positive", "resolve_conj", "resolve_neg", sharing="view")(contiguous)
