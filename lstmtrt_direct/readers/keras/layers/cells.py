"""Keras's cells, brought into the schema's one layout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from ...._errors import Error, Unsupported
from ....schema import Cell, Conventions, Dim, Value, compose
from ....schema.activation import SIGMOID, TANH
from ....schema.base import NDArray
from ....schema.cell import GATES, CellKind
from ..call import Call, MaskedValue
from ..layer import Child, Layer
from ..table import translates
from ..version import Version
from .activations import ActivationFunction, Function


@translates("Recurrent", "LSTMCell", "GRUCell", "SimpleRNNCell")
class CellLayer(Layer):
    arguments = ("states",)
    units: PositiveInt
    activation: Function = ActivationFunction("tanh", TANH)
    recurrent_activation: Function = ActivationFunction("sigmoid", SIGMOID)
    use_bias: bool = True
    reset_after: bool = False  # files older than the setting reset before
    # These choose among equal computations, or matter only at initialisation.
    implementation: int = 1
    unit_forget_bias: bool = True
    enable_caching_device: Any = None

    @model_validator(mode="after")
    def _check_gates_are_stated(self) -> "CellLayer":
        """Keras always saves this setting, and its default differs between versions."""
        if self.cell_kind != "rnn" and not self.is_cudnn and "recurrent_activation" not in self.model_fields_set:
            raise Unsupported("the setting recurrent_activation is missing")
        return self

    @property
    def cell_kind(self) -> CellKind:
        return "lstm" if "LSTM" in self.saved.kind else "gru" if "GRU" in self.saved.kind else "rnn"

    @property
    def is_cudnn(self) -> bool:
        return self.saved.kind.startswith("CuDNN")

    def state_count(self) -> int:
        return 2 if self.cell_kind == "lstm" else 1

    def translate(self, call: Call) -> list[MaskedValue]:
        return _one_step(call, [self])

    def weight_names(self) -> Sequence[str]:
        return ("kernel", "recurrent_kernel", "bias")[: 3 if self.use_bias else 2]

    def cell(self, input_size: Dim, version: Version) -> Cell:
        kind, units = self.cell_kind, self.units
        gates = len(GATES[kind])
        kernel = self.weight("kernel", input_size, gates * units)
        recurrent_kernel = self.weight("recurrent_kernel", units, gates * units)
        reset_after = kind == "gru" and (self.reset_after or self.is_cudnn)
        changes = []

        # Keras loads the weights of CuDNN layers into plain ones and back, telling them apart by the bias.
        cudnn_layout = self.use_bias and self.weights()[2].shape == (2 * gates * units,)
        if cudnn_layout and (kind == "lstm" or reset_after):
            bias, second_bias = self.weight("bias", 2 * gates * units).reshape(2, -1)
            kernel, recurrent_kernel = _from_cudnn(kernel, gates), _from_cudnn(recurrent_kernel, gates)
            changes.append("The kernels were stored in cuDNN's layout, and are transposed gate by gate.")
        elif reset_after:
            bias, second_bias = self._bias(2, gates * units)
        else:
            bias, second_bias = self._bias(gates * units), None

        reset_bias = None
        if second_bias is not None and reset_after:
            reset_bias = second_bias[2 * units :]
            bias = bias + np.concatenate([second_bias[: 2 * units], np.zeros_like(reset_bias)])
            changes.append("The two biases of the update and reset gates are added; the candidate's stay apart.")
        elif second_bias is not None:
            bias = bias + second_bias
            changes.append("The input and recurrent biases are added.")
        if not self.use_bias:
            changes = ["The layer has no bias, so the cell's is zero."]

        activation = self.activation.in_cell(version)
        gate_activation = self.recurrent_activation.in_cell(version)
        if "hard_sigmoid" in (activation.name, gate_activation.name):
            slope = "x / 6" if version.major == 3 else "0.2 * x"
            changes.append(f"hard_sigmoid is clip({slope} + 0.5, 0, 1), as in Keras {version.major}.")
        return Cell(
            kind=kind,
            input_kernel=kernel,
            recurrent_kernel=recurrent_kernel,
            bias=bias,
            reset_bias=reset_bias,
            activation=activation,
            gate_activation=gate_activation,
            conventions=Conventions(
                framework=str(version), gate_order=GATES[kind], second_bias=second_bias, changes=tuple(changes)
            ),
        )

    def _bias(self, *shape: int) -> NDArray:
        return self.weight("bias", *shape) if self.use_bias else np.zeros(shape, np.float32)


@translates("Recurrent", "StackedRNNCells")
class StackedCells(Layer):
    arguments = ("states",)
    cells: list[Child] = Field(min_length=1)

    def translate(self, call: Call) -> list[MaskedValue]:
        return _one_step(call, self.cells)

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        return {"cells": self.cells}


def _one_step(call: Call, layers: Sequence[Layer]) -> list[MaskedValue]:
    """Cells that are called directly give the last one's output, and then the new states of all."""
    cells = [layer for layer in layers if isinstance(layer, CellLayer)]
    if len(cells) < len(layers):
        raise Unsupported("stacked cells that are called directly must all be built-in ones; wrap them in an RNN")
    x, states = call.tensor.value.cast("float"), [each.value.cast("float") for each in call.keyword_tensors("states")]
    if len(states) != (count := sum(cell.state_count() for cell in cells)):
        raise Error(f"the cell has {count} state tensor(s), but is given {len(states)}")
    new: list[Value] = []
    for layer in cells:
        cell = layer.cell(layer.width(x, -1, "kernel", 0), call.context.version)
        state = compose.cell_step(cell, x, states[len(new) : len(new) + layer.state_count()])
        x, new = state[0], [*new, *state]
    return [MaskedValue(value) for value in (x, *new)]


def _from_cudnn(kernel: NDArray, gates: int) -> NDArray:
    """cuDNN holds each gate's block as (units, inputs), and Keras saves that memory under the usual shape."""
    return np.hstack([block.reshape(block.shape[::-1]).T for block in np.hsplit(kernel, gates)])
