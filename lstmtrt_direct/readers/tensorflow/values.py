"""Looks into traced values, and rewrites them. Nothing here recurses, since graphs can be very deep."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ...schema import Value, ops
from ...schema.base import NDArray
from ...schema.op import Op

Alias = Callable[[Value], Value | None]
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


def substitute(roots: Sequence[Value], alias: Alias) -> list[Value]:
    """The roots, rebuilt so that wherever `alias` gives a value, it stands for the one that it was given."""
    aliases: dict[Value, Value] = {}

    def inputs(value: Value) -> Sequence[Value]:
        if (other := alias(value)) is not None:
            aliases[value] = other
        return value.inputs if other is None else [other]

    new: dict[Value, Value] = {}
    rebuilt: dict[int, tuple[Value, ...]] = {}
    for value in ancestry(roots, inputs):
        if value in aliases:
            new[value] = new[aliases[value]]
        elif value.node is None or all(new[each] is each for each in value.inputs):
            new[value] = value
        else:
            if id(value.node) not in rebuilt:
                with value.builder.at(value.node.origin):
                    rebuilt[id(value.node)] = value.builder.apply(value.node.op, *(new[each] for each in value.inputs))
            new[value] = tidied(rebuilt[id(value.node)][port_of(value)])
    return [new[root] for root in roots]


def tidied(value: Value) -> Value:
    """Two reshapes, or two transposes, in a row become one or none."""
    outer, inner = op_of(value), op_of(value.inputs[0]) if value.inputs else None
    if isinstance(outer, ops.Reshape) and isinstance(inner, ops.Reshape):
        return behind(value, ops.Reshape).reshape(*value.shape)
    if isinstance(outer, ops.Transpose) and isinstance(inner, ops.Transpose):
        return value.inputs[0].inputs[0].transpose(*(inner.order[axis] for axis in outer.order))
    return value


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
