"""Finds out whether the rows of a batch affect each other, in which case a server must not batch requests."""

from ..schema import Graph, Model, dims, ops
from ..schema.sizes import Sizes
from .streaming.places import Place, reshaped


def mixes_rows(model: Model) -> bool:
    """A lookup along the batch does not count: that is how frameworks sort a batch and pick each row's last step."""
    return _mixes_rows(model.graph)


def _mixes_rows(graph: Graph) -> bool:
    batch, types = dims.symbol("batch"), graph.infer(Sizes())
    for node in graph.nodes:
        op, inputs = node.op, [types[value] for value in node.inputs]
        if op.time_size(inputs) == batch or (op.subgraph and _mixes_rows(op.subgraph)):
            return True
        if not isinstance(op, ops.PlainOp) or isinstance(op, ops.Gather):
            continue
        for position, tensor in enumerate(inputs):
            for axis in (axis for axis, size in enumerate(tensor.shape) if size == batch):
                if isinstance(op, ops.Reshape):
                    is_kept = reshaped(Place(axis, batch), tensor.shape, op.shape) is not None
                else:
                    is_kept = op.follow(inputs, position, axis) is not None
                if not is_kept:
                    return True
    return False
