"""Frees a batch size that is baked into a graph, where nothing but zero states and declared shapes depend on it."""

import re
from collections.abc import Sequence

from ..._errors import Unsupported
from ...schema import Dim, Model, Value, dims, ops
from ...schema.matching import ancestry, op_of
from .pending import BlockLstm
from .reading import Reading, is_scratch

_FREED = "the batch size of {} that the graph was built with was freed"


def batch_sizes(outputs: Sequence[Value]) -> list[Dim]:
    """Those of all the recurrent layers and decoders, the first layer's first, and then those of other loops."""
    axes: dict[type, int] = {ops.Recurrent: 1, BlockLstm: 1, ops.CellStep: 0, ops.Decode: 0}
    found = ((value, axes.get(type(op_of(value)))) for value in ancestry(outputs))
    sizes = [value.inputs[0].shape[axis] for value, axis in found if axis is not None]
    loops = [(op, value.inputs) for value in ancestry(outputs) if isinstance(op := op_of(value), ops.Scan)]
    sizes += [size for op, inputs in loops if (size := op.batch_size([each.type for each in inputs])) is not None]
    return list(dict.fromkeys(sizes))


def settle_batch(reading: Reading, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    """Keep the loosened sizes that turned out to be the batch, and put the others back."""
    sizes, baked = reading.builder.sizes, reading.baked_batch
    if baked is None:
        return
    batch = batch_sizes(outputs)[0]
    if isinstance(batch, int) or not any(batch in value.shape for value in inputs):
        reasons = [sizes.fixed_because[str(size)] for size in reading.loose if str(size) in sizes.fixed_because]
        raise Unsupported(reasons[0] if reasons else "it is not an axis of an input")
    for size in map(sizes.resolve, reading.loose):
        if size != batch:
            if not (isinstance(size, int) or is_scratch(size)):
                raise Unsupported("it is also the size of another axis")
            sizes.same(baked, size, "the size that the graph declares and the one given")
    for condition in sizes.conditions.values():
        gap = sizes.resolve(condition.left - condition.right)
        if dims.names(batch) & dims.names(gap) and (condition.relation != ">=" or dims.bounds(gap)[0] < 0):
            raise Unsupported(condition.reason)
    for value in [*ancestry(outputs), *reading.in_loops]:
        if value.node and not _keeps_rows_apart(value, batch):
            raise Unsupported(f"{value.node.place} works across the batch")
    reading.builder.note("changed", _FREED.format(baked))


def freed_batch(model: Model) -> int | None:
    """The only batch size that the graph itself takes, if the model takes others too."""
    found = (re.fullmatch(_FREED.format(r"(\d+)"), note.text) for note in model.notes)
    return next((int(match[1]) for match in found if match), None)


def _keeps_rows_apart(value: Value, batch: Dim) -> bool:
    (name,) = dims.names(batch)

    def has_batch(*shape: Dim) -> bool:
        return name in dims.names(*shape)

    op = op_of(value)
    if any(has_batch(size) and dims.substitute(size, {name: 2 * batch}) != 2 * size for size in value.shape):
        return False
    if isinstance(op, ops.Gather | ops.Slice | ops.Recurrent):  # an index may have the baked size worked into it
        return not has_batch(value.inputs[0].shape[0 if isinstance(op, ops.Recurrent) else op.axis])
    loses_batch = any(has_batch(*each.shape) for each in value.inputs) and not has_batch(*value.shape)
    return value.kind != "float" or not loses_batch
