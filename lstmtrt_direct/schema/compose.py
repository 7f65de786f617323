"""Operations on several values, and those that several readers put together from ops."""

from collections.abc import Sequence
from typing import Literal

from .._errors import Error
from . import dims, ops
from .builder import Builder
from .cell import Cell
from .dims import Dim
from .value import Operand, Value, promoted


def concat(parts: Sequence[Value], axis: int) -> Value:
    if not parts:
        raise Error("there is nothing to join")
    axis = parts[0].axis(axis)
    kind = promoted(*(part.kind for part in parts))
    first, *others = [part.cast(kind) for part in parts if part.shape[axis : axis + 1] != (0,)] or parts[:1]
    return first.apply(ops.Concat(axis=axis), *others) if others else first


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([part.unsqueeze(axis) for part in parts], axis)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    a, b = condition.builder.operand(a), condition.builder.operand(b)
    kind = promoted(a.kind, b.kind)
    return condition.cast("bool").apply(ops.Select(), a.cast(kind), b.cast(kind))


def full(builder: Builder, shape: Sequence[Dim], value: Operand) -> Value:
    return builder.operand(value).broadcast(*shape)


def arange(builder: Builder, length: Dim) -> Value:
    return builder.apply(ops.Range(length=length))[0]


def pad(
    x: Value,
    axis: int,
    before: Dim,
    after: Dim,
    mode: Literal["constant", "reflect", "edge"] = "constant",
    value: float = 0.0,
) -> Value:
    if (before, after) == (0, 0):
        return x
    return x.apply(ops.Pad(axis=x.axis(axis), before=before, after=after, mode=mode, value=value))


def same_padding(size: Dim, window: int, stride: int, dilation: int = 1) -> tuple[Dim, Dim]:
    """TensorFlow's SAME: ceil(size / stride) outputs, with the odd entry of padding at the end."""
    reach = (window - 1) * dilation + 1
    total = (dims.ceil_divide(size, stride) - 1) * stride + reach - size
    if reach < stride:
        total = dims.maximum(total, 0)
    return total // 2, total - total // 2


def repeat(x: Value, axis: int, count: Dim) -> Value:
    """Each entry `count` times in a row, as np.repeat."""
    axis = x.axis(axis)
    front, back = x.shape[: axis + 1], x.shape[axis + 1 :]
    return x.unsqueeze(axis + 1).broadcast(*front, count, *back).reshape(*front[:-1], front[-1] * count, *back)


def tile(x: Value, axis: int, count: Dim) -> Value:
    """The whole axis `count` times over, as np.tile."""
    axis = x.axis(axis)
    front, back = x.shape[:axis], x.shape[axis:]
    return x.unsqueeze(axis).broadcast(*front, count, *back).reshape(*front, count * back[0], *back[1:])


def recurrent(
    cell: Cell,
    x: Value,
    state: Sequence[Value] = (),
    *,
    reverse: bool = False,
    lengths: Value | None = None,
    mask: Value | None = None,
    padded_output: Literal["zero", "previous"] = "zero",
) -> tuple[Value, ...]:
    """A Recurrent node over time-major x: y, h and (LSTM) c."""
    if lengths is not None and mask is not None:
        raise Error("a recurrent layer takes lengths or a mask, not both")
    padding = [each for each in (lengths, mask) if each is not None]
    op = ops.Recurrent(
        cell=cell,
        reverse=reverse,
        padding="lengths" if lengths is not None else "mask" if mask is not None else "none",
        padded_output=padded_output if padding else "zero",
    )
    return x.builder.apply(op, x, *padding, *state)


def cell_step(cell: Cell, x: Value, state: Sequence[Value]) -> tuple[Value, ...]:
    """A CellStep node: the new h and (LSTM) c."""
    return x.builder.apply(ops.CellStep(cell=cell), x, *state)
