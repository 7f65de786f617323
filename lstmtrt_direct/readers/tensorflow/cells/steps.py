"""What the matchers of all kinds of cell share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ....schema import Cell, Value, ops
from ....schema.base import NDArray
from ....schema.matching import behind, op_of
from ..pending import Carried, Zeros
from .sums import Sum

_SMALL_ARRAY = 1 << 16


@dataclass(frozen=True)
class Step:
    cell: Cell
    x: tuple[Value, ...]  # to be joined
    old: tuple[Value, ...]  # h and c
    new: tuple[Value, ...]


class Search:
    """Remembers the cells found so far, so that the steps of an unrolled one are all read alike."""

    def __init__(self, values: Iterable[Value], roots: Iterable[Value]) -> None:
        self._readers: dict[Value, list[Value | None]] = defaultdict(list)
        for root in roots:
            self._readers[root].append(None)
        for value in values:
            for source in value.inputs:
                self._readers[source].append(value)
        self._arrays: list[NDArray] = []  # kept, so that no other array takes an address that is part of a key
        self._cells: dict[Hashable, Cell] = {}
        self.layouts: dict[Hashable, tuple[int, int]] = {}  # kernels -> which operand is h, and which output

    def only_reader(self, value: Value) -> Value | None:
        readers = self._readers[value]
        return readers[0] if len(readers) == 1 else None

    def key(self, item: object) -> Hashable:
        """Equal for equal weights. Large arrays are told apart by where they are, which is instant."""
        if isinstance(item, Sum):
            return self.key([*item.kernels.values(), item.bias])
        if isinstance(item, list | tuple):
            return tuple(map(self.key, item))
        if not isinstance(item, np.ndarray):
            return item
        if item.size <= _SMALL_ARRAY:
            return item.shape, item.tobytes()
        self._arrays.append(item)
        return item.shape, item.strides, item.ctypes.data

    def cell(self, parts: Sequence[object], make: Callable[[], Cell]) -> Cell:
        key = self.key(parts)
        if key not in self._cells:
            self._cells[key] = make()
        return self._cells[key]

    def layout(self, terms: Sum, outputs: Sequence[Value]) -> tuple[Value, int] | None:
        """Which operand of a sum is the old h, and the index of the output, the last that fits, that is the new."""
        operands, key = list(terms.kernels), self.key(terms)
        fitting = [
            (position, index)
            for index, output in enumerate(outputs)
            for position, operand in enumerate(operands)
            if operand.shape == output.shape
        ]
        if len(operands) < 2 or not fitting or any(operand.shape[0] != outputs[0].shape[0] for operand in operands):
            return None
        if self.layouts.get(key) not in fitting:
            self.layouts[key] = max(fitting, key=lambda each: (is_state(operands[each[0]]), each))
        position, index = self.layouts[key]
        return operands[position], index


def is_state(value: Value) -> bool:
    return isinstance(op_of(behind(value, ops.Slice, ops.Reshape)), Carried | Zeros)


def input_kernel(sums: Sequence[Sum], x: Sequence[Value]) -> NDArray:
    return np.block([[terms.kernels[part] for terms in sums] for part in x])


def gate_order(letters: str, sums: Sequence[Sum]) -> str:
    return "".join(letter for letter, _ in sorted(zip(letters, sums), key=lambda pair: pair[1].column))
