"""The products inside a loop."""

from ...schema import Dim, Value
from ...schema.base import NDArray
from ..network import Network

_MOST_MULTIPLICATIONS = 1 << 19


def is_small(net: Network, batch: Dim, weights: int) -> bool:
    return net.usual(batch) * weights <= _MOST_MULTIPLICATIONS


def step_product(net: Network, x: Value, kernel: NDArray) -> Value:
    """(cells, batch, K) @ (cells, K, N)

    A small product is written as a multiplication and a sum. TensorRT then fuses it with the cell's arithmetic into
    one kernel a step, where a matrix product takes two. It is also true float32 as it stands.
    """
    if not is_small(net, x.shape[1], kernel.size):
        return x @ kernel
    net.check_weights(kernel)
    rows = net.retyped(net.constant(kernel.swapaxes(1, 2)[:, None]), net.product_type)
    return (net.widened(x).unsqueeze(2) * rows).reduce("sum", [3])
