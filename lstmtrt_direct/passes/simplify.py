"""Removes what would hide a stack of recurrent layers from the emitter: layout ops that cancel, and repeated work."""

from ..schema import Graph, Value, ops
from ..schema.matching import op_of, port_of, unless_zero
from ..schema.rewriter import Editor


def simplified(graph: Graph) -> Graph:
    return Editor(graph, (_idle_layout, _ids_transposed, _zero_state)).edited()


def _idle_layout(value: Value) -> Value | None:
    op = op_of(value)
    keeps_order = (
        isinstance(op, ops.Reshape | ops.Broadcast | ops.Pad | ops.Cast)
        or (isinstance(op, ops.Slice) and op.step > 0)
        or (isinstance(op, ops.Transpose) and op.order == tuple(sorted(op.order)))
    )
    return value.inputs[0] if keeps_order and value.inputs[0].type == value.type else None


def _ids_transposed(value: Value) -> Value | None:
    """Transposes ids in place of their embeddings, which are many times larger."""
    op = op_of(value)
    if not isinstance(op, ops.Transpose) or op.order[-1] != value.rank - 1:
        return None
    (lookup,) = value.inputs
    if lookup.node is None or lookup.node.op != ops.Gather(axis=0) or lookup.inputs[0].rank != 2:
        return None
    table, ids = lookup.inputs
    with value.builder.at(lookup.node.origin):
        return table.take(ids.transpose(*op.order[:-1]))


def _zero_state(value: Value) -> Value | None:
    op = op_of(value)
    if isinstance(op, ops.Recurrent) and (state := op.unpack(value.inputs)[2]) and not unless_zero(state):
        return value.builder.apply(op, *value.inputs[: -len(state)])[port_of(value)]
    return None
