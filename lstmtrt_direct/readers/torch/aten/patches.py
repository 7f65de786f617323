"""Sliding windows as entries of their own: unfold, fold and as_strided."""

from collections.abc import Sequence

from ...._errors import Error, Unsupported
from ....schema import Dim, Value, arrays, compose, dims, ops
from ....schema.dims import Shape
from ..context import Context
from ..table import Group, Ints
from ..tensor import TracedTensor
from .windows import batched, per_axis

op = Group("Patches and strides")


def _window_counts(cx: Context, sizes: Shape, kernel: Shape, dilation: Ints, padding: Ints, stride: Ints) -> list[Dim]:
    counts = []
    for size, width, spacing, pad, step in zip(sizes, kernel, dilation, padding, stride, strict=True):
        spare = size + 2 * pad - (width - 1) * spacing - 1
        cx.sizes.require(spare, ">=", 0, "the window must fit in its input")
        counts.append(spare // step + 1)
    return counts


@op("im2col")
def im2col(cx: Context, x: Value, kernel_size: Shape, dilation: Ints, padding: Ints, stride: Ints) -> Value:
    kernel = per_axis(kernel_size, 2)
    dilation, padding, stride = (per_axis(each, 2) for each in (dilation, padding, stride))
    counts = _window_counts(cx, x.shape[-2:], kernel, dilation, padding, stride)

    def unfolded(x: Value) -> Value:
        batch, channels, *_ = x.shape
        for n in (1, 0):
            offsets = compose.arange(cx.builder, kernel[n]).unsqueeze(1) * dilation[n]
            positions = offsets + compose.arange(cx.builder, counts[n]) * stride[n]
            x = compose.pad(x, 2 + n, padding[n], padding[n]).take(positions, 2 + n)
        return x.swap(3, 4).reshape(batch, channels * dims.product(kernel), dims.product(counts))

    return batched(x, 2, unfolded)


@op("col2im")
def col2im(
    cx: Context, x: Value, output_size: Shape, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Value:
    sizes = per_axis(output_size, 2)
    kernel, dilation, padding, stride = (per_axis(each, 2) for each in (kernel_size, dilation, padding, stride))
    counts = _window_counts(cx, sizes, kernel, dilation, padding, stride)
    cx.sizes.same(x.shape[-1], dims.product(counts), "the number of patches, and that which output_size holds,")

    def folded(x: Value) -> Value:
        channels = x.shape[1] // dims.product(kernel)
        x = x.reshape(x.shape[0], channels, *kernel, *counts).transpose(0, 1, 4, 2, 5, 3)
        for n in (1, 0):  # each sum moves to where the axes that are done gather, behind the channels
            *front, width = x.shape
            spread = compose.pad(x.unsqueeze(-1), -1, 0, dilation[n] - 1).reshape(*front, width * dilation[n])
            x = arrays.overlap_add(spread.narrow(-1, 0, (width - 1) * dilation[n] + 1), stride[n])
            x = compose.pad(x, -1, 0, stride[n] - 1).narrow(-1, padding[n], sizes[n]).move(-1, 2)
        return x

    return batched(x, 1, folded)


def _strides(shape: Sequence[Dim]) -> list[Dim]:
    return [dims.product(shape[axis + 1 :]) for axis in range(len(shape))]


def _require_contiguous(cx: Context, x: TracedTensor) -> None:
    """Strides are not followed. But an op on contiguous tensors gives one, unless it is a transposition or a view."""
    value = cx.value(x)
    waiting, seen = [] if x.memory in cx.contiguous else [(value, True)], set()
    while waiting:
        each, is_view = waiting.pop()
        op = each.node.op if each.node else None
        if isinstance(op, ops.Transpose) or (is_view and isinstance(op, ops.Slice | ops.Broadcast | ops.Constant)):
            raise Unsupported("it is translated for a tensor that is known to be contiguous; call contiguous() first")
        if each not in seen and isinstance(op, ops.Elementwise | ops.Reshape | ops.Slice):
            seen.add(each)
            waiting += [(source, is_view and isinstance(op, ops.Reshape)) for source in each.inputs]


@op("stride")
def stride(cx: Context, x: TracedTensor, dim: int | None = None) -> Dim | tuple[Dim, ...]:
    _require_contiguous(cx, x)
    return tuple(_strides(x.shape)) if dim is None else _strides(x.shape)[dim]


@op("as_strided", sharing="either")
def as_strided(cx: Context, x: TracedTensor, size: Shape, stride: Shape, storage_offset: Dim | None = None) -> Value:
    _require_contiguous(cx, x)
    if len(size) != len(stride):
        raise Error(f"there are {len(size)} sizes, but {len(stride)} strides")
    # Leading axes that stay as they are, such as the batch, are left out of the lookup.
    for kept in reversed(range(min(len(size), len(x.shape)))):
        last = (storage_offset or 0) + sum((n - 1) * step for n, step in zip(size[kept:], stride[kept:]))
        row = dims.product(x.shape[kept:])
        stay = (size[:kept], list(stride[:kept])) == (x.shape[:kept], _strides(x.shape)[:kept])
        if stay and (not kept or (cx.sizes.example(row - last) or 0) > 0):
            break
    cx.sizes.require(row, ">=", last + 1, "as_strided must stay inside its tensor")
    positions = cx.value(storage_offset or 0)
    for n, step in zip(size[kept:], stride[kept:]):
        positions = positions.unsqueeze(-1) + compose.arange(cx.builder, n) * step
    return cx.value(x).reshape(*x.shape[:kept], row).take(positions, kept)
