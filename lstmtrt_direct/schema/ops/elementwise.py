"""Ops that work entry by entry, with NumPy's broadcasting."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from ..activation import Activation, erf
from ..base import WIDEST_TYPE, Kind, NDArray, TensorType
from ..op import PlainOp, expect_kind
from ..sizes import Sizes

UnaryName: TypeAlias = Literal[
    "neg", "abs", "sign", "log", "sqrt", "erf", "sin", "cos", "atan", "floor", "ceil", "round", "not"
]
BinaryName: TypeAlias = Literal[
    "add", "sub", "mul", "div", "floor_div", "pow", "min", "max", "equal", "less", "and", "or", "xor"
]

_UNARY: dict[UnaryName, Callable[[NDArray], NDArray]] = {
    "neg": np.negative, "abs": np.abs, "sign": np.sign, "log": np.log, "sqrt": np.sqrt, "erf": erf, "sin": np.sin,
    "cos": np.cos, "atan": np.arctan, "floor": np.floor, "ceil": np.ceil, "round": np.rint, "not": np.logical_not,
}  # fmt: skip
_BINARY: dict[BinaryName, Callable[[NDArray, NDArray], NDArray]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "floor_div": np.floor_divide,
    "pow": np.power, "min": np.minimum, "max": np.maximum, "equal": np.equal, "less": np.less,
    "and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor,
}  # fmt: skip
_NUMBERS: tuple[Kind, ...] = ("float", "int")
_KINDS: dict[str, tuple[Kind, ...]] = {
    **dict.fromkeys(("not", "and", "or", "xor"), ("bool",)),
    **dict.fromkeys(("neg", "abs", "sign", "add", "sub", "mul", "floor_div", "min", "max", "equal", "less"), _NUMBERS),
}


class Elementwise(PlainOp):
    abstract: ClassVar[bool] = True

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return axis + max(tensor.rank for tensor in inputs) - inputs[position].rank


class Unary(Elementwise):
    function: UnaryName

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        expect_kind(inputs[0], *_KINDS.get(self.function, ("float",)))
        return inputs[0]

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return _UNARY[self.function](inputs[0])


class Activate(Elementwise):
    activation: Activation

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        expect_kind(inputs[0], "float")
        return inputs[0]

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return self.activation(inputs[0])


class Binary(Elementwise):
    """Both inputs are of one kind."""

    arity = 2
    function: BinaryName

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        a, b = inputs
        expect_kind(a, *_KINDS.get(self.function, ("float",)))
        expect_kind(b, a.kind)
        kind = "bool" if self.function in ("equal", "less") else a.kind
        return TensorType(kind=kind, shape=sizes.broadcast(a.shape, b.shape))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return _BINARY[self.function](inputs[0], inputs[1])


class Select(Elementwise):
    """Inputs: condition, value where true, value where false."""

    arity = 3

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        condition, a, b = inputs
        expect_kind(condition, "bool")
        expect_kind(b, a.kind)
        return a.shaped(*sizes.broadcast(condition.shape, a.shape, b.shape))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.where(inputs[0], inputs[1], inputs[2])


class Cast(Elementwise):
    """A float becomes an integer by truncation, and a number is true unless it is zero."""

    kind: Kind

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        return TensorType(kind=self.kind, shape=inputs[0].shape)

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return inputs[0].astype(WIDEST_TYPE[self.kind])
