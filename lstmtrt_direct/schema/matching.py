"""Looks into what values are made from, as rules do. Nothing here recurses, since graphs can be very deep."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from . import ops
from .base import NDArray
from .op import Op
from .value import Value

_COMMUTATIVE = ("add", "mul", "min", "max", "equal", "and", "or")


def op_of(value: Value) -> Op | None:
    return value.node.op if value.node else None


def port_of(value: Value) -> int:
    """Which output of its node the value is."""
    return value.node.outputs.index(value.id) if value.node else 0


def ancestry(
    roots: Iterable[Value], inputs: Callable[[Value], Sequence[Value]] = lambda value: value.inputs
) -> list[Value]:
    """The roots and all that they are made from, each after its inputs."""
    order: list[Value] = []
    seen: set[Value] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            order.append(value)
        elif value not in seen:
            seen.add(value)
            pending += [(value, True), *((each, False) for each in reversed(inputs(value)))]
    return order


def dependants(roots: Iterable[Value], is_origin: Callable[[Value], bool]) -> list[Value]:
    """The part of the roots' ancestry that is, or depends on, an origin."""
    found: dict[Value, None] = {}
    for value in ancestry(roots):
        if is_origin(value) or any(each in found for each in value.inputs):
            found[value] = None
    return list(found)


def behind(value: Value, *kinds: type[Op]) -> Value:
    """The value before any number of ops of these kinds."""
    while isinstance(op_of(value), kinds):
        value = value.inputs[0]
    return value


def is_op(value: Value, function: str) -> bool:
    """Whether an elementwise op or a reduction of this name makes the value."""
    op = op_of(value)
    return isinstance(op, ops.Unary | ops.Binary | ops.Reduce) and op.function == function


def operands(value: Value, function: str) -> Iterator[tuple[Value, Value]]:
    """The two inputs, if this binary op makes the value: both ways round where their order does not matter."""
    if isinstance(op_of(value), ops.Binary) and is_op(value, function):
        a, b = value.inputs
        yield a, b
        if function in _COMMUTATIVE:
            yield b, a


def chained(value: Value, function: str) -> list[Value]:
    """The terms of a chain of one binary op, such as a, b and c of `a or (b or c)`."""

    def links(each: Value) -> Sequence[Value]:
        return next(operands(each, function), ())

    return [each for each in ancestry([value], links) if not links(each)]


def with_array(value: Value, function: str) -> tuple[Value, NDArray] | None:
    """x and the constant, if the value is `function(x, constant)`."""
    return next(((x, other.array) for x, other in operands(value, function) if other.array is not None), None)


def with_number(value: Value, function: str) -> tuple[Value, float] | None:
    found = with_array(value, function)
    if found and found[1].size == 1 and found[0].shape == value.shape:
        return found[0], number(found[1])
    return None


def number(array: NDArray) -> float:
    """The one entry, as its author typed it: 0.9, not the 0.89999998 of float32."""
    return float(str(array.flat[0])) if array.dtype == np.float32 else float(array.flat[0])


def uniform(value: Value) -> float | None:
    """The number that all the entries are, if that can be seen."""
    value = behind(value, ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice, ops.Gather)
    if value.node and value.node.op.gives_zeros:
        return 0.0
    array = value.array
    if array is None or not array.size or array.flat[0] != array.flat[-1] or (array != array.flat[0]).any():
        return None
    return number(array)


def unless_zero(state: Sequence[Value]) -> Sequence[Value]:
    """An initial state as a Recurrent node takes it: left out if all its parts are zero."""
    return () if all(uniform(part) == 0 for part in state) else state
