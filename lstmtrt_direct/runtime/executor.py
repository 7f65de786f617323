"""One plan on the GPU: its context, its own input and output buffers, and a CUDA graph for the current shapes."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import Error
from ..system import cuda
from ..system.backend import Backend
from ..system.caches import CacheEntry
from .plan import digest

Shapes = tuple[tuple[int, ...], ...]

# TensorRT-RTX runs a new shape on general kernels while it compiles quicker ones, and does not say when it is done.
# A graph keeps the kernels that it was captured with, so it is captured again this many seconds after `bind`.
_RECAPTURE_AFTER = (0.5, 2, 8, 32)


class Executor:
    """Not thread-safe. Use it under `cuda.on_gpu`."""

    def __init__(self, backend: Backend, gpu: cuda.Gpu, plan: bytes, *, capturable: bool) -> None:
        self._backend, self._capturable = backend, capturable
        self._kernel_cache = CacheEntry("kernels", str(backend), gpu.name, gpu.cuda_version, digest(plan))
        with backend.listening():
            self._runtime = backend.trt.Runtime(backend.logger)
            self.engine = self._runtime.deserialize_cuda_engine(plan)
            if self.engine is None:
                raise backend.failure("load the plan")
        names = [self.engine.get_tensor_name(index) for index in range(self.engine.num_io_tensors)]
        self.input_names = [name for name in names if self.engine.get_tensor_mode(name).name == "INPUT"]
        self.output_names = [name for name in names if name not in self.input_names]
        self.dtypes = {name: backend.dtype_name(self.engine.get_tensor_dtype(name)) for name in names}
        self.buffers: dict[str, cuda.DeviceMemory] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._is_static = all(size >= 0 for name in self.input_names for size in self.engine.get_tensor_shape(name))
        self._context: Any = None
        self._bound: Shapes | None = None
        self._graph: cuda.Owned | None = None
        self._launches = 0
        self._bound_at, self._graph_expires = 0.0, math.inf

    def __del__(self) -> None:
        """Freeing the buffers waits for the GPU. Each of the rest needs those after it, without keeping them alive."""
        for name in ("buffers", "_graph", "_context", "_kernels", "_config", "engine", "_runtime"):
            vars(self).pop(name, None)

    @property
    def uses_graph(self) -> bool:
        return self._graph is not None

    def is_bound(self, shapes: Shapes) -> bool:
        return shapes == self._bound

    def bind(self, names: Sequence[str], shapes: Shapes) -> None:
        """Prepare for inputs of these shapes. No earlier launch may still be running."""
        # A graph holds the context's state as it was when captured, so it cannot outlive a change of shapes.
        self._bound, self._graph, self._launches = None, None, 0
        with self._backend.listening():
            context = self._context = self._context or self._create_context()
            if not all(context.set_input_shape(name, shape) for name, shape in zip(names, shapes)):
                raise self._backend.failure(f"take inputs of shapes {shapes}")
            for name, dtype in self.dtypes.items():
                shape = context.get_tensor_shape(name)
                if shape.__len__() < 0 or min(shape, default=0) < 0:
                    raise self._backend.failure(f"work out the shape of {name!r} from inputs of shapes {shapes}")
                self.shapes[name] = tuple(shape)
                size = int(np.prod(self.shapes[name])) * np.dtype(dtype).itemsize
                if name not in self.buffers or self.buffers[name].size < size:
                    self.buffers[name] = cuda.DeviceMemory(size)
                    context.set_tensor_address(name, self.buffers[name].address)
        self._bound, self._bound_at = shapes, time.monotonic()

    def launch(self, stream: int) -> None:
        if self._graph is not None and time.monotonic() < self._graph_expires:
            cuda.checked(cuda.driver().cuGraphLaunch(self._graph.handle, stream))
            return
        with self._backend.listening():
            if not self._context.execute_async_v3(stream):
                raise self._backend.failure("run the engine")
        self._launches += 1
        # Capturing costs several launches, which shapes that come only once would not repay.
        if self._capturable and self._launches >= (1 if self._is_static else 2):
            cuda.checked(cuda.driver().cuStreamSynchronize(stream))
            self._graph_expires = self._next_recapture()
            self._graph = self._captured()
            self._capturable = self._graph is not None

    def _next_recapture(self) -> float:
        if self._is_static or not self._backend.has_kernel_cache:
            return math.inf
        age = time.monotonic() - self._bound_at
        return self._bound_at + next((seconds for seconds in _RECAPTURE_AFTER if seconds > age), math.inf)

    def _create_context(self) -> Any:
        if not self._backend.has_kernel_cache:
            context = self.engine.create_execution_context()
        else:
            self._config = self.engine.create_runtime_config()
            self._kernels = self._config.create_runtime_cache()
            if stored := self._kernel_cache.load():
                self._kernels.deserialize(stored)
            self._config.set_runtime_cache(self._kernels)
            context = self.engine.create_execution_context(self._config)
            if context is not None and not stored:
                self._kernel_cache.store(bytes(self._kernels.serialize()))
        if context is None:
            raise self._backend.failure("start the engine")
        return context

    def _captured(self) -> cuda.Owned | None:
        """None unless all went well: a failed capture can leave an empty graph, which would replay old outputs."""
        cu, stream = cuda.driver(), cuda.new_stream()
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        cuda.checked(cu.cuStreamBeginCapture(stream.handle, mode))
        try:
            with self._backend.listening() as errors:
                enqueued = self._context.execute_async_v3(int(stream.handle))
        finally:
            status, graph = cu.cuStreamEndCapture(stream.handle)
        if status:
            return None
        try:
            if not enqueued or errors or not cuda.checked(cu.cuGraphGetNodes(graph)):
                return None
            return cuda.Owned(cuda.checked(cu.cuGraphInstantiate(graph, 0)), cu.cuGraphExecDestroy)
        except Error:
            return None
        finally:
            cu.cuGraphDestroy(graph)
