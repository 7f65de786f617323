"""The matrix product."""

from collections.abc import Sequence

from ...schema import Value, compose, ops
from ...schema.base import TensorType
from .. import splitting
from ..network import Network, emits
from ..reindexing import reindexed, unrolled_axes
from .elementwise import with_rank


@emits(ops.MatMul)
def matmul(net: Network, op: ops.MatMul, inputs: Sequence[Value], result: TensorType) -> Value:
    a, b = inputs
    if not net.splits_products:
        return rounded_product(net, a, b)
    transposed = _is_quicker_transposed(net, a, b)
    b = b.swap(-1, -2) if transposed else b
    if b.array is not None and b.array.size > splitting.MOST_WEIGHTS_SPLIT_HERE:
        b = net.retyped(b, "float32")
    a = compose.concat(splitting.left_parts(net, a), -1)
    b = compose.concat(splitting.right_parts(net, b), -1 if transposed else -2)
    return _layer(net, a, b, transposed, result)


def rounded_product(net: Network, a: Value, b: Value) -> Value:
    """a @ b in one layer, which may round its operands to TF32 at any precision."""
    net.check_weights(a.array)
    net.check_weights(b.array)
    (result,) = ops.MatMul().output_types(net.sizes, [a.type, b.type])
    transposed = _is_quicker_transposed(net, a, b)
    return _layer(net, a, b.swap(-1, -2) if transposed else b, transposed, result)


def _is_quicker_transposed(net: Network, a: Value, b: Value) -> bool:
    """The TF32 tensor cores read weights along the inner axis. One row does not use them."""
    in_tf32 = net.backend.picks_kernels_untimed and net.product_type == "float32"
    return in_tf32 and b.array is not None and a.shape[-2] != 1


def _layer(net: Network, a: Value, b: Value, b_is_transposed: bool, result: TensorType) -> Value:
    a = reindexed(net, a, unrolled_axes(net, a, [-1]))
    b = reindexed(net, b, unrolled_axes(net, b, [-1 if b_is_transposed else -2]))
    left, right = (net.tensor(with_rank(x, result.rank), net.product_type) for x in (a, b))
    as_is, transposed = net.trt.MatrixOperation.NONE, net.trt.MatrixOperation.TRANSPOSE
    layer = net.definition.add_matrix_multiply(left, as_is, right, transposed if b_is_transposed else as_is)
    return net.result(layer, result, net.product_type)
