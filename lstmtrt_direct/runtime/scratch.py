"""Device memory that calls share, and what a stage needs to know of the call that it runs in."""

from dataclasses import dataclass, field

from ..system import cuda

# TensorRT asks this of every address that it is given.
ALIGNMENT = 256


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Scratch:
    """It only grows, and keeps nothing from one use to the next."""

    def __init__(self, kind: type[cuda.DeviceMemory | cuda.PinnedMemory] = cuda.DeviceMemory) -> None:
        self._kind, self._size, self._address = kind, -1, 0
        self.memory: cuda.DeviceMemory | cuda.PinnedMemory | None = None

    def reserve(self, size: int, stream: int) -> int:
        """Its address. `stream` must be ordered after all earlier uses."""
        if size > self._size:
            if self.memory is not None:
                cuda.checked(cuda.driver().cuStreamSynchronize(stream))
            size = max(size, min(self._size * 3 // 2, self._size + (32 << 20)))
            self._size, self.memory = -1, None
            with cuda.beside_any_capture():
                self.memory = self._kind(size)
            self._size, self._address = size, self.memory.address
        return self._address


@dataclass
class Call:
    """Ordinary calls share one of these. A call that the user captures in a CUDA graph keeps its own for good."""

    stream: int = 0
    is_captured: bool = False
    tensors: Scratch = field(default_factory=Scratch)  # those between the stages
    workspaces: list[Scratch] = field(default_factory=list)

    def workspace(self, size: int) -> int:
        """For one TensorRT plan. Nothing may be freed during a capture, so there each plan has its own."""
        if self.is_captured or not self.workspaces:
            self.workspaces.append(Scratch())
        return self.workspaces[-1].reserve(size, self.stream)
