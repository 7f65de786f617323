"""Cells run over time: masks, initial and carried state, and direction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ...._errors import Error, Unsupported
from ....schema import Cell, Value, compose
from ....schema.base import STORED_TYPE
from ..call import Call, Context, MaskedValue
from ..layer import Child, Layer, SteppedCell, expect_rank
from ..table import translates
from ..version import Version
from .cells import CellLayer, StackedCells
from .stepping import run_steps


@dataclass(frozen=True)
class Run:
    output: Value  # the last step's, or every step's: time-major, and in the input's order
    states: list[Value]


class Recurrence(Layer):
    arguments = ("initial_state",)
    return_sequences: bool = False
    return_state: bool = False
    go_backwards: bool = False
    stateful: bool = False
    unroll: bool = False
    time_major: bool = False
    zero_output_for_mask: bool = False
    num_constants: Literal[0, None] = None
    use_cudnn: Any = None

    def cell_layers(self) -> Sequence[Layer]:
        raise NotImplementedError

    def translate(self, call: Call) -> list[MaskedValue]:
        x, initial_state = split_inputs(call)
        run = self.run(call.context, x, initial_state, self.zero_output_for_mask)
        y = run.output.flip(0) if self.return_sequences and self.go_backwards else run.output
        return self.results(call, [y], run.states)

    def results(self, call: Call, outputs: Sequence[Value], states: Sequence[Value]) -> list[MaskedValue]:
        context, mask = call.context, call.onward_mask
        if self.return_sequences:
            # From 3.16 on, a mask ends at the first recurrent layer.
            mask = None if mask is None or context.since(3, 16) else mask
            tensors = [MaskedValue(self._swapped(context, y), mask) for y in outputs]
        else:
            tensors = [MaskedValue(y) for y in outputs]
        return tensors + [MaskedValue(state) for state in states if self.return_state]

    def run(self, context: Context, x: MaskedValue, initial_state: Sequence[Value], zero_output: bool) -> Run:
        layers = self.cell_layers()
        if isinstance(layers[0], CellLayer):
            expect_rank(x.value, 3)
        y = self._swapped(context, x.value.cast("float") if isinstance(layers[0], CellLayer) else x.value)
        mask = None if x.mask is None else self._swapped(context, _step_mask(x.mask))
        given = self._by_cell(initial_state, context.version)
        is_carried = self._is_carried(context, bool(initial_state))
        fill: Literal["zero", "previous"] = "zero" if zero_output else "previous"

        sequences, starts, finals = [], [], []
        for layer, start in zip(layers, given):
            cell = layer if isinstance(layer, SteppedCell) else self._cell(layer, y, context.version)
            if isinstance(cell, SteppedCell) and not start:
                start = cell.first_states(context, y.shape[1], y.shape[2:])
            carried = _state_inputs(context, cell, y, start) if is_carried else []
            if carried:
                start = _start(carried, start) if initial_state else carried
            run = (
                partial(run_steps, context, cell) if isinstance(cell, SteppedCell) else partial(compose.recurrent, cell)
            )
            y, *final = run(y, start, reverse=self.go_backwards, mask=mask, padded_output=fill)
            context.states += zip(carried, final)
            sequences.append(y)
            starts.append(start)
            finals.append(final)

        output = y if self.return_sequences else finals[-1][0]
        if any(isinstance(layer, SteppedCell) for layer in layers):
            if mask is not None and _repeats_state(context.version):
                raise Unsupported(f"a custom cell is given a mask, whose rules differ in {context.version}")
            output = y if self.return_sequences else y.index(0, 0 if self.go_backwards else -1)
        elif mask is not None and _repeats_state(context.version) and not self.unroll:
            # What these versions repeat is not the previous output but the first of all the states.
            first = -1 if _reverses_stack(context.version) else 0
            start = [] if mask.shape[0] == context.decoded_time else starts[first]
            repeated = self._state_sequence(sequences[first], mask, start)
            repeated = repeated if self.return_sequences else finals[first][0]
            output = repeated if sequences[first] is y else compose.where(self._is_real(mask), output, repeated)
        elif mask is not None and not self.return_sequences and zero_output:
            output = compose.where(self._is_real(mask), output, 0.0)
        elif mask is not None and not self.return_sequences and starts[-1]:
            output = compose.where(mask.reduce("max", [0]).unsqueeze(-1), output, 0.0)
        ordered = finals[::-1] if self.return_state and self._states_reversed(context.version) else finals
        return Run(output, [state for final in ordered for state in final])

    def _swapped(self, context: Context, x: Value) -> Value:
        return x if self.time_major else context.swap_batch_and_time(x)

    def _cell(self, layer: Layer, x: Value, version: Version) -> Cell:
        if not isinstance(layer, CellLayer):
            raise Unsupported(f"its cell is a {layer.saved.kind}, which is not a cell")
        return layer.cell(layer.width(x, -1, "kernel", 0), version)

    def _states_reversed(self, version: Version) -> bool:
        if len(self.cell_layers()) > 1 and version.is_tf_keras and _reverses_stack(version):
            raise Unsupported(f"{version} does not tell the order of stacked cells' states; save it with a later one")
        return _reverses_stack(version)

    def _by_cell(self, states: Sequence[Value], version: Version) -> list[list[Value]]:
        layers = self.cell_layers()
        if not states:
            return [[] for _ in layers]
        if len(layers) == 1 and isinstance(layers[0], SteppedCell):
            return [list(states)]
        counts = [layer.state_count() if isinstance(layer, CellLayer | SteppedCell) else 0 for layer in layers]
        if len(states) != sum(counts):
            raise Error(f"the layer has {sum(counts)} state tensor(s), but its initial state has {len(states)}")
        step = -1 if self._states_reversed(version) else 1
        remaining = iter(states)
        return [[next(remaining) for _ in range(count)] for count in counts[::step]][::step]

    def _is_carried(self, context: Context, has_initial: bool) -> bool:
        """Whether the state goes from call to call. Only tf.keras prefers that state to an initial one."""
        if not self.stateful or (has_initial and not context.version.is_tf_keras):
            return False
        if has_initial and len(self.cell_layers()) > 1:
            raise Unsupported("stacked cells cannot be stateful and take an initial state too")
        if id(self) in context.stateful_layers:
            raise Unsupported("a stateful layer is called more than once; give each call a layer of its own")
        context.stateful_layers.add(id(self))
        return True

    def _is_real(self, mask: Value) -> Value:
        """The mask, shaped to choose among outputs."""
        return (mask if self.return_sequences else mask.index(0, 0 if self.go_backwards else -1)).unsqueeze(-1)

    def _state_sequence(self, y: Value, mask: Value, start: Sequence[Value]) -> Value:
        """h after each step: y, but with the initial h in place of the zeros before the first real step."""
        if not start or not self.return_sequences:
            return y
        length = mask.shape[0]
        step = compose.arange(y.builder, length).unsqueeze(1)
        step = step.flip(0) if self.go_backwards else step
        first_real = compose.where(mask, step, length).reduce("min", [0], keep=True)
        return compose.where((step < first_real).unsqueeze(-1), start[0], y)


@translates("Recurrent", "LSTM", "GRU", "SimpleRNN", "CuDNNLSTM", "CuDNNGRU")
class RecurrentLayer(Recurrence, CellLayer):
    def cell_layers(self) -> Sequence[Layer]:
        return [self]

    def run(self, context: Context, x: MaskedValue, initial_state: Sequence[Value], zero_output: bool) -> Run:
        if self.is_cudnn and x.mask is not None:
            raise Unsupported("a CuDNN layer is given a mask, which Keras does not support")
        return super().run(context, x, initial_state, zero_output)


@translates("Recurrent", "RNN")
class RNN(Recurrence):
    cell: Child

    def parts(self) -> Mapping[str, Layer]:
        return {"cell": self.cell}

    def cell_layers(self) -> Sequence[Layer]:
        return self.cell.cells if isinstance(self.cell, StackedCells) else [self.cell]


def split_inputs(call: Call) -> tuple[MaskedValue, list[Value]]:
    """The sequence, with the mask that the cells heed, and the initial state, which Keras 2 lists after it."""
    x, *listed = call.tensors
    states = [state.value.cast("float") for state in listed or call.keyword_tensors("initial_state")]
    context = call.context
    if states and x.mask is not None and context.version.major == 3 and not call.unmasked:
        place = "/".join(context.path)
        context.builder.note("unused", f"the mask of {place}: Keras 3 ignores it when an initial state is given")
        x = MaskedValue(x.value)
    return x, states


def _step_mask(mask: Value) -> Value:
    mask = mask.squeeze(-1) if mask.rank == 3 and mask.shape[-1] == 1 else mask
    if mask.rank != 2:
        raise Unsupported(f"its mask has shape {mask.shape}; a recurrent layer takes one entry for each row and step")
    return mask


def _state_inputs(context: Context, cell: Cell | SteppedCell, x: Value, first: Sequence[Value]) -> list[Value]:
    """New inputs for the state of a stateful layer."""
    name, builder = "_".join(context.path), context.builder
    if isinstance(cell, SteppedCell):
        return [builder.input(f"{name}_state", STORED_TYPE[state.kind], state.shape) for state in first]
    sizes = zip("hc", cell.state_sizes)
    return [builder.input(f"{name}_{letter}", "float32", (x.shape[1], width)) for letter, width in sizes]


def _start(carried: list[Value], initial: list[Value]) -> list[Value]:
    """tf.keras takes the initial state for as long as the carried one is all zero."""
    has_run = (~compose.concat(carried, 1).equal(0.0)).reduce("max", [0, 1], keep=True)
    return [compose.where(has_run, old, new) for old, new in zip(carried, initial)]


def _repeats_state(version: Version) -> bool:
    return version.number < ((2, 2, 4) if version.is_tf_keras else (2, 2, 5))


def _reverses_stack(version: Version) -> bool:
    return version.number < (2, 2, 3)
