"""Any while loop, as a Scan node."""

from collections.abc import Mapping, Sequence
from functools import reduce

from ....schema import Dim, Value, dims, ops
from ....schema.matching import behind, chained, op_of, operands, uniform
from ....schema.rewriter import substitute
from ....schema.scanning import LoopBody
from ..cells.recognise import with_cells
from ..control_flow import LoopVariable
from ..ops import Result
from ..ops.tensor_arrays import Stacked, Written
from ..pending import lowering
from ..shapes import known_size
from .body import Body
from .collecting import Collected, collected
from .counters import progression
from .stopping import bound, lengths_behind, terms_of_minimum, turn


def translate_general(body: Body, wanted: Sequence[LoopVariable]) -> dict[LoopVariable, Result]:
    arrays = {variable: found for variable in wanted if (found := collected(body, variable))}
    finals = {variable: body.current(variable) for variable in wanted if variable not in arrays}
    elements = [each.element for each in arrays.values()]
    condition = body.value(body.frame.condition).reshape()
    steps, is_exact = turn(body, condition, False)
    stops = steps is None or not (is_exact or _idles_at_the_end(body, condition, arrays, finals))

    def update(old: Value) -> Value:
        return body.updated(body.variables[old])

    updates = body.states([*elements, *finals.values(), *[condition] * stops], update)
    roots = [*updates.values(), *elements]
    rooms = [each.room for each in arrays.values() if each.room is not None]
    if steps is None:
        steps = bound(body, body.varying(roots), rooms)
    if stops:  # TensorFlow fails if a loop writes past the end of an array
        steps = reduce(dims.minimum, rooms, steps)
    body.builder.sizes.require(steps, ">=", 1, "the loop must run at least once")
    body.reading.in_loops += body.varying([*roots, *[condition] * stops])

    scan = _Scan(body, steps, updates, counted=list(finals.values()) if stops else [])
    last, sequences, taken = scan.run(elements, condition if stops else None)
    results: dict[LoopVariable, Result] = {
        variable: Stacked(last[old]) if isinstance(body.result(variable.next), Stacked | Written) else last[old]
        for variable, old in finals.items()
    }
    for (variable, array), sequence in zip(arrays.items(), sequences):
        results[variable] = array.result(sequence, taken)
    return results


class _Scan:
    """Sorts a loop's variables into those that never change, counters and states."""

    def __init__(self, body: Body, steps: Dim, updates: Mapping[Value, Value], counted: Sequence[Value]) -> None:
        """Counters in `counted` are carried, since their last values depend on when the loop stops."""
        self._body, self._steps, self._updates = body, steps, updates
        self._loop = LoopBody(body.builder, steps)
        self._initial = {old: body.initial(body.variables[old]) for old in updates}
        self._counters = {old: found for old in updates if old not in counted and (found := progression(body, old))}
        self._states = [old for old, new in updates.items() if new is not old and old not in self._counters]

    def run(
        self, elements: Sequence[Value], condition: Value | None
    ) -> tuple[dict[Value, Value], list[Value], Value | None]:
        """The variables' last values, the elements of all steps and, if the condition is asked, the steps taken."""
        loop, builder = self._loop, self._body.builder
        given = self._initial | {old: loop.state(self._initial[old]) for old in self._states}
        for old, counter in self._counters.items():
            given[old] = loop.entry(counter.at_all_steps(builder, self._steps))
        roots = [*self._updates.values(), *elements]
        roots = with_cells(roots, self._body.varying(roots))
        roots = self._with(given | self._entries(roots), roots)
        new, outputs = dict(zip(self._updates, roots)), roots[len(self._updates) :]
        new_states = [new[old] for old in self._states]
        if condition is not None:
            taken = loop.state(builder.constant(0))
            loop.state(~self._with(self._initial, [condition])[0])
            new_states += [taken + 1, ~self._with(new, [condition])[0]]
        last = self._initial | {
            old: builder.operand(start + stride * self._steps) for old, (start, stride) in self._counters.items()
        }
        if not new_states and not outputs:
            return last, [], None
        states, sequences = loop.finish(new_states, outputs, stops=condition is not None)
        return last | dict(zip(self._states, states)), sequences, None if condition is None else states[-2]

    def _entries(self, roots: Sequence[Value]) -> dict[Value, Value]:
        """Lookups that go through a tensor in order become the sequences that the loop runs over."""
        varying, entries = self._body.varying(roots), {}
        for value in varying:
            if isinstance(op := op_of(value), ops.Gather) and (table := value.inputs[0]) not in varying:
                index = progression(self._body, value.inputs[1])
                if index is None or abs(index.stride) != 1:
                    continue
                ends = (index.start, index.start + index.stride * (self._steps - 1))
                if all(dims.bounds(gap)[0] >= 0 for end in ends for gap in (end, table.shape[op.axis] - 1 - end)):
                    sequence = table.move(op.axis, 0).narrow(0, index.start, self._steps, index.stride)
                    entries[value] = self._loop.entry(sequence)
        return entries

    def _with(self, given: Mapping[Value, Value], roots: Sequence[Value]) -> list[Value]:
        """The roots with these values for the loop's variables, and the step's pending ops spelled out."""
        varying = set(self._body.varying(roots)) - given.keys()
        return substitute(roots, lambda value: lowering(value) if value in varying else given.get(value))


def _idles_at_the_end(
    body: Body, condition: Value, arrays: Mapping[LoopVariable, Collected], finals: Mapping[LoopVariable, Value]
) -> bool:
    """dynamic_rnn stops at the longest length. Going on changes nothing if every later step is padding."""
    pairs = [next(operands(part, "less"), None) for part in chained(condition, "and")]
    if not all(pair and progression(body, pair[0]) == (0, 1) for pair in pairs):
        return False
    limits = [term for pair in pairs if pair for term in terms_of_minimum(pair[1]) if known_size(term) is None]
    lengths = lengths_behind(limits[0]) if len(limits) == 1 and not body.varying(limits) else None

    def when_padded(value: Value) -> Value | None:
        if isinstance(op_of(value), ops.Select):
            for time, limit in operands(behind(value.inputs[0], ops.Broadcast, ops.Reshape), "less"):
                if limit is lengths and progression(body, time) == (0, 1):
                    return value.inputs[2]
        return None

    paddings = [when_padded(each.element) if each.starts_as_zeros else None for each in arrays.values()]
    keeps_states = all(when_padded(body.updated(variable)) is old for variable, old in finals.items())
    return keeps_states and all(each is not None and uniform(each) == 0 for each in paddings)
