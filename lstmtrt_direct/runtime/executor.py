"""One TensorRT plan on the GPU. It runs in place on given addresses, or from a CUDA graph on buffers of its own."""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import Error
from ..system import cuda
from ..system.backend import Backend
from ..system.caches import CacheEntry
from .contexts import Context, NamedShapes
from .plan import digest
from .scratch import Call

_log = logging.getLogger(__name__)

_MOST_REMEMBERED_SHAPES = 4096


@dataclass
class SpareContexts:
    """How many more contexts an engine's plans may make to keep CUDA graphs. In TensorRT-RTX each takes 70 MiB."""

    left: int = 7


class Executor:
    """Not thread-safe. Use it under `cuda.on_gpu`."""

    def __init__(
        self, backend: Backend, gpu: cuda.Gpu, plan: bytes, spare: SpareContexts, *, capturable: bool, specialises: bool
    ) -> None:
        """If it `specialises`, TensorRT-RTX compiles kernels for each new shape, which stalls some later call."""
        self._backend, self.capturable, self._specialises = backend, capturable, specialises
        self._spare = spare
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
        self._is_static = all(size >= 0 for name in self.input_names for size in self.engine.get_tensor_shape(name))
        self._takes_more_contexts = self._is_static or backend.shares_profiles
        self._workspace: cuda.DeviceMemory | None = None  # of all its graphs, which run one at a time
        self.contexts: list[Context] = []  # the most recently used comes last
        self._dedicated: dict[NamedShapes, Context] = {}  # their shapes never change, so users' graphs may hold them
        self._seen: set[NamedShapes] = set()
        self._config: Any = None

    def __del__(self) -> None:
        """Each of these needs those after it, without keeping them alive."""
        for name in ("contexts", "_dedicated", "_kernels", "_config", "engine", "_runtime"):
            vars(self).pop(name, None)

    def start(self) -> None:
        """Make the first context, for which TensorRT-RTX compiles its kernels."""
        if not self.contexts:
            self.contexts.append(self._create_context())

    def enqueue(self, shapes: NamedShapes, addresses: Iterable[tuple[str, int]], call: Call) -> None:
        if call.is_captured and not self.capturable:
            raise Error(
                "a CUDA graph cannot hold this engine, since a loop's length is decided as it runs; "
                "build it with one size for time, and without early_exit"
            )
        if (context := self._dedicated.get(shapes)) is None:
            context = self._for_capture(shapes) if call.is_captured else self._reshaped(shapes)
            if call.is_captured:
                self.contexts.remove(context)
                self._dedicated[shapes] = context
        context.set_addresses(addresses, call.workspace(context.workspace_bytes))
        context.enqueue(call.stream)

    def with_buffers(self, shapes: NamedShapes, stream: int) -> Context:
        """A context for `replay`. Shapes that come back get one each, so that they keep their graphs."""
        if self.contexts and self.contexts[-1].shapes == shapes and self.contexts[-1].workspace:
            return self.contexts[-1]
        context = next((each for each in self.contexts if each.shapes == shapes and each.workspace), None)
        context = context or self._rebound(shapes, stream)
        self.contexts = [*(each for each in self.contexts if each is not context), context]
        return context

    def replay(self, context: Context, stream: int) -> None:
        if context.graph is not None and time.monotonic() < context.graph_expires:
            cuda.checked(cuda.driver().cuGraphLaunch(context.graph.handle, stream))
            return
        context.enqueue(stream)
        # Capturing costs several launches, which shapes that come only once would not repay.
        if self.capturable and context.launches >= (1 if self._is_static else 2):
            cuda.checked(cuda.driver().cuStreamSynchronize(stream))
            context.capture(expires=self._specialises and self._backend.has_kernel_cache and not self._is_static)
            if context.graph is None:
                self.capturable = False
                _log.info("a CUDA graph cannot hold this plan, so it is launched kernel by kernel")

    def _reshaped(self, shapes: NamedShapes) -> Context:
        self.start()
        if (context := self.contexts[-1]).shapes != shapes:
            context.set_shapes(shapes)
        return context

    def _rebound(self, shapes: NamedShapes, stream: int) -> Context:
        cuda.checked(cuda.driver().cuStreamSynchronize(stream))
        has_come_back = self.capturable and shapes in self._seen
        spare = [each for each in self.contexts if each.graph is None and (not has_come_back or not each.launches)]
        if not spare and ((self._spare.left and self._takes_more_contexts) or not self.contexts):
            self._spare.left -= bool(self.contexts)
            spare = [self._create_context()]
        context = (spare or self.contexts)[0]
        if len(self._seen) < _MOST_REMEMBERED_SHAPES:
            self._seen.add(shapes)
        context.workspace = None
        context.set_shapes(shapes)
        for name, dtype in self.dtypes.items():
            size = math.prod(context.shape_of(name)) * np.dtype(dtype).itemsize
            if name not in context.buffers or context.buffers[name].size < size:
                context.buffers[name] = cuda.DeviceMemory(size)
        context.workspace = self._workspace = self._workspace or cuda.DeviceMemory(context.workspace_bytes)
        addresses = [(name, memory.address) for name, memory in context.buffers.items()]
        context.set_addresses(addresses, context.workspace.address)
        return context

    def _for_capture(self, shapes: NamedShapes) -> Context:
        """Making a context, or running new shapes, would spoil the capture. So one that has run is given up to it."""
        for context in self.contexts:
            if context.shapes == shapes and context.launches:
                return context
        raise Error("the engine is not ready to be captured; call it once with inputs of these shapes just before")

    def _create_context(self) -> Context:
        backend, stored = self._backend, None
        if self._dedicated and not self._takes_more_contexts:
            raise Error(
                f"{backend} gives a dynamic plan one context, and your CUDA graph holds it; "
                "load the engine again for calls with other shapes"
            )
        with backend.listening():
            if backend.has_kernel_cache and self._config is None:
                self._config = backend.create_runtime_config(self.engine, specialises=self._specialises)
                self._kernels = self._config.create_runtime_cache()
                if stored := self._kernel_cache.load():
                    self._kernels.deserialize(stored)
                self._config.set_runtime_cache(self._kernels)
            context = backend.create_context(self.engine, self._config)
            if context is None:
                raise backend.failure("start the engine")
            if stored == b"":
                self._kernel_cache.store(bytes(self._kernels.serialize()))
        return Context(backend, self.engine, context)
