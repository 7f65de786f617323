"""Puts a CellStep in the place of every step of a cell."""

from collections.abc import Collection, Iterable, Sequence

from ....schema import Value, compose, ops
from ....schema.matching import ancestry, op_of
from ....schema.rewriter import substitute
from ..control_flow import scope_of
from .gru import match_gru
from .lstm import match_lstm
from .rnn import match_rnn, recurring, unpacked
from .steps import Search, Step

CELL_KINDS = (
    "BasicLSTMCell", "LSTMCell", "LSTMBlockCell", "LSTMBlockFusedCell", "CudnnCompatibleLSTMCell",
    "LayerNormBasicLSTMCell", "GRUCell", "GRUBlockCell", "CudnnCompatibleGRUCell", "BasicRNNCell", "MultiRNNCell",
    "DropoutWrapper", "ResidualWrapper", "tf.keras LSTM", "tf.keras GRU", "tf.keras SimpleRNN",
)  # fmt: skip


def with_cells(roots: Sequence[Value], within: Collection[Value] | None = None) -> list[Value]:
    """The roots, rebuilt. `within` limits the search to some of their ancestors."""
    values = ancestry(roots) if within is None else within
    search = Search(values, roots)
    aliases = _cell_steps(match_lstm(value, search) or match_gru(value, search) for value in values)
    # A gate looks like a plain RNN, so those are looked for only in what is left.
    left = set(ancestry(roots, lambda value: [aliases[value]] if value in aliases else value.inputs)) - aliases.keys()
    returned = set(unpacked(roots))
    outputs = (each for each in values if each in left and (isinstance(op_of(each), ops.Activate) or each in returned))
    aliases |= _cell_steps(recurring([step for value in outputs if (step := match_rnn(value, search))], returned))
    return substitute(roots, aliases.get)


def _cell_steps(steps: Iterable[Step | None]) -> dict[Value, Value]:
    aliases: dict[Value, Value] = {}
    for step in filter(None, steps):
        last = step.new[-1]
        with last.builder.at(scope_of(last.node.origin) if last.node else ""):
            aliases.update(zip(step.new, compose.cell_step(step.cell, compose.concat(step.x, 1), step.old)))
    return aliases
