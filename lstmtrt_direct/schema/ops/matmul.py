"""The matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from ..._errors import Error
from ..base import NDArray, TensorType
from ..op import PlainOp, expect_kind
from ..sizes import Sizes


class MatMul(PlainOp):
    """(..., M, K) @ (..., K, N), with the leading axes broadcast."""

    arity = 2

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        a, b = inputs
        expect_kind(a, "float")
        expect_kind(b, "float")
        if min(a.rank, b.rank) < 2:
            raise Error(f"a matrix product needs two axes on each side; got shapes {a.shape} and {b.shape}")
        sizes.same(a.shape[-1], b.shape[-2], f"the inner sizes of the product {a.shape} @ {b.shape}")
        return a.shaped(*sizes.broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        a, b = inputs
        if a.ndim > 2 and b.size == math.prod(b.shape[-2:]) > 0 and b.ndim <= a.ndim:  # NumPy would read b for each row
            return np.asarray(a.reshape(-1, a.shape[-1]) @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], b.shape[-1])
        return np.asarray(a @ b)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        rank = inputs[position].rank
        summed = rank - 1 if position == 0 else rank - 2
        return None if axis == summed else axis + max(tensor.rank for tensor in inputs) - rank
