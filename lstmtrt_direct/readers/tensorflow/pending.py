"""Ops that exist only while a graph is read. They keep a meaning visible until it is matched or spelled out."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import Field

from ..._errors import Unsupported
from ...schema import Builder, Cell, Dim, Value, arrays, compose
from ...schema.base import Kind, TensorType
from ...schema.matching import port_of, unless_zero
from ...schema.op import Op
from ...schema.sizes import Sizes

DECODED_STEPS = "decoded_steps_"  # how the name of the time axis of a Padded op starts


class Pending(Op):
    abstract: ClassVar[bool] = True
    types: tuple[TensorType, ...]

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return self.types

    def lower(self, value: Value) -> Value:
        """One of this op's outputs, in terms of other ops."""
        raise NotImplementedError


class Unavailable(Pending):
    """A tensor that has a type and a shape, but entries that no output may depend on."""

    abstract: ClassVar[bool] = True
    why: str

    def lower(self, value: Value) -> Value:
        raise Unsupported(self.why)


class Carried(Unavailable):
    """A loop variable, as one step sees it."""

    abstract: ClassVar[bool] = True
    why: str = "a variable of this while loop is used in a way that is not translated"


class TopK(Pending):
    """The largest entries along the last axis, and their indices."""

    abstract: ClassVar[bool] = True

    def lower(self, value: Value) -> Value:
        return arrays.top_k(value.inputs[0], value.shape[-1])[port_of(value)]


class BeamChoices(Unavailable):
    """The tokens or the parents that a beam search chose at each step. Inputs: its final ids and lengths."""

    abstract: ClassVar[bool] = True
    why: str = "the choices of a beam search are available only after back-tracking; use its predicted_ids"
    role: str
    end_token: int


class Padded(Pending):
    """A decoder's output, whose time axis goes by a name while the graph is read, so that its uses can be seen."""

    abstract: ClassVar[bool] = True

    def lower(self, value: Value) -> Value:
        return value.inputs[0]


class Zeros(Pending):
    """A zero state. As a constant it would be folded into the first step of an unrolled cell, and hide that cell."""

    abstract: ClassVar[bool] = True
    gives_zeros = True

    def lower(self, value: Value) -> Value:
        return compose.full(value.builder, value.shape, 0.0)


class Reverse(Pending):
    """Inputs: x and, to reverse each row within its length, the lengths."""

    abstract: ClassVar[bool] = True
    axis: int
    batch_axis: int | None = None

    def lower(self, value: Value) -> Value:
        x, *lengths = value.inputs
        if self.batch_axis is None:
            return x.flip(self.axis)
        time = arrays.along(compose.arange(value.builder, x.shape[self.axis]), self.axis, x.rank)
        length = arrays.along(lengths[0], self.batch_axis, x.rank)
        return x.take_along(compose.where(time < length, length - 1 - time, time), self.axis)


class GatherNd(Pending):
    abstract: ClassVar[bool] = True

    def lower(self, value: Value) -> Value:
        table, indices = value.inputs
        return arrays.gather_nd(table, indices)


class BlockLstm(Pending):
    """Inputs: x, a scalar count of steps to run, h and c. Outputs: h and c at every step, zero past that count."""

    abstract: ClassVar[bool] = True
    cell: Cell
    runs: dict[Any, Any] = Field(default_factory=dict)  # lengths -> y, h and c, so that those share one node

    def lower(self, value: Value) -> Value:
        x, steps, *state = value.inputs
        if port_of(value) == 1:
            raise Unsupported("the cell state is available after the last step only, not at every step")
        return compose.recurrent(self.cell, x, unless_zero(state), lengths=steps.broadcast(x.shape[1]))[0]


def unavailable(builder: Builder, kind: Kind, shape: Sequence[Dim], why: str) -> Value:
    return builder.apply(Unavailable(types=(TensorType(kind=kind, shape=tuple(shape)),), why=why))[0]


def lowering(value: Value) -> Value | None:
    """The alias, for `substitute`, that spells out every pending op."""
    if value.node is None or not isinstance(op := value.node.op, Pending):
        return None
    with value.builder.at(value.node.origin):
        return op.lower(value)
