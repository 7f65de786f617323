"""Fourier transforms, and the complex tensors between them and the real ones that an engine holds."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...._errors import Unsupported
from ....schema import Value, arrays
from ....schema.arrays import Complex
from ..declared import type_name
from ..graph import TensorRef
from ..shapes import sizes_in
from .table import TRANSLATORS, Call, Result, Special, translates

# These are applied to the real and to the imaginary parts, and their other inputs are not numbers to compute with.
_BY_PARTS = frozenset({
    "AddN", "BroadcastTo", "Concat", "ConcatV2", "Cumsum", "ExpandDims", "Fill", "Gather", "GatherNd", "GatherV2",
    "Mean", "MirrorPad", "Neg", "Pack", "Pad", "PadV2", "Reshape", "ReverseV2", "Roll", "Select", "SelectV2", "Slice",
    "Split", "SplitV", "Squeeze", "StridedSlice", "Sum", "Tile", "Transpose", "Unpack", "ZerosLike",
})  # fmt: skip
_OF_SHAPE = ("Shape", "Size", "Rank")
_ARITHMETIC: dict[str, Callable[..., Complex]] = {
    "Add": operator.add, "AddV2": operator.add, "Sub": operator.sub, "Mul": operator.mul, "RealDiv": operator.truediv,
    "Exp": Complex.exp, "Log": Complex.log, "Square": lambda z: z * z, "Sqrt": lambda z: z**0.5,
}  # fmt: skip
_PARTS: dict[str, Callable[[Complex], Value]] = {
    "Real": lambda z: z.real, "Imag": lambda z: z.imag, "ComplexAbs": Complex.abs, "Angle": Complex.angle,
}  # fmt: skip


@dataclass(frozen=True)
class ComplexTensor(Special):
    parts: Complex

    def refusal(self, call: Call) -> str:
        return "complex numbers cannot be used here; take tf.abs, or tf.math.real and tf.math.imag, first"

    def through(self, call: Call, inputs: Sequence[Result]) -> Any:
        op = call.node.op
        if not all(isinstance(each, Value | ComplexTensor) for each in inputs):
            raise Unsupported(self.refusal(call))
        if op in _ARITHMETIC:
            return ComplexTensor(_ARITHMETIC[op](*map(_numbers, inputs)))
        if op == "Cast":
            return self if is_complex(call) else _on_part(call, inputs, "real")
        if op in _OF_SHAPE:
            return _on_part(call, inputs, "real")
        if op not in _BY_PARTS:
            raise Unsupported(self.refusal(call))
        parts = zip(_on_part(call, inputs, "real"), _on_part(call, inputs, "imag"))
        return [ComplexTensor(Complex(real, imag)) for real, imag in parts]


def is_complex(call: Call) -> bool:
    """Whether the op's result is."""
    return (type_name(call.reading.graph, TensorRef(call.node.name)) or "").startswith("complex")


def _numbers(result: Result) -> Complex:
    assert isinstance(result, ComplexTensor | Value)
    return result.parts if isinstance(result, ComplexTensor) else Complex.of(result.builder, result)


def _on_part(call: Call, inputs: Sequence[Result], part: str) -> Any:
    given = [getattr(each.parts, part) if isinstance(each, ComplexTensor) else each for each in inputs]
    made = TRANSLATORS[call.node.op].function(call, *given)
    return [made] if isinstance(made, Value) else made


@translates("Complex")
def complex_(call: Call, real: Value, imag: Value) -> ComplexTensor:
    return ComplexTensor(Complex.from_parts(real, imag))


@translates(*_PARTS, takes_special=True)
def part(call: Call, z: Result) -> Value:
    return _PARTS[call.node.op](_numbers(z))


@translates("Conj", takes_special=True)
def conjugate(call: Call, z: Result) -> ComplexTensor:
    return ComplexTensor(_numbers(z).conj())


@translates("FFT", "IFFT", takes_special=True)
def fft(call: Call, z: Result) -> ComplexTensor:
    return ComplexTensor((arrays.fft if call.node.op == "FFT" else arrays.ifft)(_numbers(z)))


@translates("RFFT")
def rfft(call: Call, x: Value, length: Value) -> ComplexTensor:
    return ComplexTensor(arrays.rfft(x, sizes_in(length, "the length of a Fourier transform")[0]))


@translates("IRFFT", takes_special=True)
def irfft(call: Call, z: Result, length: Value) -> Value:
    return arrays.irfft(_numbers(z), sizes_in(length, "the length of a Fourier transform")[0])
