"""The general loop: one step as a subgraph, run over time."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import NonNegativeInt

from ..._errors import Error
from ..._limits import check_tensor_size
from ..base import TensorType
from ..dims import Dim
from ..graph import Graph
from ..op import Op, expect_type
from ..sizes import Sizes

T = TypeVar("T")


class Scan(Op):
    """Runs `body` for `steps` steps, and hands its states from each step to the next.

    Inputs: the `carried` initial states; the `scanned` sequences, each (steps, ...); then the context, which is
    anything that stays the same. The body takes the states, this step's entry of each sequence, and the context. It
    gives the new states, which keep their types, and then this step's outputs.
    Outputs: the final states; then each of the step's outputs at all steps, (steps, ...).

    Entry t of an output belongs to entry t of the sequences in either direction.

    With `stops`, the last state is a boolean scalar, and no step is taken once it is true. The outputs of the steps
    that are not taken are zero.
    """

    subgraph_field = "body"

    body: Graph
    steps: Dim
    carried: NonNegativeInt
    scanned: NonNegativeInt
    reverse: bool = False
    stops: bool = False

    def unpack(self, inputs: Sequence[T]) -> tuple[tuple[T, ...], tuple[T, ...], tuple[T, ...]]:
        """The states, the sequences and the context, among the node's inputs or the body's."""
        context_from = self.carried + self.scanned
        return tuple(inputs[: self.carried]), tuple(inputs[self.carried : context_from]), tuple(inputs[context_from:])

    def split(self, outputs: Sequence[T]) -> tuple[tuple[T, ...], tuple[T, ...]]:
        """The states and the rest, among the node's outputs or the body's."""
        return tuple(outputs[: self.carried]), tuple(outputs[self.carried :])

    def sequences(self, inputs: Sequence[T]) -> tuple[T, ...]:
        return self.unpack(inputs)[1]

    def time_axes(self, outputs: Sequence[T]) -> dict[T, int]:
        return dict.fromkeys(self.split(outputs)[1], 0)

    def time_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        return self.steps

    def batch_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        """A convention only: the first axis of a step's entry, or else of a state."""
        states, sequences, _ = self.unpack(inputs)
        shapes = [*(each.shape[1:] for each in sequences), *(each.shape for each in states)]
        return next((shape[0] for shape in shapes if len(shape) > 1), None)

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        body = self.body
        fits_inputs = self.carried + self.scanned <= len(inputs) == len(body.inputs)
        if not fits_inputs or len(body.outputs) < max(self.carried, 1):
            raise Error(f"a body with {len(body.inputs)} inputs and {len(body.outputs)} outputs does not fit its loop")
        sizes.require(self.steps, ">=", 1, "a loop takes at least one step")
        if isinstance(self.steps, int):
            check_tensor_size("the steps of a loop", [self.steps])
        states, sequences, context = self.unpack(inputs)
        for sequence in sequences:
            if not sequence.rank:
                raise Error("a loop runs over a scalar, which has no steps")
            sizes.same(self.steps, sequence.shape[0], "the steps of a loop and of a sequence that it runs over")
        entries = [sequence.shaped(*sequence.shape[1:]) for sequence in sequences]
        for port, given in zip(body.inputs, (*states, *entries, *context)):
            expect_type(sizes, given, port.type, f"the loop's input {port.name!r}")
        if self.stops and states[-1:] != (TensorType(kind="bool", shape=()),):
            raise Error("the last state of a loop that stops must be a boolean scalar")
        types = body.infer(sizes)
        new_states, outputs = self.split([types[value] for value in body.outputs])
        for index, (old, new) in enumerate(zip(states, new_states)):
            expect_type(sizes, new, old, f"the loop's state {index} after a step")
        return *states, *(output.shaped(self.steps, *output.shape) for output in outputs)
