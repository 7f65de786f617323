"""Takes a gate apart into its activation and the terms of its sum, however the graph groups or slices them."""

from dataclasses import dataclass, field

import numpy as np

from ....schema import Activation, Value, ops
from ....schema.base import NDArray
from ....schema.matching import number, op_of, operands, with_array

LINEAR = Activation(name="linear")
_MOST_TERMS = 16


@dataclass
class Sum:
    """sum(x @ kernel) + bias + shift + others"""

    width: int
    kernels: dict[Value, NDArray] = field(default_factory=dict)
    biases: list[NDArray] = field(default_factory=list)
    shift: float = 0.0  # the scalar terms; a forget bias is one
    others: list[Value] = field(default_factory=list)
    column: int = 0  # where its columns start in the source's kernel

    @property
    def bias(self) -> NDArray:
        return np.asarray(sum(self.biases, np.full(self.width, self.shift, "float32")))


@dataclass(frozen=True)
class Gate:
    activation: Activation
    sum: Sum


def activation_of(value: Value) -> tuple[Activation, Value]:
    op = op_of(value)
    return (op.activation, value.inputs[0]) if isinstance(op, ops.Activate) else (LINEAR, value)


def gate_of(value: Value) -> Gate | None:
    if value.rank != 2 or not isinstance(width := value.shape[1], int):
        return None
    whole, start = unsliced(value)
    activation, inner = activation_of(whole)
    terms = sum_of(inner, start, width)
    return None if terms is None else Gate(activation, terms)


def sum_of(value: Value, start: int, width: int) -> Sum | None:
    """The terms of `width` columns of a matrix, from `start`."""
    terms, pending = Sum(width), [(value, start)]
    for _ in range(_MOST_TERMS):
        term, first = pending.pop()
        if not _add_term(terms, term, first, pending):
            return None
        if not pending:
            return terms
    return None


def unsliced(value: Value) -> tuple[Value, int]:
    """The matrix that these columns are cut from, and where they start."""
    start = 0
    while isinstance(op := op_of(value), ops.Slice) and (op.axis, op.step) == (1, 1) and isinstance(op.start, int):
        value, start = value.inputs[0], start + op.start
    return value, start


def scaled(value: Value) -> tuple[Value, NDArray] | None:
    """x and w, if the value is x * w for a vector w."""
    x, factor = with_array(value, "mul") or (value, np.ones(1, "float32"))
    if x.shape != value.shape or factor.shape[:-1] not in ((), (1,)) or not isinstance(width := x.shape[-1], int):
        return None
    return x, np.broadcast_to(factor.ravel(), width)


def _add_term(terms: Sum, term: Value, start: int, pending: list[tuple[Value, int]]) -> bool:
    if (array := term.array) is not None:
        if array.size == 1 and (not array.ndim or terms.width > 1):
            terms.shift += number(array)
        else:
            terms.biases.append(array.ravel()[start : start + terms.width])
        return array.shape[:-1] in ((), (1,))
    if term.rank != 2 or (term.shape[1] == 1 and terms.width > 1):
        return False
    whole, offset = unsliced(term)
    columns = slice(start + offset, start + offset + terms.width)
    if addends := next(operands(whole, "add"), None):
        pending += [(addend, columns.start) for addend in reversed(addends)]
        return True
    if isinstance(op_of(whole), ops.MatMul) and (kernel := whole.inputs[1].array) is not None:
        terms.column = columns.start
        return _add_product(terms, whole.inputs[0], kernel[:, columns])
    terms.others.append(term)
    return term.shape[1] == terms.width


def _add_product(terms: Sum, x: Value, kernel: NDArray) -> bool:
    row = 0
    for part in x.inputs if op_of(x) == ops.Concat(axis=1) else [x]:
        if not isinstance(rows := part.shape[1], int) or part in terms.kernels:
            return False
        terms.kernels[part] = kernel[row : row + rows]
        row += rows
    return True
