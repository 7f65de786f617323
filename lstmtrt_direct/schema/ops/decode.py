"""A decoder: one step as a subgraph, and a search over it."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from pydantic import NonNegativeInt, PositiveInt

from ..._errors import Error
from ..base import TensorType
from ..dims import Dim, fixed
from ..graph import Graph
from ..op import Op, expect_type
from ..sizes import Sizes

T = TypeVar("T")


class Decode(Op):
    """Feeds a step its own tokens, for at most `max_length` steps, as tf.contrib.seq2seq does.

    The step works on rows: one for each batch entry in a greedy search, and in a beam search row
    `entry * beam_width + beam`. It takes token (rows,), the states, then the context, and gives logits
    (rows, vocabulary) and the new states. States have rows first. The context is anything that stays the same.

    Inputs: start tokens (batch,); a scalar step limit, which `max_length` bounds; the step's initial states and
    its context, already tiled to rows.
    Greedy outputs: ids (batch, max_length), lengths (batch,), logits (batch, max_length, vocabulary).
    Beam outputs: ids (batch, max_length, beam), lengths (batch, beam), scores (batch, max_length, beam), and
    slot lengths (batch, beam).

    A beam search's lengths are `final_state.lengths`. Its slot lengths are what `dynamic_decode` returns third: the
    last step at which each slot held an unfinished beam, whichever beam that was. The greatest is the steps run.

    Lengths count the end token. The search stops when every row has ended or at the limit; from there on
    greedy ids, logits and scores are zero, and beam ids are the end token.
    """

    subgraph_field = "step"

    step: Graph
    end_token: NonNegativeInt
    max_length: PositiveInt
    beam_width: PositiveInt | None = None  # None is a greedy search
    length_penalty: float = 0.0
    after_end: Literal["zero", "continue"] = "zero"  # what a greedy row outputs between its end and the stop

    @property
    def vocabulary(self) -> int:
        return fixed(self.step.infer(Sizes())[self.step.outputs[0]].shape[1])

    def unpack(self, inputs: Sequence[T]) -> tuple[T, T, tuple[T, ...], tuple[T, ...]]:
        """Start tokens, step limit, states and context."""
        context_from = 2 + len(self.step.outputs) - 1
        return inputs[0], inputs[1], tuple(inputs[2:context_from]), tuple(inputs[context_from:])

    def time_axes(self, outputs: Sequence[T]) -> dict[T, int]:
        return {outputs[0]: 1, outputs[2]: 1}

    def batch_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        return inputs[0].shape[0]

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        step = self.step
        if not 1 <= len(step.outputs) <= len(step.inputs) == len(inputs) - 1 or inputs[0].rank != 1:
            raise Error(
                f"a step with {len(step.inputs)} inputs and {len(step.outputs)} outputs does not fit its decoder"
            )
        start, limit, states, context = self.unpack(inputs)
        (batch,) = start.shape
        rows = batch * (self.beam_width or 1)
        expect_type(sizes, start, TensorType(kind="int", shape=(batch,)), "the start tokens")
        expect_type(sizes, limit, TensorType(kind="int", shape=()), "the step limit")
        for port, given in zip(step.inputs, (start.shaped(rows), *states, *context)):
            expect_type(sizes, port.type, given, f"the step's input {port.name!r}")
        types = step.infer(sizes)
        logits, *new_states = (types[value] for value in step.outputs)
        if logits.rank != 2 or logits.kind != "float" or not isinstance(vocabulary := logits.shape[1], int):
            raise Error(f"the step's logits have shape {logits.shape}; expected floats of shape (rows, vocabulary)")
        sizes.same(rows, logits.shape[0], "the rows of the tokens and of the logits")
        if self.end_token >= vocabulary:
            raise Error(f"end_token is {self.end_token}, but the vocabulary has ids 0 to {vocabulary - 1}")
        for index, (old, new) in enumerate(zip(states, new_states)):
            expect_type(sizes, old, old.shaped(rows, *old.shape[1:]), f"the decoder's state {index}")
            expect_type(sizes, new, old, f"the step's new state {index}")
        if self.beam_width is None:
            return start.shaped(batch, self.max_length), start, logits.shaped(batch, self.max_length, vocabulary)
        per_step, lengths = (batch, self.max_length, self.beam_width), start.shaped(batch, self.beam_width)
        return start.shaped(*per_step), lengths, logits.shaped(*per_step), lengths
