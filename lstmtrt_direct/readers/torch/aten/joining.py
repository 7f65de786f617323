"""Joining, splitting and padding."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

from ....schema import Dim, Value, arrays, compose, dims
from ....schema.dims import Shape
from ....schema.matching import uniform
from ..conditional_padding import widths_on_both_sides
from ..context import BRANCH_ON_SIZE, ONE_BY_ONE, Context
from ..table import Group, Ints, Values

op = Group("Joining, splitting and padding")

_PAD_MODES: dict[str, Any] = {"replicate": "edge", "circular": "wrap"}


@op("cat", "concat", "concatenate")
def cat(cx: Context, tensors: Values, dim: int = 0) -> Value:
    if (test := cx.pads_if.pop("cat", None)) is not None:
        x, last = tensors[0], tensors[-1]
        if len(tensors) == 2 and uniform(last) == 0 and last.kind == x.kind:
            return compose.pad(x, dim, 0, widths_on_both_sides(cx, test, (last.shape[dim],))[0])
        tensors = tensors if cx.decide(test, ">=", 1, BRANCH_ON_SIZE) else (x,)
    return compose.concat([each for each in tensors if each.shape != (0,)] or tensors, dim)


@op("stack")
def stack(cx: Context, tensors: Values, dim: int = 0) -> Value:
    return compose.stack(tensors, dim)


@op("hstack")
def hstack(cx: Context, tensors: Values) -> Value:
    return cat(cx, tuple(x if x.rank else x.reshape(1) for x in tensors), 1 if tensors[0].rank > 1 else 0)


@op("vstack")
def vstack(cx: Context, tensors: Values) -> Value:
    return cat(cx, tuple(x if x.rank > 1 else x.reshape(1, -1) for x in tensors))


@op("pad_sequence")
def pad_sequence(
    cx: Context, sequences: Values, batch_first: bool = False, padding_value: float = 0, padding_side: str = "right"
) -> Value:
    longest = reduce(dims.maximum, (x.shape[0] for x in sequences))
    gaps = [(0, longest - x.shape[0])[:: 1 if padding_side == "right" else -1] for x in sequences]
    padded = [compose.pad(x, 0, before, after, value=padding_value) for x, (before, after) in zip(sequences, gaps)]
    return compose.stack(padded, 0 if batch_first else 1)


@op("split_with_sizes", "unsafe_split_with_sizes", sharing="view")
def split_with_sizes(cx: Context, x: Value, split_sizes: Shape, dim: int = 0) -> list[Value]:
    return arrays.split(x, split_sizes, dim)


@op("split", "unsafe_split", sharing="view")
def split(cx: Context, x: Value, split_size: Any, dim: int = 0) -> list[Value]:
    if isinstance(split_size, Sequence):
        return split_with_sizes(cx, x, tuple(map(cx.dim, split_size)), dim)
    size, length = cx.dim(split_size), x.shape[x.axis(dim)]
    count = cx.fix((length + size - 1) // size, "the number of pieces of a split depends on it")
    return _even_pieces(cx, x, dim, size, count)


@op("chunk", "unsafe_chunk", sharing="view")
def chunk(cx: Context, x: Value, chunks: int, dim: int = 0) -> list[Value]:
    length = x.shape[x.axis(dim)]
    size = dims.ceil_divide(length, chunks)
    if cx.decide(length, ">=", size * (chunks - 1) + 1, "the number of chunks depends on it"):
        return _even_pieces(cx, x, dim, size, chunks)
    return split(cx, x, size, dim)


def _even_pieces(cx: Context, x: Value, dim: int, size: Dim, count: int) -> list[Value]:
    return split_with_sizes(cx, x, (*[size] * (count - 1), x.shape[dim] - size * (count - 1)), dim)


@op("tensor_split", sharing="view")
def tensor_split(cx: Context, x: Value, indices_or_sections: Any, dim: int = 0) -> list[Value]:
    if isinstance(indices_or_sections, Sequence):
        return [x.slice(dim, *ends) for ends in pairwise([0, *map(cx.dim, indices_or_sections), None])]
    count, length = cx.fix(indices_or_sections), x.shape[x.axis(dim)]
    return split_with_sizes(cx, x, tuple((length + count - 1 - n) // count for n in range(count)), dim)


@op("unbind", sharing="view")
def unbind(cx: Context, x: Value, dim: int = 0) -> list[Value]:
    return [x.index(dim, at) for at in range(cx.fix(x.shape[x.axis(dim)], ONE_BY_ONE))]


@op("roll")
def roll(cx: Context, x: Value, shifts: Shape, dims: Ints = ()) -> Value:
    if not dims:
        return roll(cx, x.reshape(-1), shifts, (0,)).reshape(*x.shape)
    for shift, axis in zip(shifts, dims, strict=True):
        x = arrays.roll(x, shift, axis)
    return x


def _register_shift(name: str, sign: int) -> None:
    @op(name)
    def shift(cx: Context, x: Value, dim: Ints | None = None) -> Value:
        axes = dim or tuple(range(x.rank))
        return roll(cx, x, tuple(sign * (x.shape[axis] // 2) for axis in axes), axes)


_register_shift("fft_fftshift", 1)
_register_shift("fft_ifftshift", -1)


@op("pad")
def pad(cx: Context, x: Value, pad: Shape, mode: str = "constant", value: float | None = None) -> Value:
    if (test := cx.pads_if.pop("pad", None)) is not None:
        pad = widths_on_both_sides(cx, test, pad)
    for axis, before, after in zip(reversed(range(x.rank)), pad[::2], pad[1::2]):
        widths = [each if cx.decide(each, ">=", 0, "negative padding crops") else 0 for each in (before, after)]
        x = arrays.pad(x, {axis: (widths[0], widths[1])}, _PAD_MODES.get(mode, mode), value or 0.0)
        x = x.narrow(axis, widths[0] - before, x.shape[axis] + before + after - sum(widths))
    return x


@op("constant_pad_nd")
def constant_pad_nd(cx: Context, x: Value, widths: Shape, value: float = 0) -> Value:
    return pad(cx, x, widths, "constant", value)


@op("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(cx: Context, x: Value, padding: Shape) -> Value:
    return pad(cx, x, padding, "reflect")


@op("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(cx: Context, x: Value, padding: Shape) -> Value:
    return pad(cx, x, padding, "replicate")
