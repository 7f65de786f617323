"""A Cell in the terms of TensorRT's RNNv2 layer. Nothing here needs TensorRT."""

from typing import NamedTuple

import numpy as np

from ...schema import Cell
from ...schema.activation import RELU, SIGMOID, TANH
from ...schema.base import NDArray
from ...schema.cell import CellKind

# Members of RNNGateType, in the order of the cell's own gates.
GATE_TYPES: dict[CellKind, tuple[str, ...]] = {
    "lstm": ("INPUT", "FORGET", "CELL", "OUTPUT"),
    "gru": ("UPDATE", "RESET", "HIDDEN"),
    "rnn": ("INPUT",),
}
# Members of RNNOperation.
OPERATIONS = {("lstm", TANH): "LSTM", ("gru", TANH): "GRU", ("rnn", TANH): "TANH", ("rnn", RELU): "RELU"}


class GateWeights(NamedTuple):
    gate: str
    is_w: bool  # acts on the layer's input, not on h
    matrix: NDArray  # (hidden, width of what it acts on)
    bias: NDArray  # (hidden,)


def operation(cell: Cell) -> str:
    return OPERATIONS[cell.kind, cell.activation]


def gate_weights(cell: Cell) -> list[GateWeights]:
    """Of each gate's two biases, the recurrent one matters only where a GRU's reset gate scales it."""
    gates = GATE_TYPES[cell.kind]
    recurrent_bias = np.zeros_like(cell.bias)
    if cell.reset_bias is not None:
        recurrent_bias[-cell.hidden_size :] = cell.reset_bias
    return [
        GateWeights(gate, is_w, matrix, bias)
        for is_w, kernel, biases in (
            (True, cell.input_kernel, cell.bias),
            (False, cell.recurrent_kernel, recurrent_bias),
        )
        for gate, matrix, bias in zip(gates, np.split(kernel.T, len(gates)), np.split(biases, len(gates)))
    ]


def missing_features(cell: Cell) -> list[str]:
    """What the cell has and the layer does not."""
    features = {
        f"the gate activation {cell.gate_activation}": cell.kind != "rnn" and cell.gate_activation != SIGMOID,
        f"the activation {cell.activation}": (cell.kind, cell.activation) not in OPERATIONS,
        "a GRU that resets before its recurrent GEMM (reset_after=False)": cell.kind == "gru" and not cell.reset_after,
        "peepholes": cell.peepholes is not None,
        "a projection": cell.projection is not None,
        "a cell clip": cell.cell_clip is not None,
        "a projection clip": cell.projection_clip is not None,
        "layer normalisation": cell.norm is not None,
    }
    return [feature for feature, present in features.items() if present]
