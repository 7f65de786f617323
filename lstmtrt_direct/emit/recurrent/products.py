"""The products inside a loop. docs/performance.md has the measurements behind these choices."""

from ...schema import Dim, Value
from ...schema.base import NDArray
from ..network import Network

# Up to this many weights, TensorRT fuses a product of one row with the cell into one quick kernel a step.
_MOST_FUSED_WEIGHTS = 1 << 15


def is_tiny(rows: Dim, weights: int) -> bool:
    return rows == 1 and weights <= _MOST_FUSED_WEIGHTS


def step_product(net: Network, x: Value, kernel: NDArray) -> Value:
    """(cells, rows, K) @ (cells, K, N)"""
    if not (net.splits_products and is_tiny(x.shape[1], kernel.size)):
        return x @ kernel
    # A multiplication and a sum are true float32 as they stand. With no reshape after it, the sum fuses well.
    return (x.reshape(len(kernel), -1, 1) * kernel).reduce("sum", [1], keep=True)
