"""An engine's life on the GPU: takes the caller's arrays, and keeps calls in order."""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from .._errors import Error
from ..schema.base import NDArray
from ..system import cuda
from ..system.backend import Backend
from .device_arrays import ArrayLibrary, library_of
from .overflow import check_overflow
from .plan import Plan
from .routes import Route
from .scratch import ALIGNMENT, Call, Scratch
from .selection import Selection

_PER_THREAD_STREAM = 2  # another stream in each thread, even in one that has inherited an ended thread's id


class CarriedState(Protocol):
    """Where a call finds its state, and leaves the next."""

    def before(self, session: "Session", route: Route, call: Call) -> tuple[list[int], list[int]]:
        """The addresses of the state inputs and of the state outputs."""

    def after(self, call: Call) -> None: ...


class Session:
    """Calls take turns, since they share memory. Each waits on the device, not on the host, for the one before."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        backend.require_driver()
        self.gpu, self._checks_overflow = cuda.current_gpu(), plan.info is not None and plan.info.precision == "fp16"
        self._lock, self._on_gpu = threading.Lock(), cuda.on_gpu(self.gpu.index)
        with self._on_gpu:
            self._own_stream, self._finished = cuda.new_stream(), cuda.new_event()
            self.selection = Selection(plan, backend, self.gpu)
        self.signature = signature = self.selection.signature
        self.dtypes = self.selection.dtypes
        self._user_inputs, self._user_outputs = signature.user_inputs, signature.user_outputs
        self._input_types = [(port.name, self.dtypes[port.name]) for port in self._user_inputs]
        self._output_types = [
            (len(signature.inputs) + at, self.dtypes[port.name]) for at, port in enumerate(self._user_outputs)
        ]
        self._widens_outputs = any(self.dtypes[port.name] != port.dtype for port in self._user_outputs)
        self._call, self._captured_calls = Call(), list[Call]()
        self._last_stream: int | None = None
        self._pinned = [Scratch(cuda.PinnedMemory) for _ in self.dtypes]
        self._staged = [Scratch() for _ in self.dtypes]
        self._record = cuda.driver().cuEventRecord
        owned = (self.selection, self._call, self._captured_calls, self._pinned, self._staged)
        weakref.finalize(self, _release_when_finished, self.gpu.index, self._finished, owned).atexit = False

    def run(self, inputs: Sequence[Any], state: CarriedState) -> list[Any]:
        """The GPU idles until the launch, so whatever can wait comes after it."""
        gpu = self.gpu.index
        if len(inputs) != len(self._input_types):
            self.signature.check_count(inputs)
        arrays: list[Any] = []
        library, like, on_host = None, None, []
        for given, (name, dtype) in zip(inputs, self._input_types):
            its = library_of(given)
            if its and (library is None or library is its):
                library, like, array = its, given, its.prepared(given, dtype, gpu, name)
            else:
                on_host.append(len(arrays))
                array = self.signature.host_input(self._user_inputs[len(arrays)], given)
            arrays.append(array)
        stream = library.current_stream(gpu) if library else int(self._own_stream.handle)
        with self._lock, self._on_gpu:
            route = self.selection.route(tuple([array.shape for array in arrays]))
            for index in on_host:
                self.signature.check_values(self._user_inputs[index], arrays[index], route.sizes)
            call = self._take_turn(stream, uses_pinned=bool(on_host))
            try:
                results = self._launch(route, arrays, on_host, library, like, state, call)
                if library is None:
                    results = self._on_host(route, results, stream)
                    if self._checks_overflow:
                        check_overflow(self._user_outputs, arrays, results)
                if self.signature.state_count:  # last, so that a call that raises changes no state
                    state.after(call)
            finally:
                if not call.is_captured:
                    self._record(self._finished.handle, stream)
        if library and self._widens_outputs:
            return [library.prepared(y, port.dtype, gpu, port.name) for y, port in zip(results, self._user_outputs)]
        return results

    @contextmanager
    def idle(self) -> Iterator[Call]:
        """For work outside a call. It starts once every call has finished, and is finished when the block ends."""
        stream = int(self._own_stream.handle)
        with self._lock, self._on_gpu:
            try:
                yield self._take_turn(stream, uses_pinned=True)
            finally:
                cuda.checked(cuda.driver().cuStreamSynchronize(stream))

    def _take_turn(self, stream: int, *, uses_pinned: bool) -> Call:
        if cuda.is_capturing(stream):
            if uses_pinned:
                raise Error("a CUDA graph cannot hold an input from the host; give every input as a CUDA tensor")
            self._captured_calls.append(Call(stream, is_captured=True))
            return self._captured_calls[-1]
        if uses_pinned:
            cuda.checked(cuda.driver().cuEventSynchronize(self._finished.handle))
        elif stream != self._last_stream or stream == _PER_THREAD_STREAM:
            cuda.checked(cuda.driver().cuStreamWaitEvent(stream, self._finished.handle, 0))
        self._last_stream = self._call.stream = stream
        return self._call

    def _launch(
        self,
        route: Route,
        arrays: list[Any],
        on_host: Sequence[int],
        library: ArrayLibrary | None,
        like: Any,
        state: CarriedState,
        call: Call,
    ) -> list[Any]:
        """Gives the library's arrays, or without one, the addresses of the outputs."""
        table, stream = [], call.stream
        for index, array in enumerate(arrays):
            if library is None or index in on_host:
                address = self._sent(index, array, route, stream)
            elif (address := library.address(array)) % ALIGNMENT and route.needs_alignment[index]:
                arrays[index] = library.copied(array)
                address = library.address(arrays[index])
            table.append(address)
        if library:
            results = [library.empty(route.shapes[index], dtype, like) for index, dtype in self._output_types]
            outputs = list(map(library.address, results))
        else:
            memory = self._pinned if route.reads_host_memory else self._staged
            results = outputs = [
                memory[at].reserve(_size(route, at, dtype), stream) for at, dtype in self._output_types
            ]
        old, new = state.before(self, route, call) if self.signature.state_count else ([], [])
        table += (*old, *outputs, *new, call.tensors.reserve(route.scratch_bytes, stream) if route.scratch_bytes else 0)
        for step in route.steps:
            step(table, call)
        return results

    def _sent(self, index: int, array: NDArray, route: Route, stream: int) -> int:
        dtype = self._input_types[index][1]
        size = _size(route, index, dtype)
        address = self._pinned[index].reserve(size, stream)
        cuda.host_view(address, route.shapes[index], dtype)[...] = array
        if route.reads_host_memory:
            return address
        on_device = self._staged[index].reserve(size, stream)
        cuda.checked(cuda.driver().cuMemcpyAsync(on_device, address, size, stream))
        return on_device

    def _on_host(self, route: Route, addresses: Sequence[int], stream: int) -> list[NDArray]:
        views = []
        for (index, dtype), address in zip(self._output_types, addresses):
            pinned = self._pinned[index].reserve(size := _size(route, index, dtype), stream)
            if pinned != address:
                cuda.checked(cuda.driver().cuMemcpyAsync(pinned, address, size, stream))
            views.append(cuda.host_view(pinned, route.shapes[index], dtype))
        cuda.checked(cuda.driver().cuStreamSynchronize(stream))
        return [view.astype(port.dtype) for view, port in zip(views, self._user_outputs)]


def _release_when_finished(gpu: int, finished: cuda.Owned, owned: object) -> None:
    """Freeing memory need not wait for the GPU. Held here, `owned` also goes in order if the session was in a cycle."""
    with cuda.on_gpu(gpu):
        cuda.driver().cuEventSynchronize(finished.handle)


def _size(route: Route, index: int, dtype: str) -> int:
    return math.prod(route.shapes[index]) * np.dtype(dtype).itemsize
