"""The products inside a loop."""

from ...schema import Value
from ...schema.base import NDArray
from ..network import Network


def step_product(net: Network, x: Value, kernel: NDArray) -> Value:
    """(cells, batch, K) @ (cells, K, N)"""
    if net.usual(x.shape[1]) * kernel.size <= 1 << 19:
        rows = net.retyped(net.constant(kernel.swapaxes(1, 2)[:, None]), net.product_type)
        return (net.widened(x).unsqueeze(2) * rows).reduce("sum", [3])
    return x @ kernel
