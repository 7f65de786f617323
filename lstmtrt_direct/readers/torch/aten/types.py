"""Type conversions. Devices mean nothing here, and every float is computed as float32."""

from typing import Any

from ....schema import Value
from ..context import Context
from ..table import Group
from ..tensor import Memory, TracedTensor, kind_of_dtype

op = Group("Types")

_SHORTHANDS = {
    "bool": "bool", "byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64",
    "half": "float16", "bfloat16": "bfloat16", "float": "float32", "double": "float64",
}  # fmt: skip
_DEVICES = ("cpu", "cuda", "mps", "xpu")
_NARROW_INTEGERS = {"uint8": (0, 256), "int8": (-128, 256), "int16": (-32768, 65536)}


def wrapped_around(value: Value, dtype: str) -> Value:
    """The overflow of an integer type that is narrower than the one it is computed in."""
    if dtype not in _NARROW_INTEGERS:
        return value
    lowest, count = _NARROW_INTEGERS[dtype]
    return value - (value - lowest) // count * count


def converted(cx: Context, value: Value, dtype: str) -> Value:
    if dtype in ("float16", "bfloat16"):
        cx.builder.note("changed", f"The model's conversions to {dtype} are left out; precision= chooses the type.")
    result = value.cast(kind_of_dtype(dtype))
    return result if value.kind == "bool" else wrapped_around(result, dtype)


def _as_type(cx: Context, x: TracedTensor, dtype: str, copy: bool = False) -> TracedTensor:
    if dtype == x.dtype and not copy:
        return x
    return TracedTensor(Memory(converted(cx, cx.value(x), dtype)), dtype, x.rows_of)


@op("to", "type_as", "cpu", "cuda", "pin_memory")
def to(cx: Context, x: TracedTensor, *targets: Any, copy: bool = False, **named: Any) -> TracedTensor:
    given = [each.dtype if isinstance(each, TracedTensor) else each for each in (*targets, *named.values())]
    types = [each for each in given if isinstance(each, str) and each.partition(":")[0] not in _DEVICES]
    flags = [each for each in targets if isinstance(each, bool)]  # non_blocking, copy
    return _as_type(cx, x, types[0] if types else x.dtype, copy or flags[1:] == [True])


@op("_to_copy")
def to_copy(cx: Context, x: TracedTensor, *, dtype: str | None = None) -> TracedTensor:
    return _as_type(cx, x, dtype or x.dtype, copy=True)


def _register_shorthand(name: str, dtype: str) -> None:
    @op(name)
    def shorthand(cx: Context, x: TracedTensor) -> TracedTensor:
        return _as_type(cx, x, dtype)


for _name, _dtype in _SHORTHANDS.items():
    _register_shorthand(_name, _dtype)


def dtype_of_class(name: str) -> str:
    """The type of torch.cuda.FloatTensor and its like."""
    return _SHORTHANDS.get(name.rpartition(".")[2].removesuffix("Tensor").lower(), name)
