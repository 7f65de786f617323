"""Rules that undo the packing of several states into one tensor, which hides the steps of a cell from each other."""

from itertools import accumulate, pairwise

from ..schema import Value, compose, ops
from ..schema.matching import op_of


def part_of_concat(value: Value) -> Value | None:
    if not isinstance(op := op_of(value), ops.Slice):
        return None
    (whole,), start, size = value.inputs, op.start, op.size
    if op_of(whole) != ops.Concat(axis=op.axis) or op.step != 1:
        return None
    for part in whole.inputs:
        width = part.shape[op.axis]
        if not (isinstance(start, int) and isinstance(size, int) and isinstance(width, int)):
            return None
        if 0 <= start < start + size <= width:
            return part.narrow(op.axis, start, size)
        start -= width
    return None


def flat_select(value: Value) -> Value | None:
    """Nested choices between the same two values as one choice, on a condition that is not broadcast first."""
    if not isinstance(op_of(value), ops.Select):
        return None
    condition, yes, no = value.inputs
    if isinstance(op_of(condition), ops.Broadcast) and condition.shape in (yes.shape, no.shape):
        return compose.where(condition.inputs[0], yes, no)
    for plain, nested in ((yes, no), (no, yes)):
        if isinstance(op_of(nested), ops.Select):
            inner, a, b = nested.inputs
            if plain is a:
                return compose.where((condition if plain is yes else ~condition) | inner, a, b)
            if plain is b:
                return compose.where((~condition if plain is yes else condition) & inner, a, b)
    return None


def select_by_parts(value: Value) -> Value | None:
    """A choice of rows between packed states, as a choice for each state."""
    if not isinstance(op_of(value), ops.Select):
        return None
    condition, yes, no = value.inputs
    picks_rows = yes.rank == 2 and yes.shape == no.shape and condition.shape in ((), (1,), (yes.shape[0], 1))
    packed = next((each for each in (yes, no) if op_of(each) == ops.Concat(axis=1)), None)
    if not picks_rows or packed is None:
        return None
    edges = list(accumulate((part.shape[1] for part in packed.inputs), initial=0))
    parts = [[side.narrow(1, start, end - start) for side in (yes, no)] for start, end in pairwise(edges)]
    return compose.concat([compose.where(condition, *pair) for pair in parts], 1)


RULES = (part_of_concat, flat_select, select_by_parts)
