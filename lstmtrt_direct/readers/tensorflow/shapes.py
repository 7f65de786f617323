"""Settles shape arithmetic while reading: small integer tensors are evaluated on sizes, which may be symbolic."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..._errors import Unsupported
from ...schema import Builder, Dim, Value, compose, dims, ops
from ...schema.base import NDArray, size_names
from ...schema.matching import ancestry, op_of

_MOST_ENTRIES = 64
_REARRANGING = (ops.Reshape, ops.Transpose, ops.Broadcast, ops.Slice, ops.Concat)


def _less(a: Dim, b: Dim) -> bool | None:
    low, high = dims.bounds(a - b)
    return True if high < 0 else False if low >= 0 else None


def _equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if _less(a, b) or _less(b, a) else None


_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda a, b: a + b, "sum": lambda a, b: a + b, "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b, "prod": lambda a, b: a * b, "floor_div": lambda a, b: a // b if b != 0 else None,
    "min": dims.minimum, "max": dims.maximum, "less": _less, "equal": _equal,
}  # fmt: skip


def known(value: Value) -> NDArray | None:
    """The entries as an array of Dim objects, if they depend on nothing but sizes."""
    found: dict[Value, NDArray] = {}
    for each in ancestry([value], lambda each: each.inputs if _may_be_sizes(each) else ()):
        entries = _evaluated(each, [found[source] for source in each.inputs]) if _may_be_sizes(each) else None
        if entries is None or any(entry is None for entry in entries.flat):
            return None
        found[each] = entries
    return found[value]


def known_size(value: Value) -> Dim | None:
    entries = known(value)
    return entries.flat[0] if entries is not None and entries.size == 1 else None


def sizes_in(value: Value, what: str) -> list[Dim]:
    """The entries of a tensor that gives a shape, a count or a bound."""
    entries = value.array.astype(object) if value.array is not None and value.kind == "int" else known(value)
    if entries is None:
        raise Unsupported(
            f"{what} depends on the entries of an input, and an engine's shapes may depend on shapes only. "
            "If that input is a setting, such as the batch size, give it a value in the fact feeds"
        )
    return list(entries.flat)


def numbers_in(value: Value, what: str) -> list[int]:
    return [value.builder.sizes.fix(size, f"it gives {what}") for size in sizes_in(value, what)]


def number_in(value: Value, what: str) -> int:
    (number,) = numbers_in(value, what)
    return number


def from_sizes(builder: Builder, sizes: Sequence[Dim]) -> Value:
    if all(isinstance(size, int) for size in sizes):
        return builder.constant(np.array(sizes, dtype="int64"))
    return compose.stack([builder.operand(size) for size in sizes], 0)


def settled(value: Value) -> Value:
    """The value, rebuilt straight from its sizes if those are known, so that what is constant shows as constant."""
    entries = known(value) if value.array is None and _may_be_sizes(value) else None
    if entries is None:
        return value
    if all(isinstance(entry, int) for entry in entries.flat):
        return value.builder.constant(entries.astype("bool" if value.kind == "bool" else "int64"))
    if entries.ndim == 0:
        return value.builder.operand(entries.item())
    return from_sizes(value.builder, list(entries.flat)).reshape(*entries.shape)


def _may_be_sizes(value: Value) -> bool:
    if value.kind == "float" or not isinstance(op_of(value), ops.PlainOp):
        return False
    shape = value.shape
    return all(isinstance(size, int) for size in shape) and math.prod(map(dims.fixed, shape)) <= _MOST_ENTRIES


def _evaluated(value: Value, inputs: Sequence[NDArray]) -> NDArray | None:
    op = op_of(value)
    result: Any = None
    if isinstance(op, ops.Constant):
        result = op.value.astype(object)
    elif isinstance(op, ops.Size):
        result = value.builder.sizes.resolve(op.size)
    elif isinstance(op, _REARRANGING) and not size_names(op):
        result = op.evaluate(inputs)
    elif isinstance(op, ops.Binary) and op.function in _FUNCTIONS:
        result = np.frompyfunc(_FUNCTIONS[op.function], 2, 1)(*inputs)
    elif isinstance(op, ops.Unary) and op.function == "neg":
        result = -inputs[0]
    elif isinstance(op, ops.Reduce) and inputs[0].ndim == 1 and inputs[0].size:
        result = [reduce(_FUNCTIONS[op.function], inputs[0])]
    elif isinstance(op, ops.Gather) and value.inputs[1].array is not None:
        result = op.evaluate([inputs[0], value.inputs[1].array])
    elif isinstance(op, ops.Select):
        result = np.where(inputs[0].astype(bool), inputs[1], inputs[2])
    return None if result is None else np.asarray(result, dtype=object)
