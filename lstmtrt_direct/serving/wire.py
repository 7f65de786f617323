"""How a model's tensors travel between Triton's clients and its Python backend."""

from dataclasses import dataclass

import numpy as np

from ..runtime.signature import Signature
from ..schema import Port, dims
from ..schema.base import NDArray
from ..schema.dims import Shape

BATCH = dims.symbol("batch")


def why_not_batched(signature: Signature, *, mixes_rows: bool) -> str | None:
    """What keeps requests from being joined along the batch, wherever each tensor has it."""
    low, _, high = signature.ranges.get("batch", (0, 0, 0))
    if not low == 1 < high:
        return "the batch does not run from 1 up; export with --shape batch=1:8:64, say"
    if mixes_rows:
        return "the rows of the batch affect each other"
    for port in (*signature.inputs, *signature.outputs):
        if [size for size in port.shape if "batch" in dims.names(size)] != [BATCH]:
            return f"{port.name!r}, of shape {port.shape}, does not have one entry for each row"
    for port in signature.state_inputs:
        if dynamic := dims.names(*port.shape[1:]) - set(signature.fixed_sizes):
            return f"the state has the dynamic axis {min(dynamic)}; give it one size with --shape"
    return None


@dataclass(frozen=True)
class Wire:
    """Triton wants a batch to be the first axis, and every tensor to have an axis besides it."""

    port: Port
    is_batched: bool

    @property
    def batch_axis(self) -> int:
        return self.port.shape.index(BATCH) if self.is_batched else 0

    @property
    def row_shape(self) -> Shape:
        """The shape without the batch."""
        return tuple(size for size in self.port.shape if not (self.is_batched and size == BATCH)) or (1,)

    def received(self, array: NDArray) -> NDArray:
        if self._has_spare_axis:
            return array[..., 0]
        return np.moveaxis(array, 0, self.batch_axis)

    def sent(self, array: NDArray) -> NDArray:
        array = array[..., None] if self._has_spare_axis else np.moveaxis(array, self.batch_axis, 0)
        return np.ascontiguousarray(array, self.port.dtype)

    @property
    def _has_spare_axis(self) -> bool:
        return len(self.port.shape) == self.is_batched
