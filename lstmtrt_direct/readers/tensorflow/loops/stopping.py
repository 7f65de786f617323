"""Works out from a loop's condition how many steps it takes, or at most can take."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from ...._errors import Error
from ....schema import Dim, Value, dims, ops
from ....schema.matching import behind, chained, is_op, op_of, operands, uniform, with_number
from ..idioms.sequences import extreme_of
from ..shapes import known_size
from .body import Body
from .counters import Progression, progression


class Turn(NamedTuple):
    """When the entries of a boolean take a given value."""

    step: Dim | None  # all have it at this step; None if no such step is known
    is_exact: bool  # none has it sooner


_NEVER, _UNKNOWN = Turn(None, True), Turn(None, False)


def turn(body: Body, value: Value, to: bool, assumed: frozenset[tuple[Value, bool]] = frozenset()) -> Turn:
    """`assumed` holds the loop variables whose updates are being followed."""
    value = behind(value, ops.Broadcast, ops.Reshape)
    op = op_of(value)
    if (entry := uniform(value)) is not None:
        return Turn(0, True) if bool(entry) == to else _NEVER
    if value in body.variables:
        return _of_variable(body, value, to, assumed)
    if is_op(value, "not"):
        return turn(body, value.inputs[0], not to, assumed)
    is_any_or_all = isinstance(op, ops.Reduce) and op.function in ("min", "max")
    if is_any_or_all or (isinstance(op, ops.Cast) and "bool" in (value.kind, value.inputs[0].kind)):
        return turn(body, value.inputs[0], to, assumed)
    if is_op(value, "or" if to else "and"):
        return _earliest(turn(body, each, to, assumed) for each in value.inputs)
    for count, limit in operands(value, "less"):
        # A count reaches the least of several limits when it reaches any of them.
        limits = [limit] if to else terms_of_minimum(limit)
        return _earliest(_of_order(_gap(body, count, each), to) for each in limits)
    if to and is_op(value, "equal") and (gap := _gap(body, *value.inputs)) and abs(gap.stride) == 1:
        return Turn(-gap.start * gap.stride, True)
    return _UNKNOWN


def bound(body: Body, step: Sequence[Value], array_sizes: Sequence[Dim]) -> Dim:
    """The most steps of a loop whose condition sets no limit that the shapes tell."""
    if (stated := body.reading.facts.max_length) is not None:
        return stated
    if array_sizes:
        return reduce(dims.minimum, array_sizes)
    if (length := _length_of_input(body, step)) is not None:
        body.builder.note("changed", f"{body.frame.name} stops after {length} steps, where its input sequence ends")
        return length
    raise Error(
        "when this while loop stops depends on the entries of its tensors, and an engine needs a bound on its steps; "
        "state the fact max_length"
    )


def terms_of_minimum(limit: Value) -> list[Value]:
    return [limit] if known_size(limit) is not None else chained(limit, "min")


def lengths_behind(limit: Value) -> Value | None:
    """dynamic_rnn stops at max(1, the longest of these lengths)."""
    at_least_one = with_number(limit, "max")
    return extreme_of(at_least_one[0] if at_least_one and at_least_one[1] <= 1 else limit, "max")


def _earliest(turns: Iterable[Turn]) -> Turn:
    found = list(turns)
    steps = [each.step for each in found if each.step is not None]
    return Turn(reduce(dims.minimum, steps) if steps else None, all(each.is_exact for each in found))


def _of_variable(body: Body, old: Value, to: bool, assumed: frozenset[tuple[Value, bool]]) -> Turn:
    if old.kind != "bool" or (old, not to) in assumed:
        return _UNKNOWN
    if (old, to) in assumed:
        return _NEVER  # a flag that keeps its value does not turn by itself
    variable = body.variables[old]
    step, is_exact = turn(body, body.updated(variable), to, assumed | {(old, to)})
    starts_unturned = turn(body, body.initial(variable), to) == _NEVER
    return Turn(None if step is None else dims.maximum(step, 0) + 1, is_exact and starts_unturned)


def _gap(body: Body, a: Value, b: Value) -> Progression | None:
    left, right = (progression(body, behind(each, ops.Broadcast)) for each in (a, b))
    return left.minus(right) if left and right else None


def _of_order(gap: Progression | None, to: bool) -> Turn:
    """For the boolean `gap < 0`."""
    if gap is None:
        return _UNKNOWN
    if not (gap.stride < 0 if to else gap.stride > 0):
        low, high = dims.bounds(gap.start)
        return _NEVER if (low >= 0 if to else high < 0) else _UNKNOWN
    return Turn(gap.start // -gap.stride + 1 if to else dims.ceil_divide(-gap.start, gap.stride), True)


def _length_of_input(body: Body, step: Sequence[Value]) -> Dim | None:
    """raw_rnn reads a sequence until each row's length, and TensorFlow fails if it reads past the end."""
    lengths = []
    for value in step:
        if isinstance(op := op_of(value), ops.Gather) and (index := progression(body, value.inputs[1])):
            if index.stride == 1 and index.start in (0, 1):
                lengths.append(value.inputs[0].shape[op.axis])
        elif is_op(value, "less") and (gap := _gap(body, *value.inputs)) and dims.bounds(gap.start)[0] < 0:
            return None  # it looks at the time, and so may go on without reading
    return lengths[0] if len(set(lengths)) == 1 else None
