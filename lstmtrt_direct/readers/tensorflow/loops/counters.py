"""Integers that move by the same amount in every step of a loop."""

from typing import NamedTuple

from ....schema import Builder, Dim, Value, compose, dims, ops
from ....schema.matching import is_op, op_of, operands, with_number
from ..shapes import known_size
from .body import Body


class Progression(NamedTuple):
    """The scalar that is `start + stride * step`."""

    start: Dim
    stride: int

    def minus(self, other: "Progression") -> "Progression":
        return Progression(self.start - other.start, self.stride - other.stride)

    def at_all_steps(self, builder: Builder, steps: Dim) -> Value:
        counted = compose.arange(builder, steps)
        return counted if self == (0, 1) else counted * self.stride + self.start


def progression(body: Body, value: Value) -> Progression | None:
    if value.kind != "int" or value.rank:
        return None
    if (size := known_size(value)) is not None:
        return Progression(size, 0)
    if value in body.variables:
        return _of_variable(body, value)
    if isinstance(op_of(value), ops.Select):
        return _of_index(body, value)
    if not isinstance(op_of(value), ops.Binary):
        return None
    a, b = (progression(body, each) for each in value.inputs)
    if a is None or b is None:
        return None
    if is_op(value, "add"):
        return Progression(a.start + b.start, a.stride + b.stride)
    return a.minus(b) if is_op(value, "sub") else None


def _of_variable(body: Body, old: Value) -> Progression | None:
    variable = body.variables[old]
    start, new = known_size(body.initial(variable)), body.updated(variable)
    if start is None:
        return None
    if new is old:
        return Progression(start, 0)
    for function, sign in (("add", 1), ("sub", -1)):
        if (found := with_number(new, function)) and found[0] is old:
            return Progression(start, sign * int(found[1]))
    return None


def _of_index(body: Body, select: Value) -> Progression | None:
    """x[t] looks whether t counts from the end, which a counter that rises from zero never does."""
    is_negative, _, index = select.inputs
    if not any(tested is index and known_size(zero) == 0 for tested, zero in operands(is_negative, "less")):
        return None
    found = progression(body, index)
    return found if found and found.stride >= 0 and dims.bounds(found.start)[0] >= 0 else None
