"""The weights of several alike cells, padded to one width and stacked along a first axis."""

from collections.abc import Callable, Sequence

import numpy as np

from ...schema import Cell, dims
from ...schema.activation import SIGMOID, TANH
from ...schema.base import NDArray
from ...schema.cell import GATES
from .grouping import can_be_widened

# Tensor cores want their operands' rows aligned.
_ALIGNMENT = 8


class CellGroup:
    """Padded units have zero weights going in and out, so they change nothing."""

    def __init__(self, cells: Sequence[Cell], is_stack: bool = False) -> None:
        self.is_stack = is_stack
        self.cells, self.form = cells, cells[0]  # everything but the weights is the same in all
        self.gates = len(GATES[self.form.kind])
        self.hidden = self.aligned(max(cell.hidden_size for cell in cells))
        self.output = self.aligned(max(cell.output_size for cell in cells))
        self.state_sizes = (self.output, self.hidden)[: len(self.form.state_sizes)]
        # A reset-before GRU's candidate has to wait for the reset gate.
        waits = self.form.kind == "gru" and not self.form.reset_after
        self.state_columns = (self.gates - waits) * self.hidden
        # Whether a unit's new state follows from its own sums and state alone.
        self.is_unit_by_unit = not waits and self.form.norm is None and self.form.projection is None
        # sigmoid(x) = (1 + tanh(x / 2)) / 2. With the halving folded into the weights, one tanh serves all gates.
        plain_lstm = self.form.kind == "lstm" and self.form.peepholes is None and self.form.norm is None
        self.all_tanh = plain_lstm and (self.form.gate_activation, self.form.activation) == (SIGMOID, TANH)

    def by_gate(self, arrays: Sequence[NDArray], rows: int) -> NDArray:
        """Stack (at most `rows`, gates * own width) matrices into (count, rows, gates * hidden)."""
        stacked = _stacked(
            [array.reshape(len(array), self.gates, -1) for array in arrays], rows, self.gates, self.hidden
        )
        if self.all_tanh:
            stacked *= np.array([[0.5], [0.5], [1.0], [0.5]], np.float32)
        return stacked.reshape(len(arrays), rows, -1)

    def by_unit(self, field: Callable[[Cell], NDArray | None], rows: int = 1, width: int | None = None) -> NDArray:
        """Stack a vector or a matrix of each cell into (cells, rows, width)."""
        arrays = [np.atleast_2d(array) for cell in self.cells if (array := field(cell)) is not None]
        return _stacked(arrays, rows, width or self.hidden)

    def bias(self) -> NDArray:
        return self.by_gate([cell.bias[None] for cell in self.cells], 1)

    @property
    def step_weights(self) -> int:
        """The size of a step's products. In a stack, each h is also multiplied for the layer above."""
        return len(self.cells) * self.output * self.gates * self.hidden * (2 if self.is_stack else 1)

    def aligned(self, width: int) -> int:
        return dims.fixed(dims.ceil_divide(width, _ALIGNMENT)) * _ALIGNMENT if can_be_widened(self.form) else width


def _stacked(arrays: Sequence[NDArray], *shape: int) -> NDArray:
    result = np.zeros((len(arrays), *shape), np.float32)
    for slot, array in zip(result, arrays):
        slot[tuple(map(slice, array.shape))] = array
    return result
