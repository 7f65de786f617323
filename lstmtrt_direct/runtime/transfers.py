"""Copies between a caller's dense array and an engine's buffer, which a bucket makes longer along one axis."""

import math
from dataclasses import dataclass

from ..system import cuda


@dataclass(frozen=True)
class Transfer:
    name: str
    rows: int
    row_bytes: int
    pitch: int  # bytes from one row of the buffer to the next

    @classmethod
    def between(cls, name: str, shape: tuple[int, ...], buffer_shape: tuple[int, ...], item: int) -> "Transfer":
        axis = next((axis for axis, (ours, its) in enumerate(zip(shape, buffer_shape)) if ours != its), 0)
        rows = math.prod(shape[:axis])
        return cls(name, rows, item * math.prod(shape[axis:]), item * math.prod(buffer_shape[axis:]))

    def into(self, buffer: int, dense: int, stream: int) -> None:
        self._copy(buffer, self.pitch, dense, self.row_bytes, stream)

    def out_of(self, buffer: int, dense: int, stream: int) -> None:
        self._copy(dense, self.row_bytes, buffer, self.pitch, stream)

    def _copy(self, target: int, target_pitch: int, source: int, source_pitch: int, stream: int) -> None:
        """Device and pinned memory share one address space, so the direction follows from the addresses."""
        cu = cuda.driver()
        if self.rows == 1:
            cuda.checked(cu.cuMemcpyAsync(target, source, self.row_bytes, stream))
            return
        # The two-dimensional call may refuse pitches that CUDA did not choose, and this one may not.
        copy = cu.CUDA_MEMCPY3D()
        copy.Depth, copy.srcHeight, copy.dstHeight = 1, self.rows, self.rows
        copy.srcMemoryType = copy.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        copy.srcDevice, copy.srcPitch, copy.dstDevice, copy.dstPitch = source, source_pitch, target, target_pitch
        copy.WidthInBytes, copy.Height = self.row_bytes, self.rows
        cuda.checked(cu.cuMemcpy3DAsync(copy, stream))
