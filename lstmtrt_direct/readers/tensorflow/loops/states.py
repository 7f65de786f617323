"""Checks that the variables of a loop are the states of its cells, and finds the rows that each step moves."""

from collections.abc import Mapping
from typing import NamedTuple

from ...._errors import Unsupported
from ....schema import Value, dims, ops
from ....schema.matching import behind, op_of, port_of
from ..cells.sums import unsliced


class Region(NamedTuple):
    """Columns of a loop variable. With state_is_tuple=False, one variable holds many states."""

    variable: Value
    start: int
    width: int


class Piece(NamedTuple):
    """How a region is updated."""

    region: Region
    new: Value  # an output of a CellStep
    real: Value | None  # the rows that take `new`; the others keep what they have


def region_of(value: Value) -> Region:
    whole, start = unsliced(value)
    return Region(whole, start, dims.fixed(value.shape[-1]))


def real_rows(select: Value) -> Value | None:
    """The vector on which a Select picks whole rows."""
    if not isinstance(op_of(select), ops.Select) or select.rank != 2:
        return None
    column = behind(select.inputs[0], ops.Broadcast)
    return behind(column, ops.Reshape) if column.shape == (select.shape[0], 1) else None


def pieces_of(variable: Value, update: Value) -> list[Piece] | None:
    """From left to right; None unless all of the variable is the state of cells."""
    if variable.rank != 2 or not isinstance(variable.shape[1], int):
        return None
    pieces: list[Piece] = []
    pending: list[tuple[Value, Value | None]] = [(update, None)]
    start = 0
    while pending:
        value, real = pending.pop()
        op, region = op_of(value), Region(variable, start, dims.fixed(value.shape[1]))
        if real is None and (rows := real_rows(value)) is not None and region_of(value.inputs[2]) == region:
            pending.append((value.inputs[1], rows))
        elif op == ops.Concat(axis=1):
            pending += [(part, real) for part in reversed(value.inputs)]
        elif isinstance(op, ops.CellStep) and region_of(value.inputs[1 + port_of(value)]) == region:
            pieces.append(Piece(region, value, real))
            start += region.width
        else:
            return None
    return pieces


def check_closed(step: Value, pieces: Mapping[Value, list[Piece]]) -> None:
    """Each state of a CellStep must be what that same step gave one step earlier."""
    for old in step.inputs[1:]:
        region = region_of(old)
        if not any(piece.region == region and piece.new.node is step.node for piece in pieces.get(region.variable, [])):
            raise Unsupported("the state of its cell is changed between one step and the next")
