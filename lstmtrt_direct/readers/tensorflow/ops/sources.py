"""Constants, variables, and tensors made from shapes."""

from collections.abc import Sequence

import numpy as np

from ...._errors import Error, Unsupported
from ...._limits import check_tensor_size
from ....schema import Dim, Value, arrays, compose, dims, ops
from ....schema.base import NDArray, TensorType, stored
from ....schema.matching import behind, is_op, op_of, uniform, with_number
from ..declared import entries_of
from ..pending import Zeros
from ..shapes import from_sizes, known, sizes_in
from .baked import loosened_lengths
from .complex_numbers import ComplexTensor
from .table import Call, Result, translates

_INT32, _INT64 = np.iinfo("int32"), np.iinfo("int64")


@translates("Const")
def constant(call: Call) -> Result:
    array = entries_of(call.attr("value"))
    if array.dtype.kind == "c":
        return ComplexTensor(arrays.Complex.of(call.builder, array))
    if array.dtype.kind in "OS":
        raise Unsupported("strings cannot enter an engine")
    if array.dtype == np.int64:  # how "to the end" is written
        array = np.where(array == _INT64.max, _INT32.max, np.where(array == _INT64.min, -_INT32.max, array))
    array = stored(array)
    was_variable = f"{call.node.name}/read" in call.reading.graph.nodes or any(
        node.name.endswith("ReadVariableOp") for node in call.reading.graph.consumers[call.node.name]
    )
    if not np.isfinite(array).all() and (was_variable or not _is_mask(array)):
        raise _diverged(call.node.name)
    if array.dtype.kind == "f" and array.ndim > 1 and array.size and not was_variable and not array.any():
        return _zeros(call, array.shape)
    return loosened_lengths(call, call.builder.constant(array))


@translates("VariableV2", "Variable", "VarHandleOp")
def variable(call: Call) -> Value:
    array = stored(call.reading.variables.value_of(call.node))
    if not np.isfinite(array).all():
        raise _diverged(call.node.name)
    return call.builder.constant(array)


def _is_mask(array: NDArray) -> bool:
    return not np.isnan(array).any() and len(np.unique(array)) <= 2


def _diverged(name: str) -> Error:
    return Error(f"the weights {name!r} hold NaN or infinite values; use a checkpoint from before training diverged")


@translates("Shape", "ShapeN", "VariableShape")
def shape(call: Call, *inputs: Value) -> list[Value]:
    return [from_sizes(call.builder, x.shape) for x in inputs]


@translates("BroadcastArgs")
def broadcast_shape(call: Call, a: Value, b: Value) -> Value:
    shapes = [tuple(sizes_in(each, "a shape")) for each in (a, b)]
    return from_sizes(call.builder, call.builder.sizes.broadcast(*shapes))


@translates("Size")
def size(call: Call, x: Value) -> Value:
    return call.builder.operand(dims.product(x.shape))


@translates("Rank")
def rank(call: Call, x: Value) -> Value:
    return call.builder.constant(x.rank)


@translates("Fill")
def fill(call: Call, shape: Value, entry: Value) -> Value:
    sizes = sizes_in(shape, "the shape")
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise Error(f"{tuple(sizes)} is not a shape")
    return _filled(call, sizes, entry)


@translates("ZerosLike", "OnesLike")
def filled_like(call: Call, x: Value) -> Value:
    return _filled(call, x.shape, call.builder.operand(int(call.node.op == "OnesLike"), x.kind))


def _filled(call: Call, sizes: Sequence[Dim], entry: Value) -> Value:
    if entry.kind == "float" and len(sizes) > 1 and uniform(entry) == 0:
        return _zeros(call, sizes)
    return loosened_lengths(call, entry.broadcast(*sizes))


def _zeros(call: Call, sizes: Sequence[Dim]) -> Value:
    loose = (*map(call.reading.loosened, sizes[:-1]), sizes[-1])
    return call.builder.apply(Zeros(types=(TensorType(kind="float", shape=loose),)))[0]


@translates("Range")
def range_(call: Call, start: Value, limit: Value, delta: Value) -> Value:
    if start.kind == "float":
        if start.array is None or limit.array is None or delta.array is None:
            raise Unsupported("a range of floats must have constant bounds")
        first, stop, step = (float(each) for each in (start.array, limit.array, delta.array))
        check_tensor_size("a range", [int((stop - first) / step)])
        return call.builder.constant(np.arange(first, stop, step))
    if uniform(start) == 0 and uniform(delta) == 1 and _is_longest_length(limit):
        return compose.arange(call.builder, call.reading.longest_length(call.node.name))
    (low,), (high,) = sizes_in(start, "the start of a range"), sizes_in(limit, "the end of a range")
    stride = call.builder.sizes.fix(sizes_in(delta, "the step of a range")[0], "it is the step of a range")
    count = dims.ceil_divide(high - low if stride > 0 else low - high, abs(stride))
    counted = compose.arange(call.builder, max(count, 0) if isinstance(count, int) else count)
    return counted if (low, stride) == (0, 1) else counted * stride + low


def _is_longest_length(limit: Value) -> bool:
    """Whether it is the end that tf.sequence_mask takes when it is given no maxlen."""
    clamped = with_number(limit, "max")
    longest = behind(clamped[0] if clamped and clamped[1] == 0 else limit, ops.Cast, ops.Reshape)
    return isinstance(op_of(longest), ops.Reduce) and is_op(longest, "max") and known(longest) is None
