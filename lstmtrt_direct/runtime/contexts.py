"""A TensorRT execution context that remembers what it has been told, and the CUDA graph captured from it."""

import math
import time
from collections.abc import Iterable
from typing import Any

from .._errors import Error
from ..system import cuda
from ..system.backend import Backend

NamedShapes = tuple[tuple[str, tuple[int, ...]], ...]

# TensorRT-RTX runs a new shape on general kernels while it compiles quicker ones, and does not say when it is done.
# A graph keeps the kernels that it was captured with, so it is captured again this many seconds after `set_shapes`.
_RECAPTURE_AFTER = (0.5, 2, 8, 32)


class Context:
    def __init__(self, backend: Backend, engine: Any, context: Any) -> None:
        self._backend, self._engine, self._context = backend, engine, context
        self.shapes: NamedShapes | None = None
        self.workspace_bytes, self.launches = backend.workspace_bytes(engine), 0
        self.graph: cuda.Owned | None = None
        self.buffers: dict[str, cuda.DeviceMemory] = {}  # what the graph reads and writes
        self.workspace: cuda.DeviceMemory | None = None
        self._addresses: dict[str, int] = {}
        self._workspace_address: int | None = None
        self._set_at, self.graph_expires = 0.0, math.inf

    def __del__(self) -> None:
        """Each of these needs those after it, without keeping them alive."""
        for name in ("graph", "_context", "buffers", "workspace", "_engine"):
            vars(self).pop(name, None)

    def set_shapes(self, shapes: NamedShapes) -> None:
        # A graph holds the context's state as it was when captured, so it cannot outlive a change of shapes.
        self.shapes, self.graph, self.launches = None, None, 0
        with self._backend.listening():
            for name, shape in shapes:
                if not self._context.set_input_shape(name, shape):
                    raise self._backend.failure(f"take {name!r} in the shape {shape}")
        self.shapes, self._set_at = shapes, time.monotonic()

    def shape_of(self, name: str) -> tuple[int, ...]:
        with self._backend.listening():
            shape = self._context.get_tensor_shape(name)
            if shape.__len__() < 0 or min(shape, default=0) < 0:
                raise self._backend.failure(f"work out the shape of {name!r} from the inputs {self.shapes}")
        return tuple(shape)

    def set_addresses(self, addresses: Iterable[tuple[str, int]], workspace: int) -> None:
        for name, address in addresses:
            if self._addresses.get(name) != address:
                if not self._context.set_tensor_address(name, address):
                    raise self._backend.failure(f"take the address of {name!r}")
                self._addresses[name] = address
        if workspace != self._workspace_address:
            self._backend.set_workspace(self._context, workspace, self.workspace_bytes)
            self._workspace_address = workspace

    def enqueue(self, stream: int) -> None:
        with self._backend.listening():
            if not self._context.execute_async_v3(stream):
                raise self._backend.failure("run the engine")
        self.launches += 1

    def capture(self, *, expires: bool) -> None:
        """Leaves no graph unless all went well: a failed capture can give an empty one, which replays old outputs."""
        age = time.monotonic() - self._set_at
        self.graph_expires = self._set_at + next((at for at in _RECAPTURE_AFTER if expires and at > age), math.inf)
        self.graph, cu, stream = None, cuda.driver(), cuda.new_stream()
        cuda.checked(cu.cuStreamBeginCapture(stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        try:
            with self._backend.listening() as errors:
                enqueued = self._context.execute_async_v3(int(stream.handle))
        finally:
            status, graph = cu.cuStreamEndCapture(stream.handle)
        if status:
            return
        try:
            if enqueued and not errors and cuda.checked(cu.cuGraphGetNodes(graph)):
                self.graph = cuda.Owned(cuda.checked(cu.cuGraphInstantiate(graph, 0)), cu.cuGraphExecDestroy)
        except Error:
            return
        finally:
            cu.cuGraphDestroy(graph)
