"""Rewrites a graph that treats every step of every sequence alike as a graph over one axis of rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..._errors import Error
from ...schema import Builder, Dim, Graph, Node, Value, dims, ops
from ...schema.base import TensorType, size_names
from ...schema.dims import Shape
from ...schema.sizes import Sizes

ROWS = dims.symbol("rows")


@dataclass(frozen=True)
class OverRows:
    graph: Graph  # its tensors of dynamic shapes are (1, rows, ...)
    count: Dim  # of the rows
    row_axes: dict[int, int]  # by value of the original graph: how many of its first axes became the rows
    swapped: frozenset[int]  # the values whose first two axes must lie in memory in the other order


class _MixesRows(Exception):
    pass


def over_rows(graph: Graph, free: Collection[int]) -> OverRows | None:
    """None if rows affect each other. Only the inputs and outputs in `free` may be laid out in another order."""
    types = graph.infer(Sizes())
    ports = [*(port.value for port in graph.inputs), *graph.outputs]
    open_ports = sorted((value for value in ports if size_names(types[value])), key=free.__contains__)
    for count in (1, 2) if open_ports else ():
        try:
            return _Flattening(types, types[open_ports[0]].shape[:count], free).run(graph)
        except (_MixesRows, Error):
            continue
    return None


class _Flattening:
    """Follows the leading axes through the graph. A value has them in their order, swapped, or merged into one."""

    def __init__(self, types: Mapping[int, TensorType], leading: Shape, free: Collection[int]) -> None:
        _require(len(set(leading)) == len(leading) and bool(dims.names(*leading)))
        self._types, self._leading, self._free = types, leading, free
        self._builder = Builder()
        self._builder.sizes = Sizes()
        self._orders: dict[int, Shape] = {}  # of the values with dynamic shapes
        self._values: dict[int, Value] = {}

    def run(self, graph: Graph) -> OverRows:
        for port in graph.inputs:
            shape = port.shape
            if dims.names(*shape):
                self._orders[port.value] = shape[: len(self._leading)]
                shape = (1, ROWS, *shape[self._row_axes(port.value) :])
            self._values[port.value] = self._builder.input(port.name, port.dtype, shape)
            if port.value in self._orders:
                self._values[port.value] = self._values[port.value].reshape(*self._flat_shape(port.value))
        for node in graph.nodes:
            with self._builder.at(node.origin):
                self._values.update(zip(node.outputs, self._flattened(node)))
        ports = [value for value in (*(port.value for port in graph.inputs), *graph.outputs) if value in self._orders]
        swapped = frozenset(value for value in ports if self._orders[value] != self._leading)
        _require(not self._builder.sizes.conditions)
        _require(all(value in self._free and self._row_axes(value) == 2 for value in swapped))
        outputs = [self._as_output(value) for value in graph.outputs]
        row_axes = {value: self._row_axes(value) for value in ports}
        return OverRows(self._builder.graph(outputs), dims.product(self._leading), row_axes, swapped)

    def _flattened(self, node: Node) -> tuple[Value, ...]:
        op, inputs, result = node.op, [self._values[value] for value in node.inputs], node.outputs[0]
        moving = [(position, value) for position, value in enumerate(node.inputs) if value in self._orders]
        _require(isinstance(op, ops.PlainOp) and (isinstance(op, ops.Reshape) or not size_names(op)))
        if not moving:
            _require(not size_names(op))
            return self._builder.apply(op, *inputs)
        assert isinstance(op, ops.PlainOp)
        order, count = self._orders[moving[0][1]], self._row_axes(moving[0][1])
        _require(all((self._orders[value], self._row_axes(value)) == (order, count) for _, value in moving))
        self._orders[result] = order
        if isinstance(op, ops.Reshape):
            return (inputs[0].reshape(*self._flat_shape(result)),)
        if isinstance(op, ops.Transpose) and count == 2 and op.order[:2] == (1, 0):
            self._orders[result] = order[::-1]
            return (inputs[0].transpose(0, 1, *op.order[2:]),)
        types = [self._types[value] for value in node.inputs]
        _require(all(op.follow(types, at, axis) == axis for at, _ in moving for axis in range(count)))
        flat = self._builder.apply(op, *inputs)
        _require(flat[0].shape == self._flat_shape(result))  # or a constant differs from row to row
        return flat

    def _row_axes(self, value: int) -> int:
        shape, order = self._types[value].shape, self._orders[value]
        count = len(order) if shape[: len(order)] == order else 1
        _require(set(order) == set(self._leading) and dims.product(shape[:count]) == dims.product(order))
        _require(not dims.names(*shape[count:]))
        return count

    def _flat_shape(self, value: int) -> Shape:
        """Of the same rank, so that every op keeps its axes."""
        count = self._row_axes(value)
        return (*[1] * (count - 1), ROWS, *self._types[value].shape[count:])

    def _as_output(self, value: int) -> Value:
        if value not in self._orders:
            return self._values[value]
        return self._values[value].reshape(1, ROWS, *self._types[value].shape[self._row_axes(value) :])


def _require(holds: bool) -> None:
    if not holds:
        raise _MixesRows
