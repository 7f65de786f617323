"""Removes what would hide a stack of recurrent layers from the emitter: layout ops that cancel, and repeated work."""

import itertools
from collections.abc import Hashable, Mapping

from ..schema import Graph, Node, ops
from ..schema.base import TensorType, arrays_in
from ..schema.sizes import Sizes


def simplified(graph: Graph) -> Graph:
    graph = _with_ids_transposed(graph)
    types = graph.infer(Sizes())
    same_as: dict[int, int] = {}
    makers: dict[int, Node] = {}
    seen: dict[Hashable, Node] = {}
    nodes = []
    for original in graph.nodes:
        node = original.model_copy(update={"inputs": tuple(same_as.get(value, value) for value in original.inputs)})
        node = _without_zero_state(_merged(node, makers), makers)
        if _changes_nothing(node, types):
            same_as[node.outputs[0]] = node.inputs[0]
        elif (twin := seen.setdefault(_identity(node), node)) is not node:
            same_as.update(zip(node.outputs, twin.outputs))
        else:
            nodes.append(node)
            makers.update(dict.fromkeys(node.outputs, node))
    outputs = tuple(same_as.get(value, value) for value in graph.outputs)
    return Graph(inputs=graph.inputs, nodes=tuple(nodes), outputs=outputs).pruned()


def _with_ids_transposed(graph: Graph) -> Graph:
    """Transposes ids in place of their embeddings, which are many times larger."""
    types = graph.infer(Sizes())
    lookups = {node.outputs[0]: node for node in graph.nodes if isinstance(node.op, ops.Gather) and node.op.axis == 0}
    unused = itertools.count(max(types, default=0) + 1)
    nodes = []
    for node in graph.nodes:
        if isinstance(node.op, ops.Transpose) and (lookup := lookups.get(node.inputs[0])):
            (table, ids), order = lookup.inputs, node.op.order
            if types[table].rank == 2 and order[-1] == len(order) - 1:
                moved = next(unused)
                nodes.append(
                    Node(op=ops.Transpose(order=order[:-1]), inputs=(ids,), outputs=(moved,), origin=node.origin)
                )
                node = lookup.model_copy(update={"inputs": (table, moved), "outputs": node.outputs})
        nodes.append(node)
    return graph.model_copy(update={"nodes": tuple(nodes)})


def _merged(node: Node, makers: Mapping[int, Node]) -> Node:
    """Two transposes, or two reshapes, as one."""
    maker = makers.get(node.inputs[0]) if node.inputs else None
    if maker and isinstance(node.op, ops.Transpose) and isinstance(maker.op, ops.Transpose):
        order = tuple(maker.op.order[axis] for axis in node.op.order)
        return node.model_copy(update={"op": ops.Transpose(order=order), "inputs": maker.inputs})
    if maker and isinstance(node.op, ops.Reshape) and isinstance(maker.op, ops.Reshape):
        return node.model_copy(update={"inputs": maker.inputs})
    return node


def _without_zero_state(node: Node, makers: Mapping[int, Node]) -> Node:
    def is_zero(value: int) -> bool:
        while (maker := makers.get(value)) and isinstance(maker.op, ops.Broadcast | ops.Reshape | ops.Slice):
            value = maker.inputs[0]
        return maker is not None and isinstance(maker.op, ops.Constant) and not maker.op.value.any()

    if isinstance(node.op, ops.Recurrent) and (state := node.op.unpack(node.inputs)[2]) and all(map(is_zero, state)):
        return node.model_copy(update={"inputs": node.inputs[: -len(state)]})
    return node


def _changes_nothing(node: Node, types: Mapping[int, TensorType]) -> bool:
    op = node.op
    if isinstance(op, ops.Transpose):
        return op.order == tuple(sorted(op.order))
    keeps_order = isinstance(op, ops.Reshape | ops.Broadcast | ops.Pad | ops.Cast) or (
        isinstance(op, ops.Slice) and op.step > 0
    )
    return keeps_order and types[node.inputs[0]] == types[node.outputs[0]]


def _identity(node: Node) -> Hashable:
    """Equal for nodes that compute the same. Weights are not worth comparing, apart from scalars."""
    if isinstance(node.op, ops.Constant) and not node.op.value.ndim:
        return node.op.value.dtype.name, node.op.value.tobytes()
    return node.outputs if any(True for _ in arrays_in(node.op)) else (node.op, node.inputs)
