"""The schema, evaluated in float64 NumPy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..passes.rows import mixes_rows
from ..runtime.runner import HostRunner
from ..runtime.signature import Signature
from ..schema import Graph, Model, dims, ops
from ..schema.base import WIDEST_TYPE, NDArray, kind_of, with_sizes
from ..schema.op import Op
from ..schema.sizes import Sizes
from . import cells, decoding


class Reference(HostRunner):
    def __init__(self, model: Model) -> None:
        super().__init__(Signature.of(model))
        self._model, self._graph = model, model.graph

    def _run(self, inputs: Sequence[NDArray], sizes: Mapping[str, int]) -> Sequence[NDArray]:
        results = run_graph(with_sizes(self._graph, sizes), inputs)
        return [
            result if port.dtype == "float32" else result.astype(port.dtype)
            for port, result in zip(self._signature.outputs, results)
        ]

    def _mixes_rows(self) -> bool:
        return mixes_rows(self._model)


def run_graph(graph: Graph, inputs: Sequence[NDArray]) -> list[NDArray]:
    """The outputs of a graph whose sizes are all numbers."""
    values = all_values(graph, inputs, keep=False)
    return [values[each] for each in graph.outputs]


def all_values(graph: Graph, inputs: Sequence[NDArray], *, keep: bool = True) -> dict[int, NDArray]:
    """Without `keep`, each value but the outputs is let go after its last use."""
    last_use = {} if keep else {value: node for node in graph.nodes for value in node.inputs}
    values = {port.value: x.astype(WIDEST_TYPE[kind_of(port.dtype)]) for port, x in zip(graph.inputs, inputs)}
    with np.errstate(all="ignore"):  # infinities and NaN pass through, as they do in an engine
        for node in graph.nodes:
            values.update(zip(node.outputs, run_op(node.op, [values[each] for each in node.inputs])))
            for value in node.inputs:
                if last_use.get(value) is node and value not in graph.outputs:
                    values.pop(value, None)
    return values


def run_op(op: Op, inputs: Sequence[NDArray]) -> Sequence[NDArray]:
    if isinstance(op, ops.Recurrent):
        return cells.run_recurrent(op, inputs)
    if isinstance(op, ops.CellStep):
        return cells.step(op.cell, inputs[0], tuple(inputs[1:]))
    if isinstance(op, ops.Decode):
        return decoding.run_decode(op, inputs, run_graph)
    if isinstance(op, ops.Scan):
        return run_scan(op, inputs, run_graph)
    assert isinstance(op, ops.PlainOp)
    return [np.asarray(op.evaluate(inputs))]


def run_scan(
    op: ops.Scan, inputs: Sequence[NDArray], run_body: Callable[[Graph, Sequence[NDArray]], Sequence[NDArray]]
) -> list[NDArray]:
    states, sequences, context = op.unpack(inputs)
    steps, types = dims.fixed(op.steps), op.body.infer(Sizes())
    stacked = [
        np.zeros((steps, *map(dims.fixed, types[value].shape)), WIDEST_TYPE[types[value].kind])
        for value in op.split(op.body.outputs)[1]
    ]
    for time in reversed(range(steps)) if op.reverse else range(steps):
        if op.stops and states[-1]:
            break
        entries = [sequence[time, ...] for sequence in sequences]
        states, outputs = op.split(run_body(op.body, [*states, *entries, *context]))
        for sequence, output in zip(stacked, outputs):
            sequence[time] = output
    return [*states, *stacked]
