"""An engine's life on the GPU: picks the plan for a call, moves the data and keeps calls in order."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._errors import Error
from ..schema.base import NDArray
from ..schema.model import LENGTH_INPUT
from ..system import cuda
from ..system.backend import Backend
from .compatibility import load_refusal
from .device_arrays import ArrayLibrary, library_of
from .executor import Executor, Shapes
from .overflow import check_overflow
from .plan import Plan
from .plan_signature import signature_of
from .runner import check_state_shapes
from .signature import concrete_shape
from .transfers import Transfer

_MAX_ROUTES = 4096


@dataclass
class DeviceState:
    """A stream's state. No shapes means zero."""

    shapes: list[tuple[int, ...]] = field(default_factory=list)
    buffers: list[cuda.DeviceMemory] = field(default_factory=list)


@dataclass(frozen=True)
class _Route:
    """All that follows from the shapes of a call's inputs."""

    sizes: dict[str, int]
    executor: Executor
    names: tuple[str, ...]
    bound_shapes: Shapes
    real_length: int | None  # for a bucket
    inputs: list[Transfer]
    outputs: list[Transfer]


class Session:
    """Calls take turns, since they share buffers. Each waits on the device, not on the host, for the one before."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._plan, self._backend, self.gpu = plan, backend, cuda.current_gpu()
        self._lock = threading.Lock()
        self._routes: dict[Shapes, _Route] = {}
        self._pinned: dict[str, cuda.PinnedMemory] = {}
        self._last_route: _Route | None = None  # its executor is still bound for it
        self._last_stream: int | None = None
        self._on_gpu = cuda.on_gpu(self.gpu.index)
        with self._on_gpu:
            self._main = self._load(plan.content, capturable=plan.info is None or plan.info.capturable)
            self._buckets: dict[int, Executor] = {}
            self._own_stream, self._finished = cuda.new_stream(), cuda.new_event()
        self.signature = plan.info.signature if plan.info else signature_of(self._main)
        self._user_inputs, self._user_outputs = self.signature.user_inputs, self.signature.user_outputs
        self._input_types = [(port.name, self._main.dtypes[port.name]) for port in self._user_inputs]
        self._is_stateful = bool(self.signature.state_count)
        self.last_executor = self._main

    def run(self, inputs: Sequence[Any], state: DeviceState) -> list[Any]:
        """The GPU idles until the launch, so whatever can wait comes after it."""
        gpu = self.gpu.index
        if len(inputs) != len(self._input_types):
            self.signature.check_count(inputs)
        arrays: list[Any] = []
        library, like, shapes, on_host = None, None, [], []
        for given, (name, dtype) in zip(inputs, self._input_types):
            its = library_of(given)
            if its and (library is None or library is its):
                library, like, array = its, given, its.prepared(given, dtype, gpu, name)
            else:
                on_host.append(len(arrays))
                array = self.signature.host_input(self._user_inputs[len(arrays)], given)
            arrays.append(array)
            shapes.append(array.shape)
        stream = library.current_stream(gpu) if library else int(self._own_stream.handle)
        with self._lock, self._on_gpu:
            route = self._routes.get(tuple(shapes)) or self._new_route(tuple(map(tuple, shapes)))
            for index in on_host:
                self.signature.check_values(self._user_inputs[index], arrays[index], route.sizes)
            if on_host or route is not self._last_route or stream != self._last_stream:
                self._take_turn(route, stream, uses_pinned=bool(on_host))
            try:
                self._send(route, arrays, on_host, library, stream)
                if self._is_stateful:
                    self._restore(route, state, stream)
                route.executor.launch(stream)
                if self._is_stateful:
                    self._keep(route, state, stream)
                if library:
                    return self._on_device(route, library, like, stream)
                results = self._on_host(route, stream)
            finally:
                cuda.driver().cuEventRecord(self._finished.handle, stream)
        if self._plan.info and self._plan.info.precision == "fp16":
            check_overflow(self._user_outputs, arrays, results)
        return results

    def _load(self, content: bytes, *, capturable: bool) -> Executor:
        try:
            return Executor(self._backend, self.gpu, content, capturable=capturable)
        except Error as error:
            raise Error(f"{error}. {load_refusal(self._plan.info, self._backend, self.gpu)}") from error

    def _new_route(self, shapes: Shapes) -> _Route:
        signature, info = self.signature, self._plan.info
        sizes = signature.sizes(shapes)
        executor, bound_sizes, real_length = self._main, sizes, None
        if info and info.bucket_axis and (fits := [n for n in self._plan.buckets if n >= sizes[info.bucket_axis]]):
            length, real_length = min(fits), sizes[info.bucket_axis]
            if length not in self._buckets:
                self._buckets[length] = self._load(self._plan.buckets[length], capturable=True)
            executor, bound_sizes = self._buckets[length], {**sizes, info.bucket_axis: length}
        names = tuple(port.name for port in signature.inputs)
        bound_shapes = tuple(concrete_shape(port, bound_sizes) for port in signature.inputs)
        self._bind(executor, names, bound_shapes)

        def transfers(ports: Sequence[Any]) -> list[Transfer]:
            found = []
            for port in ports:
                buffer_shape = executor.shapes[port.name]
                shape = concrete_shape(port, sizes) if real_length else buffer_shape
                found.append(Transfer.between(port.name, shape, buffer_shape, executor.dtypes[port.name]))
            return found

        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        inputs, outputs = transfers(signature.inputs), transfers(signature.outputs)
        self._routes[shapes] = _Route(sizes, executor, names, bound_shapes, real_length, inputs, outputs)
        return self._routes[shapes]

    def _bind(self, executor: Executor, names: Sequence[str], shapes: Shapes) -> None:
        if not executor.is_bound(shapes):
            self._last_route = None
            cuda.checked(cuda.driver().cuEventSynchronize(self._finished.handle))
            executor.bind(names, shapes)

    def _take_turn(self, route: _Route, stream: int, *, uses_pinned: bool) -> None:
        self._bind(route.executor, route.names, route.bound_shapes)
        if uses_pinned:
            cuda.checked(cuda.driver().cuEventSynchronize(self._finished.handle))
        elif stream != self._last_stream:
            cuda.checked(cuda.driver().cuStreamWaitEvent(stream, self._finished.handle, 0))
        self._last_route, self._last_stream, self.last_executor = route, stream, route.executor

    def _send(
        self, route: _Route, arrays: Sequence[Any], on_host: Sequence[int], library: ArrayLibrary | None, stream: int
    ) -> None:
        buffers = route.executor.buffers
        for index, array in enumerate(arrays):
            transfer = route.inputs[index]
            if library is None or index in on_host:
                pinned = self._staging(transfer)
                pinned.view(transfer.shape, transfer.dtype)[...] = array
                address = pinned.address
            else:
                address = library.address(array)
            transfer.into(buffers[transfer.name].address, address, stream)
        if route.real_length:
            cuda.checked(cuda.driver().cuMemsetD32Async(buffers[LENGTH_INPUT].address, route.real_length, 1, stream))

    def _restore(self, route: _Route, state: DeviceState, stream: int) -> None:
        transfers = route.inputs[len(self._user_inputs) :]
        check_state_shapes(state.shapes, [transfer.shape for transfer in transfers])
        for index, transfer in enumerate(transfers):
            buffer = route.executor.buffers[transfer.name].address
            if state.shapes:
                transfer.into(buffer, state.buffers[index].address, stream)
            else:
                cuda.checked(cuda.driver().cuMemsetD8Async(buffer, 0, transfer.size, stream))

    def _keep(self, route: _Route, state: DeviceState, stream: int) -> None:
        transfers = route.outputs[len(self._user_outputs) :]
        if [memory.size for memory in state.buffers] != [transfer.size for transfer in transfers]:
            state.buffers = [cuda.DeviceMemory(transfer.size) for transfer in transfers]
        state.shapes = [transfer.shape for transfer in transfers]
        for transfer, memory in zip(transfers, state.buffers):
            transfer.out_of(route.executor.buffers[transfer.name].address, memory.address, stream)

    def _on_device(self, route: _Route, library: ArrayLibrary, like: Any, stream: int) -> list[Any]:
        results = []
        for port, transfer in zip(self._user_outputs, route.outputs):
            result = library.empty(transfer.shape, transfer.dtype, like)
            transfer.out_of(route.executor.buffers[port.name].address, library.address(result), stream)
            results.append(
                result
                if transfer.dtype == port.dtype
                else library.prepared(result, port.dtype, self.gpu.index, port.name)
            )
        return results

    def _on_host(self, route: _Route, stream: int) -> list[NDArray]:
        pairs = list(zip(self._user_outputs, route.outputs))
        for port, transfer in pairs:
            transfer.out_of(route.executor.buffers[port.name].address, self._staging(transfer).address, stream)
        cuda.checked(cuda.driver().cuStreamSynchronize(stream))
        return [self._pinned[port.name].view(each.shape, each.dtype).astype(port.dtype) for port, each in pairs]

    def _staging(self, transfer: Transfer) -> cuda.PinnedMemory:
        if transfer.name not in self._pinned or self._pinned[transfer.name].size < transfer.size:
            self._pinned[transfer.name] = cuda.PinnedMemory(transfer.size)
        return self._pinned[transfer.name]
