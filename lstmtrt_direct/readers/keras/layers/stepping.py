"""Runs a cell that is not an LSTM, a GRU or a plain RNN over time, as a Scan."""

from collections.abc import Sequence
from typing import Literal

from ...._errors import Error
from ....schema import Value
from ....schema.scanning import scan
from ..call import Context
from ..layer import SteppedCell


def run_steps(
    context: Context,
    cell: SteppedCell,
    x: Value,
    start: Sequence[Value],
    *,
    reverse: bool,
    mask: Value | None,
    padded_output: Literal["zero", "previous"],
) -> tuple[Value, ...]:
    """The output of every step and then the last states, as `compose.recurrent` gives them. `x` is time-major."""

    def step(old: list[Value], entries: list[Value]) -> tuple[list[Value], list[Value]]:
        with context.inside(cell.saved.name), context.builder.at(cell.place(context)):
            output, new = cell.step(context, entries[0], old)
            if len(new) != len(old):
                raise Error(f"the cell takes {len(old)} state tensor(s), but gives {len(new)}")
        return [after.cast(before.kind) for before, after in zip(old, new)], [output]

    states, outputs = scan(step, start, [x], reverse=reverse, mask=mask, padded_output=padded_output)
    return outputs[0], *states
