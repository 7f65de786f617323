"""Reads a baked batch size out of constants, in the pass that tries to free it."""

from collections.abc import Sequence

from ....schema import Dim, Value, dims, ops
from ....schema.matching import op_of, uniform
from .table import Call


def loosened_shape(call: Call, x: Value, shape: Sequence[Dim]) -> Sequence[Dim]:
    """The target of a reshape, with the batch in place of its baked size where the rows plainly stay apart."""
    baked, sizes = call.reading.baked_batch, call.builder.sizes
    loose = dims.names(*map(sizes.resolve, call.reading.loose))
    if baked is None or not shape or not loose & dims.names(*x.shape) or loose & dims.names(*shape):
        return shape

    def as_built(open_shape: Sequence[Dim]) -> list[Dim]:
        return [dims.substitute(size, dict.fromkeys(loose, baked)) for size in open_shape]

    if shape[-1] == x.shape[-1] and as_built(leading := _unflattened(x).shape[:-1]) == list(shape[:-1]):
        return [*leading, shape[-1]]
    first = (_before_flattening(x) if len(shape) > 2 else x).shape[0]
    if isinstance(first, dims.Symbolic) and first.name in loose and shape[0] == baked:
        return [first, *shape[1:]]
    return [-1, shape[1]] if len(shape) == 2 and shape[1] == x.shape[-1] else shape


def _unflattened(x: Value) -> Value:
    """The sequence whose steps a dense layer flattened into these rows."""
    before = _before_flattening(x)
    return before if before is x or dims.product(before.shape[:-1]) == x.shape[0] else x


def _before_flattening(x: Value) -> Value:
    source = x
    while source.rank == 2 and isinstance(op_of(source), ops.MatMul | ops.Elementwise):
        source = source.inputs[0]
    is_flattened = x.rank == 2 and isinstance(op_of(source), ops.Reshape) and source.shape[0] == x.shape[0]
    return source.inputs[0] if is_flattened else x


def loosened_lengths(call: Call, value: Value) -> Value:
    """sequence_length=[time] * batch, for any batch."""
    if value.kind != "int" or value.shape != (call.reading.baked_batch,) or (entry := uniform(value)) is None:
        return value
    graph = call.reading.graph
    copies = graph.downstream([call.node.name], lambda node: node.op in ("Identity", "Cast", "Enter", "Switch"))
    if not any(node.op in ("GreaterEqual", "ReverseSequence") for name in copies for node in graph.consumers[name]):
        return value
    return call.builder.constant(int(entry)).broadcast(call.reading.loosened(value.shape[0]))
