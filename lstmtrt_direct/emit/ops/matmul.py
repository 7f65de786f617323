"""The matrix product."""

from collections.abc import Sequence

from ...schema import Value, compose, ops
from ...schema.base import TensorType
from .. import splitting
from ..network import Network, emits
from .elementwise import with_rank

# Larger weights are split by layers, which TensorRT folds as it builds, so that no threefold copy is held here.
_LARGEST_SPLIT_HERE = 1 << 22


@emits(ops.MatMul)
def matmul(net: Network, op: ops.MatMul, inputs: Sequence[Value], result: TensorType) -> Value:
    a, b = inputs
    net.check_weights(a.array)
    net.check_weights(b.array)
    if net.splits_products:
        if b.array is not None and b.array.size > _LARGEST_SPLIT_HERE:
            b = net.retyped(b, "float32")
        a, b = compose.concat(splitting.left_parts(net, a), -1), compose.concat(splitting.right_parts(net, b), -2)
    left, right = (net.tensor(with_rank(x, result.rank), net.product_type) for x in (a, b))
    as_is = net.trt.MatrixOperation.NONE
    return net.result(net.definition.add_matrix_multiply(left, as_is, right, as_is), result, net.product_type)
