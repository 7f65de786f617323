"""A tensor of a model under construction, with NumPy-like operators. Axes may be negative here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._errors import Error
from . import dims, ops
from .activation import Activation
from .base import Kind, NDArray, TensorType, map_dims
from .dims import Dim, Shape, Symbolic
from .graph import Node
from .op import PlainOp
from .ops.elementwise import BinaryName, UnaryName
from .ops.reductions import ReduceName

if TYPE_CHECKING:
    from .builder import Builder

Operand: TypeAlias = "Value | NDArray | Symbolic | float"
_PROMOTION: tuple[Kind, ...] = ("bool", "int", "float")


class Value:
    """`==` is identity, so that values can be dict keys; compare entries with `equal`."""

    __array_ufunc__ = None  # array + value comes here, not to NumPy

    def __init__(
        self, builder: Builder, id: int, type: TensorType, node: Node | None = None, inputs: tuple[Value, ...] = ()
    ) -> None:
        self.builder, self.id, self._type = builder, id, type
        self.node, self.inputs = node, inputs  # what made it; None for an input of the graph

    @property
    def type(self) -> TensorType:
        return map_dims(self._type, self.builder.sizes.resolve) if self.builder.sizes.solved else self._type

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def kind(self) -> Kind:
        return self._type.kind

    @property
    def rank(self) -> int:
        return self._type.rank

    @property
    def array(self) -> NDArray | None:
        """The entries, if this is a constant."""
        return self.node.op.value if self.node and isinstance(self.node.op, ops.Constant) else None

    def __repr__(self) -> str:
        return f"<{self.kind} tensor of shape {self.shape}>"

    def apply(self, op: PlainOp, *others: Value) -> Value:
        return self.builder.apply(op, self, *others)[0]

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis counted from the front, of this tensor with `extra` more axes."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise Error(f"a tensor of shape {self.shape} has no axis {axis}")
        return int(axis) % rank

    # Arithmetic

    def cast(self, kind: Kind) -> Value:
        return self if kind == self.kind else self.apply(ops.Cast(kind=kind))

    def unary(self, function: UnaryName) -> Value:
        return self.apply(ops.Unary(function=function))

    def activate(self, activation: Activation) -> Value:
        return self if activation.name == "linear" else self.apply(ops.Activate(activation=activation))

    def binary(self, function: BinaryName, other: Operand) -> Value:
        """Mixed kinds are promoted from bool to int to float."""
        other = self.builder.operand(other)
        least: Kind = "bool" if function in ("and", "or", "xor") else "float" if function in ("div", "pow") else "int"
        kind = promoted(least, self.kind, other.kind)
        return self.cast(kind).apply(ops.Binary(function=function), other.cast(kind))

    def __add__(self, other: Operand) -> Value:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary("sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.binary("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("div", other)

    def __floordiv__(self, other: Operand) -> Value:
        return self.binary("floor_div", other)

    def __pow__(self, other: Operand) -> Value:
        return self.binary("pow", other)

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __lt__(self, other: Operand) -> Value:
        return self.binary("less", other)

    def __gt__(self, other: Operand) -> Value:
        return self.builder.operand(other) < self

    def __ge__(self, other: Operand) -> Value:
        other = self.builder.operand(other)
        if "float" in (self.kind, other.kind):  # NaN is neither less nor greater nor equal
            return (other < self) | self.equal(other)
        return ~(self < other)

    def __le__(self, other: Operand) -> Value:
        return self.builder.operand(other) >= self

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> Value:
        return self.builder.operand(other) - self

    def __rtruediv__(self, other: Operand) -> Value:
        return self.builder.operand(other) / self

    def __neg__(self) -> Value:
        return self.unary("neg")

    def __invert__(self) -> Value:
        return self.unary("not")

    def __bool__(self) -> bool:
        raise Error("a branch depends on a tensor's entries, which are not known until the model runs")

    def equal(self, other: Operand) -> Value:
        return self.binary("equal", other)

    def __matmul__(self, other: Value | NDArray) -> Value:
        """As np.matmul, vectors included."""
        other = self.builder.operand(other, "float")
        if self.rank == 1:
            return (self.unsqueeze(0) @ other).squeeze(-2 if other.rank > 1 else -1)
        if other.rank == 1:
            return (self @ other.unsqueeze(1)).squeeze(-1)
        return self.cast("float").apply(ops.MatMul(), other)

    def reduce(self, function: ReduceName, axes: Sequence[int], keep: bool = False) -> Value:
        """On booleans, "max" is any and "min" is all."""
        if not axes:
            return self
        if self.kind == "bool":
            counted = self.cast("int").reduce(function, axes, keep)
            return counted.cast("bool") if function in ("max", "min") else counted
        x = self.cast("float") if function == "mean" else self
        reduced = x.apply(ops.Reduce(function=function, axes=tuple(sorted(map(self.axis, axes)))))
        return reduced if keep else reduced.squeeze(*axes)

    def argmax(self, axis: int, keep: bool = False) -> Value:
        found = self.cast(promoted("int", self.kind)).apply(ops.ArgMax(axis=self.axis(axis)))
        return found if keep else found.squeeze(axis)

    def softmax(self, axis: int = -1, log: bool = False) -> Value:
        return self.apply(ops.Softmax(axis=self.axis(axis), log=log))

    def normalize(self, axes: Sequence[int], epsilon: float) -> Value:
        return self.apply(ops.Normalize(axes=tuple(sorted(map(self.axis, axes))), epsilon=epsilon))

    # Layout

    def reshape(self, *shape: Dim) -> Value:
        """One size may be -1."""
        shape = tuple(map(self.builder.sizes.resolve, shape))
        if shape.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in shape):
            raise Error(f"{shape} is not a shape")
        if -1 in shape:
            rest = dims.product(self.shape) // dims.product(size for size in shape if size != -1)
            shape = tuple(rest if size == -1 else size for size in shape)
        return self if shape == self.shape else self.apply(ops.Reshape(shape=shape))

    def transpose(self, *order: int) -> Value:
        order = tuple(map(self.axis, order))
        return self if order == tuple(range(self.rank)) else self.apply(ops.Transpose(order=order))

    def swap(self, a: int, b: int) -> Value:
        a, b = self.axis(a), self.axis(b)
        return self.transpose(*({a: b, b: a}.get(axis, axis) for axis in range(self.rank)))

    def move(self, source: int, target: int) -> Value:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(target), self.axis(source))
        return self.transpose(*order)

    def squeeze(self, *axes: int) -> Value:
        dropped = set(map(self.axis, axes))
        for axis in dropped:
            self.builder.sizes.same(self.shape[axis], 1, f"axis {axis} of shape {self.shape}, which is squeezed, and 1")
        return self.reshape(*(size for axis, size in enumerate(self.shape) if axis not in dropped))

    def unsqueeze(self, axis: int) -> Value:
        axis = self.axis(axis, extra=1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def broadcast(self, *shape: Dim) -> Value:
        return self if shape == self.shape else self.apply(ops.Broadcast(shape=shape))

    def narrow(self, axis: int, start: Dim, size: Dim, step: int = 1) -> Value:
        """`size` entries from `start`, which must all exist."""
        axis = self.axis(axis)
        if (start, size, step) == (0, self.shape[axis], 1):
            return self
        return self.apply(ops.Slice(axis=axis, start=start, size=size, step=step))

    def slice(self, axis: int, start: Dim | None = None, stop: Dim | None = None, step: int = 1) -> Value:
        """Python's start:stop:step along one axis."""
        if step == 0:
            raise Error("a slice has a step of zero")
        length = self.shape[self.axis(axis)]
        low, high = (0, length) if step > 0 else (-1, length - 1)

        def bound(index: Dim | None, default: Dim) -> Dim:
            if index is None:
                return default
            if isinstance(index, int) and abs(index) >= 2**31 - 1:  # how frameworks write "to the end"
                return high if index > 0 else low
            if self._counts_from_front(index):
                return dims.minimum(index, high)
            return dims.maximum(index + length, low)

        first, end = bound(start, low if step > 0 else high), bound(stop, high if step > 0 else low)
        count = dims.ceil_divide(end - first if step > 0 else first - end, abs(step))
        return self.narrow(axis, first, max(count, 0) if isinstance(count, int) else count, step)

    def index(self, axis: int, index: Dim) -> Value:
        """One entry of an axis, which is dropped."""
        start = index if self._counts_from_front(index) else index + self.shape[self.axis(axis)]
        return self.narrow(axis, start, 1).squeeze(axis)

    def flip(self, axis: int) -> Value:
        return self.slice(axis, step=-1)

    def take(self, indices: Operand, axis: int = 0) -> Value:
        """np.take, for indices that are not negative."""
        return self.apply(ops.Gather(axis=self.axis(axis)), self.builder.operand(indices, "int"))

    def take_along(self, indices: Value, axis: int) -> Value:
        """np.take_along_axis, for indices that are not negative. Their other axes are broadcast to this tensor's."""
        axis = self.axis(axis)
        indices = indices.broadcast(*self.shape[:axis], indices.shape[axis], *self.shape[axis + 1 :])
        return self.apply(ops.GatherAlong(axis=axis), indices.cast("int"))

    def _counts_from_front(self, index: Dim) -> bool:
        sizes = self.builder.sizes
        if isinstance(index, Symbolic) and sizes.example(index) is None and dims.bounds(index)[1] == np.inf:
            sizes.require(index, ">=", 0, "an index counts from the front")
            return True
        return sizes.decide(index, ">=", 0, "an index counts from one end")


def promoted(*kinds: Kind) -> Kind:
    return max(kinds, key=_PROMOTION.index)
