"""ConvLSTM1D, ConvLSTM2D and ConvLSTM3D."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from ...._errors import Unsupported
from ....schema import Dim, Value, compose, ops
from ....schema.activation import TANH, Activation
from ....schema.base import NDArray
from ..call import Context, MaskedValue
from ..layer import Layer, SteppedCell, expect_rank
from ..table import in_each_rank, translates
from .activations import ActivationFunction, Function
from .convolution import Convolution, channels_in_front
from .recurrent import Recurrence, Run


@translates("Recurrent", *in_each_rank("ConvLSTM{}D"))
class ConvLSTM(Recurrence, SteppedCell, Convolution):
    """It is its own cell. Within the loop the channels come first, so that no step transposes its state."""

    filters: PositiveInt
    padding: Literal["valid", "same"] = "valid"
    groups: Literal[1] = 1
    time_major: Literal[False] = False
    activation: Function = ActivationFunction("tanh", TANH)
    recurrent_activation: Function  # its default differs between versions, but Keras always saves it
    unit_forget_bias: bool = True

    def kernel_names(self) -> Sequence[str]:
        return ("kernel", "recurrent_kernel")

    def cell_layers(self) -> Sequence[Layer]:
        return [self]

    def state_count(self) -> int:
        return 2

    def run(self, context: Context, x: MaskedValue, initial_state: Sequence[Value], zero_output: bool) -> Run:
        expect_rank(x.value, self.rank + 3)
        if self.stateful and initial_state and context.version.major == 2:
            raise Unsupported("it is stateful and is given an initial state too; leave out one of the two")
        is_last = self.data_format != "channels_first"
        frames = MaskedValue((x.value.move(-1, 2) if is_last else x.value).cast("float"), x.mask)
        # Before Keras 3, this layer ignores zero_output_for_mask.
        zero_output = zero_output and context.version.major == 3
        run = super().run(context, frames, [self.channels_first(state) for state in initial_state], zero_output)
        output = run.output.move(-1 - self.rank, -1) if is_last else run.output
        return Run(output, [self.channels_as_given(state) for state in run.states])

    def first_states(self, context: Context, batch: Dim, features: Sequence[Dim]) -> list[Value]:
        frame = compose.full(context.builder, (batch, *features), 0.0)
        space = self._from_input(frame, context).shape[2:]
        return [compose.full(context.builder, (batch, self.filters, *space), 0.0)] * 2

    def step(self, context: Context, x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        h, c = states
        sums = self._from_input(x, context) + self._from_state(h, context)
        i, f, g, o = (sums.narrow(1, gate * self.filters, self.filters) for gate in range(4))
        i, f, o = (self._activated(self.recurrent_activation, gate, context) for gate in (i, f, o))
        c = f * c + i * self._activated(self.activation, g, context)
        h = o * self._activated(self.activation, c, context)
        return h, [h, c]

    def _from_input(self, x: Value, context: Context) -> Value:
        kernel = self._kernel("kernel", self.width(x, 1, "kernel", -2), context)
        return self.slide(x, kernel, self.bias(4 * self.filters), 1)

    def _from_state(self, h: Value, context: Context) -> Value:
        """Strides and dilations apply to the input alone."""
        ones = (1,) * self.rank
        op = ops.Convolve(
            kernel=channels_in_front(self._kernel("recurrent_kernel", self.filters, context)),
            bias=np.zeros(4 * self.filters, np.float32),
            strides=ones,
            dilations=ones,
            pads=tuple(map(compose.same_padding, h.shape[2:], self.geometry()[0], ones)),
        )
        return h.apply(op)

    def _kernel(self, name: str, channels: Dim, context: Context) -> NDArray:
        return self.unflipped(self.weight(name, *self.geometry()[0], channels, 4 * self.filters), context)

    def _activated(self, function: ActivationFunction, x: Value, context: Context) -> Value:
        """A function such as softmax sees the axes in the layer's own order."""
        if isinstance(function.definition, Activation):
            return function(x, context)
        return self.channels_first(function(self.channels_as_given(x), context))
