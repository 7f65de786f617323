"""Writes a loop over time as a Scan node, from a Python function for one step."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from .._errors import Error
from . import compose, ops
from .base import STORED_TYPE
from .builder import Builder
from .dims import Dim
from .value import Value

# (states, this step's entries) -> (new states, this step's outputs)
Step: TypeAlias = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]


class Scanned(NamedTuple):
    states: list[Value]  # after the last step
    outputs: list[Value]  # (steps, ...)


class LoopBody:
    """A Scan node under construction, for readers that cannot hand `scan` a function.

    Ask for states and entries in any order, compute with them and with any outer values, and `finish`.
    """

    def __init__(self, builder: Builder, steps: Dim) -> None:
        self.outer, self.builder, self.steps = builder, builder.subgraph(), steps
        self._states: dict[Value, Value] = {}  # the body's input -> the initial state
        self._entries: dict[Value, Value] = {}  # the body's input -> the sequence

    def state(self, initial: Value) -> Value:
        """What a new state holds when a step starts."""
        value = self.builder.input("state", STORED_TYPE[initial.kind], initial.shape)
        self._states[value] = initial
        return value

    def entry(self, sequence: Value) -> Value:
        """This step's entry of a time-major sequence."""
        value = self.builder.input("entry", STORED_TYPE[sequence.kind], sequence.shape[1:])
        self._entries[value] = sequence
        return value

    def finish(
        self, new_states: Sequence[Value], outputs: Sequence[Value], *, reverse: bool = False, stops: bool = False
    ) -> Scanned:
        """Add the node. `new_states` are in the order in which the states were asked for."""
        if len(new_states) != len(self._states):
            raise Error(f"a step takes {len(self._states)} state tensor(s), but gives {len(new_states)}")
        graph = self.builder.graph([*new_states, *outputs])
        context = {inner: outer for outer, inner in self.builder.captured.items()}
        given = self._states | self._entries | context
        ports = {port.value: port for port in graph.inputs}
        op = ops.Scan(
            body=graph.model_copy(update={"inputs": tuple(ports[value.id] for value in given)}),
            steps=self.steps,
            carried=len(self._states),
            scanned=len(self._entries),
            reverse=reverse,
            stops=stops,
        )
        states, stacked = op.split(self.outer.apply(op, *given.values()))
        return Scanned(list(states), list(stacked))


def scan(
    step: Step,
    states: Sequence[Value],
    sequences: Sequence[Value] = (),
    *,
    steps: Dim | None = None,
    reverse: bool = False,
    lengths: Value | None = None,
    mask: Value | None = None,
    padded_output: Literal["zero", "previous"] = "zero",
    stop: Callable[[list[Value]], Value] | None = None,
) -> Scanned:
    """Run `step` over time-major sequences, or `steps` times. It is called once, and may use any outer value.

    With lengths (batch,) or a mask (time, batch), every state and output has the batch first. A padded step then
    leaves the states as they are, and outputs zero or the previous output of the run, as in a Recurrent node.

    `stop` turns the states into a boolean scalar. It is asked before each step, and once it is true the states stay
    as they are and the outputs are zero.
    """
    if lengths is not None and mask is not None:
        raise Error("a loop takes lengths or a mask, not both")
    if steps is None and not sequences:
        raise Error("a loop needs a sequence or a number of steps")
    builder = [*sequences, *states][0].builder
    body = LoopBody(builder, sequences[0].shape[0] if steps is None else steps)
    if lengths is not None:
        mask = compose.arange(builder, body.steps).unsqueeze(1) < lengths
    old = [body.state(state) for state in states]
    new, outputs = map(list, step(list(old), [body.entry(sequence) for sequence in sequences]))
    if mask is not None and len(new) == len(old):
        is_real = body.entry(mask)
        new = [_by_row(is_real, after, before) for after, before in zip(new, old)]
        if padded_output == "previous":
            shown = [body.state(_zero(builder, output).broadcast(*output.shape)) for output in outputs]
            outputs = [_by_row(is_real, output, previous) for output, previous in zip(outputs, shown)]
            new += outputs
    if stop is not None:
        body.state(stop(list(states)))
        new.append(stop(new[: len(states)]))
    final, stacked = body.finish(new, outputs, reverse=reverse, stops=stop is not None)
    if mask is not None and padded_output == "zero":
        stacked = [_by_row(mask, sequence, _zero(builder, sequence)) for sequence in stacked]
    return Scanned(final[: len(states)], stacked)


def _zero(builder: Builder, like: Value) -> Value:
    return builder.operand(0, like.kind)


def _by_row(is_real: Value, yes: Value, no: Value) -> Value:
    return compose.where(is_real.reshape(*is_real.shape, *[1] * (yes.rank - is_real.rank)), yes, no)
