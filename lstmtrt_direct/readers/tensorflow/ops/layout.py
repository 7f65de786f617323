"""Ops that rearrange entries."""

from typing import Any

from ...._errors import Error, Unsupported
from ...._limits import MAX_NODES, check_limit
from ....schema import Value, arrays, compose
from ....schema.matching import uniform
from ..graph import IDENTITIES
from ..pending import Reverse
from ..shapes import number_in, numbers_in, sizes_in
from .baked import loosened_shape
from .table import Call, Result, translates


@translates(
    *sorted(IDENTITIES), "IdentityN", "ReadVariableOp", "PlaceholderWithDefault", "EnsureShape", takes_special=True
)
def identity(call: Call, *inputs: Result) -> tuple[Result, ...]:
    return inputs


@translates("Reshape")
def reshape(call: Call, x: Value, shape: Value) -> Value:
    return x.reshape(*loosened_shape(call, x, sizes_in(shape, "the new shape")))


@translates("Transpose")
def transpose(call: Call, x: Value, order: Value) -> Value:
    return x.transpose(*numbers_in(order, "the order of the axes"))


@translates("ExpandDims")
def expand_dims(call: Call, x: Value, axis: Value) -> Value:
    return x.unsqueeze(number_in(axis, "the axis"))


@translates("Squeeze")
def squeeze(call: Call, x: Value) -> Value:
    if axes := call.attr("squeeze_dims", []):
        return x.squeeze(*axes)
    sizes, reason = call.builder.sizes, "a squeeze that names no axis drops every axis of size 1"
    for size in x.shape:
        if sizes.example(size) is None:
            sizes.require(size, "!=", 1, reason)
    is_dropped = [sizes.example(size) is not None and sizes.decide(size, "==", 1, reason) for size in x.shape]
    return x.squeeze(*(axis for axis in range(x.rank) if is_dropped[axis]))


@translates("ConcatV2", "Concat")
def concat(call: Call, *inputs: Value) -> Value:
    axis, parts = (inputs[-1], inputs[:-1]) if call.node.op == "ConcatV2" else (inputs[0], inputs[1:])
    return compose.concat(parts, number_in(axis, "the axis"))


@translates("Pack")
def pack(call: Call, *parts: Value) -> Value:
    return compose.stack(parts, call.attr("axis", 0))


@translates("Unpack")
def unpack(call: Call, x: Value) -> list[Value]:
    axis, count = x.axis(call.attr("axis", 0)), call.attr("num")
    check_limit("the number of outputs", count, MAX_NODES)
    call.builder.sizes.same(x.shape[axis], count, "the size of the unstacked axis and the number of its parts")
    return [x.index(axis, index) for index in range(count)]


@translates("Split")
def split(call: Call, axis: Value, x: Value) -> list[Value]:
    along, count = x.axis(number_in(axis, "the axis")), call.attr("num_split")
    check_limit("the number of outputs", count, MAX_NODES)
    return arrays.split(x, [x.shape[along] // count] * count, along)


@translates("SplitV")
def split_v(call: Call, x: Value, sizes: Value, axis: Value) -> list[Value]:
    return arrays.split(x, sizes_in(sizes, "the sizes of the parts"), number_in(axis, "the axis"))


@translates("Tile")
def tile(call: Call, x: Value, multiples: Value) -> Value:
    counts = sizes_in(multiples, "the multiples")
    if len(counts) != x.rank:
        raise Error(f"{len(counts)} multiples do not fit a tensor of shape {x.shape}")
    if x.array is not None and x.kind == "float" and x.rank > 1 and x.shape[0] == 1:  # a learned initial state
        counts[0] = call.reading.loosened(counts[0])
    return arrays.tile(x, counts)


@translates("BroadcastTo")
def broadcast_to(call: Call, x: Value, shape: Value) -> Value:
    return x.broadcast(*sizes_in(shape, "the shape"))


@translates("Pad", "PadV2", "MirrorPad")
def pad(call: Call, x: Value, paddings: Value, fill: Value | None = None) -> Value:
    mode: Any = call.attr("mode", "REFLECT").lower() if call.node.op == "MirrorPad" else "constant"
    number = 0.0 if fill is None else uniform(fill)
    if number is None:
        raise Unsupported("the value to pad with must be a constant")
    widths = sizes_in(paddings, "the padding")
    return arrays.pad(x, dict(zip(range(x.rank), zip(widths[::2], widths[1::2]), strict=True)), mode, number)


@translates("Roll")
def roll(call: Call, x: Value, shifts: Value, axes: Value) -> Value:
    for shift, axis in zip(sizes_in(shifts, "the shifts"), numbers_in(axes, "the axes"), strict=True):
        x = arrays.roll(x, shift, axis)
    return x


@translates("MatrixBandPart")
def band_part(call: Call, x: Value, below: Value, above: Value) -> Value:
    """A negative count keeps the whole triangle."""
    offset = arrays.diagonals(call.builder, *x.shape[-2:])
    is_kept = ((below < 0) | (offset >= -below)) & ((above < 0) | (offset <= above))
    return compose.where(is_kept, x, call.builder.operand(0, x.kind))


@translates("ReverseV2", "Reverse")
def reverse(call: Call, x: Value, axes: Value) -> Value:
    named = numbers_in(axes.cast("int"), "the axes")
    for axis in [axis for axis, flag in enumerate(named) if flag] if axes.kind == "bool" else named:
        x = x.flip(axis) if x.rank < 3 else call.builder.apply(Reverse(types=(x.type,), axis=x.axis(axis)), x)[0]
    return x


@translates("ReverseSequence")
def reverse_sequence(call: Call, x: Value, lengths: Value) -> Value:
    axis, batch_axis = x.axis(call.attr("seq_dim")), x.axis(call.attr("batch_dim", 0))
    call.builder.sizes.same(x.shape[batch_axis], lengths.shape[0], "the batch sizes of the sequence and of its lengths")
    return call.builder.apply(Reverse(types=(x.type,), axis=axis, batch_axis=batch_axis), x, lengths)[0]
