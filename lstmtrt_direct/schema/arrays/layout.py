"""Tiling, splitting, padding and rolling."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal, TypeAlias

from ..._errors import Unsupported
from .. import compose, dims
from ..builder import Builder
from ..dims import Dim
from ..value import Value
from .arithmetic import remainder

PadMode: TypeAlias = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    return vector.reshape(*(vector.shape[0] if each == axis else 1 for each in range(rank)))


def diagonals(builder: Builder, rows: Dim, columns: Dim) -> Value:
    """column - row"""
    return compose.arange(builder, columns) - compose.arange(builder, rows).unsqueeze(1)


def diagonal(x: Value, offset: int = 0) -> Value:
    """Of the matrices in the last two axes."""
    *front, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    steps = compose.arange(x.builder, dims.minimum(rows - row, columns - column))
    return x.reshape(*front, rows * columns).take(steps * (columns + 1) + (row * columns + column), -1)


def tile(x: Value, counts: Sequence[Dim]) -> Value:
    x = x.reshape(*[1] * (len(counts) - x.rank), *x.shape)
    for axis, count in enumerate(counts, x.rank - len(counts)):
        if x.shape[axis] == 1:
            x = x.broadcast(*x.shape[:axis], count, *x.shape[axis + 1 :])
        elif count != 1:
            x = compose.tile(x, axis, count)
    return x


def split(x: Value, widths: Sequence[Dim], axis: int) -> list[Value]:
    """Parts of these widths, which must cover the axis. One of them may be -1, for the rest."""
    length = x.shape[x.axis(axis)]
    rest = length - sum(width for width in widths if width != -1)
    widths = [rest if width == -1 else width for width in widths]
    starts: list[Dim] = [0, *accumulate(widths)]
    x.builder.sizes.same(length, starts[-1], "the size of a split axis and the sum of its parts")
    return [x.narrow(axis, start, width) for start, width in zip(starts, widths)]


def roll(x: Value, shift: Dim, axis: int) -> Value:
    length = x.shape[x.axis(axis)]
    return x.take(remainder(compose.arange(x.builder, length) - shift, length), axis)


def pad(x: Value, widths: Mapping[int, tuple[Dim, Dim]], mode: PadMode = "constant", value: float = 0.0) -> Value:
    """`widths` gives the entries to add before and after each axis. A negative number crops."""
    for axis, (before, after) in widths.items():
        front, back = (max(each, 0) if isinstance(each, int) else each for each in (before, after))
        length = x.shape[x.axis(axis)]
        x = _padded(x, axis, front, back, mode, value).narrow(axis, front - before, before + length + after)
    return x


def _padded(x: Value, axis: int, before: Dim, after: Dim, mode: PadMode, value: float) -> Value:
    if mode in ("constant", "reflect", "edge"):
        return compose.pad(x, axis, before, after, mode, value)
    length = x.shape[x.axis(axis)]
    if mode == "wrap":
        return compose.concat([x.narrow(axis, length - before, before), x, x.narrow(axis, 0, after)], axis)
    if mode == "symmetric":
        return compose.concat([x.narrow(axis, before - 1, before, -1), x, x.narrow(axis, length - 1, after, -1)], axis)
    raise Unsupported(f"the padding mode {mode!r} has no translation")
