"""Complex tensors. They exist only while a model is read: the graph holds their two real parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..._errors import Error
from .. import compose
from ..builder import Builder
from ..dims import Shape
from ..value import Operand, Value
from .arithmetic import arctan2, exp

ComplexOperand: TypeAlias = "Complex | Operand | complex"


@dataclass(frozen=True, eq=False)
class Complex:
    """Both parts are floats of one shape. In arithmetic, the other operand may be real."""

    real: Value
    imag: Value

    __array_ufunc__ = None  # array * complex comes here, not to NumPy

    @staticmethod
    def from_parts(real: Value, imag: Operand) -> Complex:
        """From two parts that broadcast together."""
        real, imag = real.cast("float"), real.builder.operand(imag, "float")
        shape = real.builder.sizes.broadcast(real.shape, imag.shape)
        return Complex(real.broadcast(*shape), imag.broadcast(*shape))

    @staticmethod
    def from_pairs(pairs: Value) -> Complex:
        """From a last axis that holds the real part and then the imaginary part."""
        if not pairs.rank:
            raise Error("a scalar has no last axis to hold a real and an imaginary part")
        pairs.builder.sizes.same(pairs.shape[-1], 2, "the size of the axis that holds complex numbers' parts, and 2")
        return Complex.from_parts(pairs.index(-1, 0), pairs.index(-1, 1))

    @staticmethod
    def from_polar(magnitude: Value, angle: Value) -> Complex:
        return Complex(magnitude * angle.unary("cos"), magnitude * angle.unary("sin"))

    @staticmethod
    def of(builder: Builder, item: ComplexOperand) -> Complex:
        """From any real or complex number, array or tensor."""
        if isinstance(item, Complex):
            return item
        if isinstance(item, Value) or not np.iscomplexobj(item):  # type: ignore[arg-type]
            return Complex.from_parts(builder.operand(item), 0.0)  # type: ignore[arg-type]
        array = np.asarray(item)
        return Complex(builder.constant(array.real), builder.constant(array.imag))

    @property
    def builder(self) -> Builder:
        return self.real.builder

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def rank(self) -> int:
        return self.real.rank

    def pairs(self) -> Value:
        """The inverse of `from_pairs`."""
        return compose.stack([self.real, self.imag], -1)

    def map(self, function: Callable[..., Value], *others: Complex) -> Complex:
        """Apply a linear function, such as a slice, a join, a sum or a choice, to the real and the imaginary parts."""
        every = (self, *others)
        return Complex(function(*(z.real for z in every)), function(*(z.imag for z in every)))

    def conj(self) -> Complex:
        return Complex(self.real, -self.imag)

    def abs(self) -> Value:
        # Scaled, since the square of a spectrum's magnitude overflows FP16.
        largest = self.real.unary("abs").binary("max", self.imag.unary("abs"))
        scaled = self / compose.where(largest.equal(0), 1.0, largest)
        return largest * scaled._squared_magnitude().unary("sqrt")

    def angle(self) -> Value:
        return arctan2(self.imag, self.real)

    def exp(self) -> Complex:
        return Complex.from_polar(exp(self.real), self.imag)

    def log(self) -> Complex:
        return Complex(self.abs().unary("log"), self.angle())

    def __neg__(self) -> Complex:
        return self.map(Value.__neg__)

    def __add__(self, other: ComplexOperand) -> Complex:
        return self.map(Value.__add__, Complex.of(self.builder, other))

    def __sub__(self, other: ComplexOperand) -> Complex:
        return self.map(Value.__sub__, Complex.of(self.builder, other))

    def __mul__(self, other: ComplexOperand) -> Complex:
        return self._product(Value.__mul__, other)

    def __matmul__(self, other: ComplexOperand) -> Complex:
        return self._product(Value.__matmul__, other)

    def __truediv__(self, other: ComplexOperand) -> Complex:
        divisor = self._operand(other)
        if isinstance(divisor, Value):
            return self.map(lambda part: part / divisor)
        return self * divisor.conj() / divisor._squared_magnitude()

    def __pow__(self, exponent: float) -> Complex:
        if exponent == 2:
            return self * self
        return Complex.from_polar(self.abs() ** exponent, self.angle() * exponent)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: ComplexOperand) -> Complex:
        return -self + other

    def __rtruediv__(self, other: ComplexOperand) -> Complex:
        return Complex.of(self.builder, other) / self

    def _squared_magnitude(self) -> Value:
        return self.real * self.real + self.imag * self.imag

    def _operand(self, item: ComplexOperand) -> Complex | Value:
        """A real operand stays real, which halves the work of a product."""
        if isinstance(item, Complex | Value):
            return item
        both = Complex.of(self.builder, item)
        return both if np.iscomplexobj(item) else both.real  # type: ignore[arg-type]

    def _product(self, times: Callable[[Value, Value], Value], other: ComplexOperand) -> Complex:
        z = self._operand(other)
        if isinstance(z, Value):
            return self.map(lambda part: times(part, z))
        return Complex(
            times(self.real, z.real) - times(self.imag, z.imag), times(self.real, z.imag) + times(self.imag, z.real)
        )
