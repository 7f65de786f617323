"""True float32 products on a TensorRT that rounds their operands to TF32's 11 bits.

With each operand split into a high part, which that rounding leaves alone, and the small rest,
a @ b = a_high @ b_high + a_low @ b_high + a @ b_low, which is one product of operands three times as long.
"""

import numpy as np

from ..schema import Value
from ..schema.base import NDArray
from .fp16 import FP16_MAX
from .network import Network

PARTS = 3
# Larger weights are split by layers, which TensorRT folds as it builds, so that no threefold copy is held here.
MOST_WEIGHTS_SPLIT_HERE = 1 << 22


def left_parts(net: Network, a: Value) -> list[Value]:
    high = _high(net, a)
    return [high, a - high, a]


def right_parts(net: Network, b: Value) -> list[Value]:
    high = _high(net, b)
    return [high, high, b - high]


def _high(net: Network, x: Value) -> Value:
    if x.array is not None:
        return net.constant(_truncated(x.array))
    if net.options.split_type == "float16":  # what lies beyond its range is left to the low part
        within = x.binary("min", FP16_MAX).binary("max", -FP16_MAX)
        return net.retyped(net.retyped(within, "float16"), "float32")
    return net.retyped(net.retyped(x, "bfloat16"), "float32")


def _truncated(weights: NDArray) -> NDArray:
    return (weights.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
