"""A cell run over time, or for one step."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from ..._errors import Error
from ..base import TensorType
from ..cell import Cell
from ..dims import Dim
from ..op import Op, expect_type
from ..sizes import Sizes

T = TypeVar("T")


class Recurrent(Op):
    """A cell run over a time-major sequence.

    Inputs: x (time, batch, input); then lengths (batch,) or a mask (time, batch), as `padding` says;
    then, optionally, the initial h and (LSTM) c, each (batch, width). Left out, they are zero.
    Outputs: y (time, batch, output), the final h and (LSTM) the final c.

    y[t] belongs to x[t] in either direction. A padded step leaves the state as it is, and outputs zero or the
    previous output in the order of the run, which is zero before the first real step.
    """

    cell: Cell
    reverse: bool = False
    padding: Literal["none", "lengths", "mask"] = "none"
    padded_output: Literal["zero", "previous"] = "zero"

    @property
    def is_loop(self) -> bool:
        return True

    def unpack(self, inputs: Sequence[T]) -> tuple[T, T | None, tuple[T, ...]]:
        """x, the lengths or mask, and the initial state."""
        if self.padding == "none":
            return inputs[0], None, tuple(inputs[1:])
        return inputs[0], inputs[1], tuple(inputs[2:])

    def sequences(self, inputs: Sequence[T]) -> tuple[T, ...]:
        return tuple(inputs[: 2 if self.padding == "mask" else 1])

    def time_axes(self, outputs: Sequence[T]) -> dict[T, int]:
        return {outputs[0]: 0}

    def batch_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        return inputs[0].shape[1]

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        if len(inputs) < (1 if self.padding == "none" else 2) or inputs[0].rank != 3:
            raise Error(f"a recurrent layer needs a sequence with 3 axes; got {[tensor.shape for tensor in inputs]}")
        x, padding, state = self.unpack(inputs)
        time, batch, _ = x.shape
        expect_type(sizes, x, _floats(time, batch, self.cell.input_size), "the time-major sequence")
        if padding and self.padding == "lengths":
            expect_type(sizes, padding, TensorType(kind="int", shape=(batch,)), "the lengths")
        elif padding:
            expect_type(sizes, padding, TensorType(kind="bool", shape=(time, batch)), "the mask")
        state_types = _state_types(self.cell, batch)
        if state:
            _expect_state(sizes, state, state_types)
        return _floats(time, batch, self.cell.output_size), *state_types


class CellStep(Op):
    """One step. Inputs: x (batch, input), h and (LSTM) c. Outputs: the new h and (LSTM) c."""

    cell: Cell

    def batch_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        return inputs[0].shape[0]

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        if not inputs or inputs[0].rank != 2:
            raise Error(f"a cell needs an input with 2 axes; got {[tensor.shape for tensor in inputs]}")
        batch = inputs[0].shape[0]
        expect_type(sizes, inputs[0], _floats(batch, self.cell.input_size), "the cell's input")
        state_types = _state_types(self.cell, batch)
        _expect_state(sizes, inputs[1:], state_types)
        return state_types


def _floats(*shape: Dim) -> TensorType:
    return TensorType(kind="float", shape=shape)


def _state_types(cell: Cell, batch: Dim) -> tuple[TensorType, ...]:
    return tuple(_floats(batch, width) for width in cell.state_sizes)


def _expect_state(sizes: Sizes, found: Sequence[TensorType], wanted: Sequence[TensorType]) -> None:
    if len(found) != len(wanted):
        raise Error(f"the cell has {len(wanted)} state tensor(s), but {len(found)} were given")
    for name, have, want in zip("hc", found, wanted):
        expect_type(sizes, have, want, f"the state {name}")
