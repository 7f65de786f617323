"""Matches one step of a plain RNN: activation(x @ W + h @ R + b)."""

from collections.abc import Collection, Sequence

from ....schema import Cell, Value, ops
from ....schema.matching import ancestry, op_of
from .conventions import conventions
from .steps import Search, Step, input_kernel, is_state
from .sums import gate_of


def match_rnn(output: Value, search: Search) -> Step | None:
    gate = gate_of(output)
    if gate is None or gate.sum.others or not (layout := search.layout(gate.sum, [output])):
        return None
    terms, (h, _) = gate.sum, layout
    x = tuple(part for part in terms.kernels if part is not h)

    def make() -> Cell:
        return Cell(
            kind="rnn",
            input_kernel=input_kernel([terms], x),
            recurrent_kernel=terms.kernels[h],
            bias=terms.bias,
            activation=gate.activation,
            conventions=conventions("rnn", "h"),
        )

    weights = [terms, list(terms.kernels).index(h)]
    return Step(search.cell([weights, gate.activation], make), x, (h,), (output,))


def recurring(steps: Sequence[Step], returned: Collection[Value]) -> list[Step]:
    """Any dense layer on two inputs looks like a step. These are the steps of cells that are fed their own output."""
    makers = {step.new[0]: step.cell for step in steps}
    fed = {
        id(step.cell)
        for step in steps
        if (is_state(step.old[0]) and step.new[0] in returned)
        or any(makers.get(each) is step.cell for each in unpacked([step.old[0]]))
    }
    return [step for step in steps if id(step.cell) in fed]


def unpacked(states: Sequence[Value]) -> list[Value]:
    """The states, and what they are joined from or, in the rows that have not ended, taken from."""

    def parts(value: Value) -> Sequence[Value]:
        op = op_of(value)
        return value.inputs[1:2] if isinstance(op, ops.Select) else value.inputs if op == ops.Concat(axis=1) else ()

    return ancestry(states, parts)
