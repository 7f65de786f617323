"""Loops that count through a sequence with built-in cells, as those of dynamic_rnn and tf.keras do."""

from collections.abc import Mapping, Sequence
from functools import reduce

from ...._errors import Unsupported
from ....schema import Dim, Value, compose, dims
from ..cells.recognise import with_cells
from ..control_flow import LoopVariable
from ..ops import Result
from ..ops.tensor_arrays import Stacked
from ..pending import unavailable
from ..shapes import known_size
from .body import Body
from .recurrence import Recurrence
from .stopping import lengths_behind, terms_of_minimum


def translate_counted(body: Body, wanted: Sequence[LoopVariable]) -> dict[LoopVariable, Result]:
    steps, open_limits = _step_count(body)
    arrays = {variable: written for variable in wanted if (written := body.written(variable))}
    finals = [body.current(variable) for variable in wanted if variable not in arrays]
    elements = [written.element for written in arrays.values()]
    updates = body.states(
        [*elements, *finals], lambda old: None if body.is_counter(old) else body.updated(body.variables[old])
    )
    roots = [*updates.values(), *elements]
    roots = with_cells(roots, body.varying(roots))
    updates, elements = dict(zip(updates, roots)), roots[len(updates) :]
    sequences, last = _as_recurrence(body, steps, open_limits, updates, elements, finals)
    results: dict[LoopVariable, Result] = {body.variables[old]: new for old, new in zip(finals, last)}
    for (variable, written), sequence in zip(arrays.items(), sequences):
        if (written.size is None or written.keeps_last_only) and open_limits:
            raise Unsupported("the length of this loop's output depends on the entries of an input")
        if written.keeps_last_only:
            results[variable] = Stacked(sequence.narrow(0, steps - 1, 1))
            continue
        results[variable] = Stacked(compose.pad(sequence, 0, 0, 0 if written.size is None else written.size - steps))
    return results


def _step_count(body: Body) -> tuple[Dim, list[Value]]:
    """The most steps that the shapes allow, and the limits that may stop the loop sooner."""
    limits, others = body.bounds()
    sizes = {term: known_size(term) for limit in limits for term in terms_of_minimum(limit)}
    counts = [size for size in sizes.values() if size is not None]
    if others or not counts:
        raise Unsupported("it does not count through a sequence")
    steps = reduce(dims.minimum, counts)
    body.builder.sizes.require(steps, ">=", 1, "the loop must run at least once")
    return steps, [term for term, size in sizes.items() if size is None]


def _as_recurrence(
    body: Body,
    steps: Dim,
    open_limits: Sequence[Value],
    updates: Mapping[Value, Value],
    elements: Sequence[Value],
    finals: Sequence[Value],
) -> tuple[list[Value], list[Value]]:
    recurrence = Recurrence(body, steps, updates, elements)
    lasts = {each: recurrence.final(each) for each in finals if each in updates}
    sequences = [recurrence.sequence(element) for element in elements]
    # dynamic_rnn stops at the longest length. Going on changes nothing if every later step is padding.
    for limit in open_limits:
        longest = lengths_behind(limit)
        if longest is None or longest is not recurrence.lengths or not all(map(recurrence.pads_with_zeros, elements)):
            raise Unsupported("when it stops depends on the entries of an input")

    def final(variable: Value) -> Value:
        if variable in updates and (not open_limits or recurrence.is_state(variable)):
            return lasts[variable]
        why = "this loop's final value depends on when it stops"
        return (
            unavailable(body.builder, variable.kind, variable.shape, why)
            if open_limits
            else body.builder.operand(steps)
        )

    return sequences, [final(variable) for variable in finals]
