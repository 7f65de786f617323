"""New tensors, and overwriting whole ones."""

import math
from collections.abc import Sequence
from typing import Any

from ....schema import Dim, Value, arrays, compose, dims, ops
from ....schema.dims import Shape, Symbolic
from ....schema.matching import behind, op_of
from ..context import Context
from ..table import Group
from ..tensor import DEFAULT_DTYPE, TracedTensor
from .indexing import fitted
from .types import converted

op = Group("New tensors")


def _typed(cx: Context, value: Value, dtype: str | None) -> TracedTensor:
    dtype = dtype or DEFAULT_DTYPE[value.kind]
    return TracedTensor.of(converted(cx, value, dtype), dtype)


@op("full")
def full(cx: Context, size: Shape, fill_value: Value, *, dtype: str | None = None) -> TracedTensor:
    entry = _typed(cx, fill_value, dtype)
    return TracedTensor.of(entry.value.broadcast(*size), entry.dtype)


@op("new_full")
def new_full(cx: Context, x: TracedTensor, size: Shape, fill_value: Value, *, dtype: str | None = None) -> TracedTensor:
    return full(cx, size, fill_value, dtype=dtype or x.dtype)


@op("full_like")
def full_like(cx: Context, x: TracedTensor, fill_value: Value, *, dtype: str | None = None) -> TracedTensor:
    result = new_full(cx, x, x.shape, fill_value, dtype=dtype)
    result.rows_of = x.rows_of
    return result


def _register_filled(name: str, entry: int) -> None:
    @op(name)
    def filled(cx: Context, size: Shape, *, dtype: str | None = None) -> TracedTensor:
        return full(cx, size, cx.value(entry), dtype=dtype or "float32")

    @op(f"new_{name}")
    def new_filled(cx: Context, x: TracedTensor, size: Shape, *, dtype: str | None = None) -> TracedTensor:
        return new_full(cx, x, size, cx.value(entry), dtype=dtype)

    @op(f"{name}_like")
    def filled_like(cx: Context, x: TracedTensor, *, dtype: str | None = None) -> TracedTensor:
        return full_like(cx, x, cx.value(entry), dtype=dtype)


_register_filled("zeros", 0)
_register_filled("empty", 0)
_register_filled("ones", 1)


@op("tensor", "scalar_tensor")
def tensor(cx: Context, data: Any, *, dtype: str | None = None) -> TracedTensor:
    def stacked(item: Any) -> Value:
        if not isinstance(item, Sequence):
            return cx.value(item)
        if all(isinstance(each, int | float) for each in item):
            return cx.builder.constant(item)
        return compose.stack([stacked(each) for each in item], 0)

    return _typed(cx, stacked(data), dtype or (data.dtype if isinstance(data, TracedTensor) else None))


@op("as_tensor", "asarray")
def as_tensor(cx: Context, data: Any, dtype: str | None = None, *placement: object) -> TracedTensor:
    return data if isinstance(data, TracedTensor) and dtype in (None, data.dtype) else tensor(cx, data, dtype=dtype)


@op("new_tensor")
def new_tensor(cx: Context, x: TracedTensor, data: Any, *, dtype: str | None = None) -> TracedTensor:
    return tensor(cx, data, dtype=dtype or x.dtype)


@op("arange")
def arange(cx: Context, start: Any = 0, end: Any = None, step: Any = 1, *, dtype: str | None = None) -> TracedTensor:
    start, end = (0, start) if end is None else (start, end)
    if isinstance(end, TracedTensor) and cx.known_dim(entry := cx.value(end)) is None and _is_an_entry(entry):
        end = dims.symbol(cx.ragged_axis(entry.reshape(1)).name)  # lengths[0], which is the longest once sorted
    start, end, step = (each if isinstance(each, float) else cx.dim(each) for each in (start, end, step))
    step = cx.fix(step) if isinstance(step, Symbolic) else step
    floats = any(isinstance(each, float) for each in (start, end, step))
    if all(isinstance(each, Symbolic) or each == int(each) for each in (start, end, step)):
        span = cx.dim(end) - cx.dim(start)
        length = dims.ceil_divide(span if step > 0 else -span, abs(int(step)))
    else:
        first, last = (cx.fix(each) if isinstance(each, Symbolic) else each for each in (start, end))
        length = math.ceil((last - first) / step)
    entries = compose.arange(cx.builder, max(length, 0) if isinstance(length, int) else length)
    entries = entries if step == 1 else entries * step
    entries = entries if start == 0 else entries + start
    return _typed(cx, entries, dtype or ("float32" if floats else "int64"))


def _is_an_entry(value: Value) -> bool:
    return value.kind == "int" and isinstance(op_of(behind(value, ops.Reshape)), ops.Slice)


@op("linspace")
def linspace(cx: Context, start: Value, end: Value, steps: Dim, *, dtype: str | None = None) -> TracedTensor:
    fractions = compose.arange(cx.builder, steps) / dims.maximum(steps - 1, 1)
    return _typed(cx, start + fractions * (end - start), dtype)


@op("eye")
def eye(cx: Context, n: Dim, m: Dim | None = None, *, dtype: str | None = None) -> TracedTensor:
    return _typed(cx, arrays.diagonals(cx.builder, n, n if m is None else m).equal(0), dtype or "float32")


@op("fill")
def fill(cx: Context, x: TracedTensor, value: Value) -> TracedTensor:
    return full_like(cx, x, value)


@op("zero")
def zero(cx: Context, x: TracedTensor) -> TracedTensor:
    return full_like(cx, x, cx.value(0))


@op("copy")
def copy(cx: Context, x: Value, src: Value, non_blocking: bool = False) -> Value:
    return fitted(src.cast(x.kind), x.shape)
