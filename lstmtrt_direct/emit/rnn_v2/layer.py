"""The RNNv2 layer itself."""

from collections.abc import Sequence
from typing import Any

from ...schema import Cell, Value
from ..network import Network
from .gates import gate_weights, operation


def add_layer(
    net: Network, cells: Sequence[Cell], directions: int, x: Value, lengths: Value | None, state: Sequence[Value]
) -> list[Value]:
    """The top level's outputs (batch, time, directions * hidden), and the final h and (LSTM) c.

    The cells come level by level, forward before backward. x is (batch, time, input), no length may be zero, and
    state is (batch, cells, hidden).
    """
    (batch, time, _), hidden, dtype = x.shape, cells[0].hidden_size, net.product_type
    kind = getattr(net.trt.RNNOperation, operation(cells[0]))
    layer = net.definition.add_rnn_v2(net.tensor(x, dtype), len(cells) // directions, hidden, time, kind)
    if layer is None:
        raise net.backend.failure("add an RNNv2 layer")
    if directions == 2:
        layer.direction = net.trt.RNNDirection.BIDIRECTION
    if lengths is not None:
        layer.seq_lengths = net.tensor(lengths)
    if state:
        layer.hidden_state = net.tensor(state[0], dtype)
    if state[1:]:
        layer.cell_state = net.tensor(state[1], dtype)
    _set_weights(net, layer, cells)
    net.capturable = False  # nothing says that the layer leaves the host out of a run

    final = x.type.shaped(batch, len(cells), hidden)
    types = [x.type.shaped(batch, time, directions * hidden)] + [final] * len(cells[0].state_sizes)
    return [net.result(layer, type_, dtype, index) for index, type_ in enumerate(types)]


def _set_weights(net: Network, layer: Any, cells: Sequence[Cell]) -> None:
    for index, cell in enumerate(cells):
        for name, is_w, matrix, bias in gate_weights(cell):
            gate = getattr(net.trt.RNNGateType, name)
            net.check_weights(matrix)
            layer.set_weights_for_gate(index, gate, is_w, net.borrowed(matrix, net.product_type))
            layer.set_bias_for_gate(index, gate, is_w, net.borrowed(bias, net.product_type))
