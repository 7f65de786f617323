"""The RNNv2 layer, by the equations in TensorRT's header."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ..._errors import Error
from .kernels import Kernel, choose, read_weights, simulates
from .tensors import Array


@dataclass(frozen=True)
class _Gates:
    """One direction of one level: by a gate's name and `is_w`, its matrix and its bias."""

    weights: dict[tuple[str, bool], tuple[Array, Array]]

    def part(self, gate: str, is_w: bool, x: Array) -> Any:
        matrix, bias = self.weights[gate, is_w]
        return x @ matrix.reshape(len(bias), -1).T + bias

    def total(self, gate: str, x: Array, h: Array) -> Any:
        return self.part(gate, True, x) + self.part(gate, False, h)


_Step = Callable[[_Gates, Array, Array, Array], tuple[Array, Array]]  # from x, h and c to h and c


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _lstm(gates: _Gates, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    i, f, o = (_sigmoid(gates.total(gate, x, h)) for gate in ("INPUT", "FORGET", "OUTPUT"))
    c = f * c + i * np.tanh(gates.total("CELL", x, h))
    return o * np.tanh(c), c


def _gru(gates: _Gates, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    z, r = (_sigmoid(gates.total(gate, x, h)) for gate in ("UPDATE", "RESET"))
    candidate = np.tanh(gates.part("HIDDEN", True, x) + r * gates.part("HIDDEN", False, h))
    return (1 - z) * candidate + z * h, c


_OPERATIONS: dict[str, tuple[tuple[str, ...], _Step]] = {
    "LSTM": (("INPUT", "FORGET", "OUTPUT", "CELL"), _lstm),
    "GRU": (("UPDATE", "RESET", "HIDDEN"), _gru),
    "TANH": (("INPUT",), lambda gates, x, h, c: (np.tanh(gates.total("INPUT", x, h)), c)),
    "RELU": (("INPUT",), lambda gates, x, h, c: (np.maximum(gates.total("INPUT", x, h), 0), c)),
}


def _read_gates(layer: Any, index: int, names: tuple[str, ...]) -> _Gates:
    gate_types = import_module(type(layer.op).__module__).RNNGateType

    def read(getter: Any, name: str, is_w: bool) -> Array:
        return read_weights(getter(index, getattr(gate_types, name), is_w))

    return _Gates(
        {
            (name, is_w): (read(layer.get_weights_for_gate, name, is_w), read(layer.get_bias_for_gate, name, is_w))
            for name in names
            for is_w in (True, False)
        }
    )


def _named_inputs(layer: Any) -> list[Any]:
    """The layer does not say at which positions it keeps its optional inputs."""
    cell_state = layer.cell_state if layer.op.name == "LSTM" else None
    return [layer.get_input(0), layer.seq_lengths, layer.hidden_state, cell_state]


@simulates("RNN_V2", "IRNNv2Layer", _named_inputs)
def _rnn_v2(layer: Any) -> Kernel:
    choose({"LINEAR": None}, layer.input_mode)
    names, step = choose(_OPERATIONS, layer.op)
    directions = choose({"UNIDIRECTION": 1, "BIDIRECTION": 2}, layer.direction)
    cells = [_read_gates(layer, index, names) for index in range(layer.num_layers * directions)]
    hidden, time = layer.hidden_size, layer.max_seq_length

    def run(x: Array, lengths: Array | None, h: Array | None, c: Array | None) -> tuple[Array, Array, Array]:
        state_shape = (len(x), len(cells), hidden)
        h, c = (np.zeros(state_shape, np.float32) if given is None else given.copy() for given in (h, c))
        lengths = np.full(len(x), time) if lengths is None else lengths
        if x.ndim != 3 or x.shape[1] != time or not h.shape == c.shape == state_shape:
            raise Error(f"input {x.shape} and state {h.shape} do not suit {len(cells)} cells over {time} steps")
        if not 1 <= lengths.min() <= lengths.max() <= time:
            raise Error(f"its lengths run from {lengths.min()} to {lengths.max()}; they must lie in 1..{time}")
        for first in range(0, len(cells), directions):
            y = np.zeros((len(x), time, directions, hidden), np.float32)
            for direction, slot in enumerate(range(first, first + directions)):
                for t in reversed(range(time)) if direction else range(time):
                    rows = t < lengths
                    h[rows, slot], c[rows, slot] = step(cells[slot], x[rows, t], h[rows, slot], c[rows, slot])
                    y[rows, t, direction] = h[rows, slot]
            x = y.reshape(len(x), time, -1)
        return x, h, c

    return run
