"""A complex tensor while a model is being read: two real ones, which share memory as the real ones do."""

from typing import Any, NoReturn

from ..._errors import Unsupported
from ...schema import Value
from ...schema.arrays import Complex
from .context import Context
from .tensor import Memory, TracedTensor

COMPLEX_OF = {"float16": "complex32", "float32": "complex64", "float64": "complex128"}
REAL_OF = {complex_type: real_type for real_type, complex_type in COMPLEX_OF.items()}


class ComplexTensor(TracedTensor):
    def __init__(self, real: TracedTensor, imag: TracedTensor) -> None:
        self.real, self.imag = real, imag
        self.dtype = COMPLEX_OF.get(real.dtype, "complex64")

    @property
    def memory(self) -> Memory:  # type: ignore[override]
        return self.real.memory

    @property
    def value(self) -> NoReturn:
        raise Unsupported("it has no translation for a complex tensor; call torch.view_as_real first")


def operand(cx: Context, item: Any) -> Any:
    """A tensor as a Value or a Complex. A Python number stays as it is."""
    if isinstance(item, ComplexTensor):
        return Complex(cx.value(item.real), cx.value(item.imag))
    return item if isinstance(item, int | float | complex) else cx.value(item)


def result_like(x: TracedTensor, result: Value | Complex) -> TracedTensor:
    """A new tensor, real or complex, with the precision of x."""
    dtype = REAL_OF.get(x.dtype, x.dtype if x.dtype in COMPLEX_OF else "float32")
    if isinstance(result, Value):
        return TracedTensor.of(result, dtype if result.kind == "float" else None)
    return ComplexTensor(TracedTensor.of(result.real, dtype), TracedTensor.of(result.imag, dtype))
