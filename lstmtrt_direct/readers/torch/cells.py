"""PyTorch's recurrent weights as Cells, and its stacks of layers as Recurrent nodes."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from ..._errors import Error
from ...schema import Cell, Conventions, Value, compose
from ...schema.activation import RELU, TANH
from ...schema.base import NDArray
from ...schema.cell import GATES, CellKind, reorder_gates

Mode: TypeAlias = Literal["lstm", "gru", "rnn_tanh", "rnn_relu"]
KINDS: dict[Mode, CellKind] = {"lstm": "lstm", "gru": "gru", "rnn_tanh": "rnn", "rnn_relu": "rnn"}
_GATE_ORDER: dict[CellKind, str] = {"lstm": "ifgo", "gru": "rzn", "rnn": "h"}


def make_cell(
    mode: Mode,
    weight_ih: NDArray,
    weight_hh: NDArray,
    bias_ih: NDArray | None = None,
    bias_hh: NDArray | None = None,
    weight_hr: NDArray | None = None,
) -> Cell:
    kind = KINDS[mode]

    def ours(array: NDArray | None) -> NDArray:
        if array is None:
            return np.zeros(len(weight_ih), np.float32)
        return np.ascontiguousarray(reorder_gates(array.T, _GATE_ORDER[kind], GATES[kind]), np.float32)

    first, second = ours(bias_ih), ours(bias_hh)
    if first.shape != second.shape:
        raise Error(f"bias_ih has shape {first.shape}, but bias_hh has shape {second.shape}")
    # A GRU's reset gate scales the candidate's share of bias_hh, which therefore cannot be added to bias_ih.
    added = len(second) * 2 // 3 if kind == "gru" else len(second)
    changes = ["The kernels were transposed."]
    if kind == "gru":
        changes.append("The gates were reordered from r z n to z r n.")
    if bias_hh is None:
        changes.append("The source has no biases, so the bias is zero.")
    elif kind == "gru":
        changes.append("bias_hh was added to bias_ih, except the candidate's share, which the reset gate scales.")
    else:
        changes.append("bias_hh was added to bias_ih.")
    with np.errstate(over="ignore"):  # the Cell refuses an infinite sum
        bias = first + np.pad(second[:added], (0, len(second) - added))
    return Cell(
        kind=kind,
        input_kernel=ours(weight_ih),
        recurrent_kernel=ours(weight_hh),
        bias=bias,
        reset_bias=second[added:] if kind == "gru" else None,
        activation=RELU if mode == "rnn_relu" else TANH,
        projection=None if weight_hr is None else np.ascontiguousarray(weight_hr.T),
        conventions=Conventions(
            framework="PyTorch",
            gate_order=_GATE_ORDER[kind],
            second_bias=None if bias_hh is None else second,
            changes=tuple(changes),
        ),
    )


def run_stack(
    layers: Sequence[Sequence[Cell]],
    x: Value,
    state: Sequence[Value] = (),
    *,
    lengths: Value | None = None,
    mirrored: bool = False,
) -> tuple[Value, ...]:
    """Layers of one or two directions over time-major x: y, h_n and (LSTM) c_n. `mirrored` swaps the directions."""
    finals: list[Sequence[Value]] = []
    for cells in layers:
        outputs = []
        for direction, cell in enumerate(cells):
            initial = [each.index(0, len(finals)) for each in state]
            y, *final = compose.recurrent(cell, x, initial, reverse=bool(direction) != mirrored, lengths=lengths)
            outputs.append(y)
            finals.append(final)
        x = compose.concat(outputs, 2)
    return x, *(compose.stack(each, 0) for each in zip(*finals))
