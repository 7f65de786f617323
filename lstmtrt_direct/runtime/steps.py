"""What a route launches. Each step finds its tensors through the call's table of addresses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._errors import Error
from ..kernels.device import Launch
from ..schema.model import LENGTH_INPUT
from ..system import cuda
from .contexts import NamedShapes
from .executor import Executor
from .scratch import Call
from .transfers import Transfer

Place: TypeAlias = tuple[int, int]  # an index into the table, and bytes to add
Pointer: TypeAlias = tuple[Any, int, int]  # a kernel's struct, whose `data` is set to a Place
Step: TypeAlias = Callable[[Sequence[int], Call], None]


@dataclass(frozen=True, slots=True)
class Launches:
    launches: Sequence[Launch]
    pointers: Sequence[Pointer]

    def __call__(self, table: Sequence[int], call: Call) -> None:
        for struct, index, offset in self.pointers:
            struct.data = table[index] + offset
        for launch in self.launches:
            launch(call.stream)


@dataclass(frozen=True, slots=True)
class InPlace:
    executor: Executor
    shapes: NamedShapes
    places: Sequence[tuple[str, Place]]

    def __call__(self, table: Sequence[int], call: Call) -> None:
        addresses = [(name, table[at] + offset) for name, (at, offset) in self.places]
        self.executor.enqueue(self.shapes, addresses, call)


@dataclass(frozen=True, slots=True)
class Replay:
    """A plan in a CUDA graph, whose addresses are fixed, so that its tensors are copied in and out."""

    executor: Executor
    shapes: NamedShapes
    inputs: Sequence[tuple[Transfer, Place]]
    outputs: Sequence[tuple[Transfer, Place]]
    real_length: int | None  # for a bucket

    def __call__(self, table: Sequence[int], call: Call) -> None:
        if call.is_captured:
            self._capture(table, call)
            return
        stream = call.stream
        context = self.executor.with_buffers(self.shapes, stream)
        for transfer, (index, offset) in self.inputs:
            transfer.into(context.buffers[transfer.name].address, table[index] + offset, stream)
        if self.real_length:
            length = context.buffers[LENGTH_INPUT].address
            cuda.checked(cuda.driver().cuMemsetD32Async(length, self.real_length, 1, stream))
        self.executor.replay(context, stream)
        for transfer, (index, offset) in self.outputs:
            transfer.out_of(context.buffers[transfer.name].address, table[index] + offset, stream)

    def _capture(self, table: Sequence[int], call: Call) -> None:
        if self.real_length:
            raise Error("an engine with buckets cannot be captured in a CUDA graph; build it with one size for time")
        places = [(transfer.name, place) for transfer, place in (*self.inputs, *self.outputs)]
        InPlace(self.executor, self.shapes, places)(table, call)


def copy_bytes(target: Place, source: Place, size: int) -> Step:
    def step(table: Sequence[int], call: Call) -> None:
        addresses = table[target[0]] + target[1], table[source[0]] + source[1]
        cuda.checked(cuda.driver().cuMemcpyAsync(*addresses, size, call.stream))

    return step


def fill_words(target: Place, size: int, word: int) -> Step:
    def step(table: Sequence[int], call: Call) -> None:
        cuda.checked(cuda.driver().cuMemsetD32Async(table[target[0]] + target[1], word, size // 4, call.stream))

    return step
