"""Running sums and top-k, by TensorRT's own layers where it has them."""

from collections.abc import Sequence

import numpy as np

from ...schema import Dim, Value, arrays, compose, dims, ops
from ...schema.base import TensorType
from ..loop import Loop
from ..network import Network, emits

_MAX_K = 3840  # of TensorRT's layer


@emits(ops.CumSum)
def cumsum(net: Network, op: ops.CumSum, inputs: Sequence[Value], result: TensorType) -> Value:
    x = net.widened(inputs[0])
    if net.backend.has_cumulative:
        layer = net.backend.add_cumulative_sum(
            net.definition, net.tensor(x), net.tensor(net.constant(op.axis)), op.reverse
        )
        return net.result(layer, result, net.dtype(x))
    # Hillis and Steele's scan: each round doubles the number of terms in every sum.
    length = x.shape[op.axis]
    position = compose.arange(net, length)
    for doubling in range((net.largest(length) - 1).bit_length()):
        source = position + (2**doubling if op.reverse else -(2**doubling))
        exists = arrays.along((source > -1) & (source < length), op.axis, x.rank)
        x = x + compose.where(exists, x.take(source, op.axis), 0)
    return x


@emits(ops.TopK)
def top_k(net: Network, op: ops.TopK, inputs: Sequence[Value], result: TensorType) -> Value:
    x = net.widened(inputs[0]).move(op.axis, -1)
    keys = x.reshape(dims.product(x.shape[:-1]), x.shape[-1])
    if not op.largest:
        keys = arrays.in_reverse_order(keys)
    if op.k == 1:
        order = keys.argmax(1, keep=True)
    elif not op.stable and keys.kind == "float" and isinstance(op.k, int) and op.k <= _MAX_K:
        order = top_k_layer(net, _finite(keys), op.k)[1]
    elif net.backend.has_general_top_k and net.largest(op.k) <= _MAX_K:
        order = _stable_top_k(net, _finite(keys), op.k)
    else:
        order = _bitonic_order(net, keys).narrow(1, 0, op.k)
    return order.reshape(*x.shape[:-1], op.k).move(-1, op.axis)


def top_k_layer(net: Network, rows: Value, k: Dim) -> tuple[Value, Value]:
    """The k largest entries of each row of a matrix, and their indices. A tie may be broken either way."""
    dtype = "float32" if rows.kind == "float" else "int32"
    stated = k if isinstance(k, int) else 1
    layer = net.definition.add_topk(net.tensor(rows, dtype), net.trt.TopKOperation.MAX, stated, 1 << 1)
    if not isinstance(k, int):
        layer.set_input(1, net.tensor(net.operand(k)))
    shape = (rows.shape[0], k)
    values = net.result(layer, rows.type.shaped(*shape), dtype)
    return values, net.result(layer, TensorType(kind="int", shape=shape), "int32", 1)


def _finite(keys: Value) -> Value:
    """In the same order. The layer uses the ends of float32's range to mark the entries that it has taken."""
    if keys.kind != "float":
        return keys
    is_finite = arrays.TESTS["isfinite"](keys)
    return compose.where(is_finite, arrays.clip(keys, -3.39e38, 3.39e38), arrays.clip(keys, -3.4e38, 3.4e38))


def _stable_top_k(net: Network, keys: Value, k: Dim) -> Value:
    """The layer decides which values come first. Ties are then decided by integer keys, of which no two are equal."""
    length = keys.shape[1]
    values, order = top_k_layer(net, keys, k)
    if k != length:
        last = values.narrow(1, k - 1, 1)
        earliness = net.operand(length) - compose.arange(net, length)
        priority = compose.where(keys > last, earliness + length, compose.where(keys.equal(last), earliness, 0))
        chosen = top_k_layer(net, priority, k)[1]
        return chosen.take_along(_stable_top_k(net, keys.take_along(chosen, 1), k), 1)
    previous = values.take(compose.arange(net, k) - 1, 1)
    distinct_before = arrays.cumsum(~values.equal(previous), 1)
    return order.take_along(top_k_layer(net, -(distinct_before * k + order), k)[1], 1)


def _bitonic_order(net: Network, keys: Value) -> Value:
    """A bitonic sorting network with one round to each step of a loop, for any length and any release."""
    length = keys.shape[1]
    levels = max((net.largest(length) - 1).bit_length(), 1)
    # A merge of blocks first pairs each entry with its mirror image, and then with entries ever nearer.
    rounds = np.array([(2**half, half == level) for level in range(levels) for half in range(level, -1, -1)])
    loop = Loop(net, len(rounds))
    distance, mirrors = (loop.iterate(net.constant(column)) for column in rounds.T)
    position = compose.arange(net, length)
    order = loop.carry(position.broadcast(*keys.shape))

    offset = arrays.remainder(position, 2 * distance)
    across = compose.where(offset < distance, distance, -distance)
    partner = position + compose.where(mirrors > 0, 2 * (distance - offset) - 1, across)
    partner = compose.where(partner < length, partner, position)
    mine, theirs = order.value, order.value.take(partner, 1)
    my_key, their_key = keys.take_along(mine, 1), keys.take_along(theirs, 1)
    theirs_goes_first = (their_key > my_key) | (their_key.equal(my_key) & (theirs < mine))
    order.update(compose.where(theirs_goes_first.binary("xor", position < partner), mine, theirs))
    return order.last()
