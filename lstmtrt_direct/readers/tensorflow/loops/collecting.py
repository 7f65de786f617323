"""Loop variables that gain an element in each step. The loop outputs the elements, and does not carry the whole."""

from dataclasses import dataclass

from ...._errors import Unsupported
from ....schema import Dim, Value, compose
from ..control_flow import LoopVariable, lengthening
from ..graph import TensorRef
from ..ops import Result
from ..ops.tensor_arrays import Stacked, Written, contents
from ..pending import Padded
from ..shapes import number_in
from .body import Body
from .counters import Progression, progression


@dataclass(frozen=True)
class Collected:
    body: Body
    element: Value

    @property
    def room(self) -> Dim | None:
        """How many steps' elements fit, if the variable has a size of its own."""
        return None

    @property
    def starts_as_zeros(self) -> bool:
        """Whether a step that is not taken leaves zeros."""
        return False

    def result(self, sequence: Value, taken: Value | None) -> Result:
        """The variable after the loop. `taken` counts the steps, if the loop may stop early."""
        raise NotImplementedError

    def _grown(self, whole: Value, axis: int, taken: Value | None) -> Value:
        """TensorFlow's result ends where the loop stopped. Ours is padded, which only some ops may see."""
        if taken is None:
            return whole
        whole.builder.note("changed", f"the outputs of {self.body.frame.name} are padded with zeros after it stops")
        shape = list(whole.shape)
        shape[axis] = self.body.reading.padded_steps(shape[axis])
        return whole.builder.apply(Padded(types=(whole.type.shaped(*shape),)), whole)[0]


@dataclass(frozen=True)
class _LastOnly(Collected):
    def result(self, sequence: Value, taken: Value | None) -> Result:
        return Stacked(sequence.slice(0, -1) if taken is None else sequence.take(taken - 1).unsqueeze(0))


@dataclass(frozen=True)
class _InOrder(Collected):
    """A TensorArray that is written forwards or backwards."""

    index: Progression
    size: Dim | None
    before: Value | None  # what it holds when the loop starts

    @property
    def room(self) -> Dim | None:
        if self.size is None:
            return None
        return self.size - self.index.start if self.index.stride > 0 else self.index.start + 1

    @property
    def starts_as_zeros(self) -> bool:
        return self.size is not None and self.before is None

    def result(self, sequence: Value, taken: Value | None) -> Result:
        steps, *element = sequence.shape
        first = self.index.start if self.index.stride > 0 else self.index.start - steps + 1
        size = first + steps if self.size is None else self.size
        before = self.before
        if before is not None and self.size is None:
            self.body.builder.sizes.same(before.shape[0], first, "the length of a TensorArray and its next index")
        elif before is not None and taken is not None:
            kept = before.narrow(0, self.index.start, steps, self.index.stride)
            was_taken = compose.arange(sequence.builder, steps) < taken
            sequence = compose.where(was_taken.reshape(steps, *[1] * len(element)), sequence, kept)
        if self.index.stride < 0:
            sequence = sequence.flip(0)
        if before is None:
            whole = compose.pad(sequence, 0, first, size - first - steps)
        else:
            ends = [(0, first), (first + steps, size - first - steps)]
            front, back = ([before.narrow(0, start, count)] if count != 0 else [] for start, count in ends)
            whole = compose.concat([*front, sequence, *back], 0)
        return Stacked(whole if self.size is not None else self._grown(whole, 0, taken))


@dataclass(frozen=True)
class _Joined(Collected):
    """A tensor that each step makes longer with tf.concat."""

    axis: int
    before: Value

    def result(self, sequence: Value, taken: Value | None) -> Result:
        shape = list(self.element.shape)
        shape[self.axis] *= sequence.shape[0]
        joined = compose.concat([self.before, sequence.move(0, self.axis).reshape(*shape)], self.axis)
        return self._grown(joined, self.axis, taken)


def collected(body: Body, variable: LoopVariable) -> Collected | None:
    """None if the variable has to be carried."""
    if joined := _joined(body, variable):
        return joined
    written = body.result(variable.next)
    if not isinstance(written, Written):
        return None
    old, index = body.result(TensorRef(variable.merge)), progression(body, written.index)
    if written.before is old and written.keeps_last_only:
        return _LastOnly(body, written.element)
    strides = (1,) if written.size is None else (1, -1)
    if written.before is old and index is not None and index.stride in strides:
        return _InOrder(body, written.element, index, written.size, contents(body.outer.result(variable.initial)))
    if not isinstance(old, Stacked):
        raise Unsupported("a loop must fill an empty TensorArray in order, with one element in each step")
    return None


def _joined(body: Body, variable: LoopVariable) -> _Joined | None:
    if (node := lengthening(body.graph, variable)) is None:
        return None
    before = body.initial(variable)
    axis = before.axis(number_in(body.value(node.inputs[-1]), "the axis"))
    return _Joined(body, compose.concat([body.value(each) for each in node.inputs[1:-1]], axis), axis, before)
