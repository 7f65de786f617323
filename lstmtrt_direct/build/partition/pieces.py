"""Sees through the ops that only rearrange entries, which a kernel can replace with strides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...schema import Dim, Node, ops
from ...schema.base import TensorType
from ...schema.dims import Shape


@dataclass(frozen=True)
class Axis:
    """One axis of a piece."""

    start: Dim  # in the value that the piece is part of
    size: Dim
    of_root: int | None  # None if the root does not vary along it


@dataclass(frozen=True)
class Piece:
    """A box within some value, whose entries are those of a box within `root`."""

    root: int
    root_starts: Shape
    axes: tuple[Axis, ...]

    @classmethod
    def whole(cls, value: int, shape: Shape) -> "Piece":
        return cls(value, (0,) * len(shape), tuple(Axis(0, size, axis) for axis, size in enumerate(shape)))


def rearranged(node: Node, inputs: Sequence[list[Piece]], types: Mapping[int, TensorType]) -> list[Piece] | None:
    """The pieces of the node's output, given those of its inputs. None if it does more than rearrange them."""
    op = node.op
    if not isinstance(op, ops.Transpose | ops.Reshape | ops.Slice | ops.Broadcast | ops.Concat):
        return None
    before, after = types[node.inputs[0]].shape, types[node.outputs[0]].shape
    if isinstance(op, ops.Concat):
        joined: list[Piece] = []
        start: Dim = 0
        for value, pieces in zip(node.inputs, inputs):
            joined += [_shifted(piece, op.axis, start) for piece in pieces]
            start += types[value].shape[op.axis]
        return joined
    results = [_rearranged(op, piece, before, after) for piece in inputs[0]]
    return None if None in results else [piece for piece in results if piece]


def _rearranged(op: ops.PlainOp, piece: Piece, before: Shape, after: Shape) -> Piece | None:
    if isinstance(op, ops.Transpose):
        return replace(piece, axes=tuple(piece.axes[axis] for axis in op.order))
    if isinstance(op, ops.Slice):
        return _sliced(piece, op, before)
    if isinstance(op, ops.Broadcast):
        added = len(after) - len(before)
        kept = (
            piece.axes[at - added] if at >= added and before[at - added] == size else None
            for at, size in enumerate(after)
        )
        return replace(piece, axes=tuple(axis or Axis(0, size, None) for axis, size in zip(kept, after)))
    if [size for size in before if size != 1] != [size for size in after if size != 1]:
        return None
    long_axes = (axis for axis, size in zip(piece.axes, before) if size != 1)
    return replace(piece, axes=tuple(Axis(0, 1, None) if size == 1 else next(long_axes) for size in after))


def _sliced(piece: Piece, op: ops.Slice, shape: Shape) -> Piece | None:
    axis = piece.axes[op.axis]
    if (op.step != 1 and op.size != 1) or axis.size != shape[op.axis]:
        return None
    starts = tuple(start + op.start if at == axis.of_root else start for at, start in enumerate(piece.root_starts))
    return _with_axis(replace(piece, root_starts=starts), op.axis, replace(axis, size=op.size))


def _shifted(piece: Piece, at: int, by: Dim) -> Piece:
    return _with_axis(piece, at, replace(piece.axes[at], start=piece.axes[at].start + by))


def _with_axis(piece: Piece, at: int, axis: Axis) -> Piece:
    return replace(piece, axes=(*piece.axes[:at], axis, *piece.axes[at + 1 :]))
