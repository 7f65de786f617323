"""Picks what runs a call: the kernels, a bucket or the plain plan."""

import warnings
from functools import cached_property

from .._errors import Error, Unsupported
from ..schema import dims
from ..schema.base import with_sizes
from ..schema.model import LENGTH_INPUT
from ..system import cuda
from ..system.backend import Backend
from .compatibility import load_refusal
from .executor import Executor, SpareContexts
from .kernel_file import read_kernels
from .loaded_program import LoadedKernels, LoadedProgram
from .plan import Plan
from .plan_signature import signature_of
from .program import Buffer
from .routes import Route, plan_route

Shapes = tuple[tuple[int, ...], ...]

_MAX_ROUTES = 4096


class Selection:
    """Use it under `cuda.on_gpu`."""

    def __init__(self, plan: Plan, backend: Backend, gpu: cuda.Gpu) -> None:
        self._plan, self._backend, self._gpu = plan, backend, gpu
        self._routes: dict[Shapes, Route] = {}
        self._buckets: dict[int, LoadedProgram] = {}
        self.why_no_kernels, self._spare = "", SpareContexts()
        self.signature = plan.info.signature if plan.info else signature_of(self._plain_executor)
        self.kernels = self._load_kernels(plan.kernels) if plan.kernels else None
        self.main = self.kernels or self._whole(self._plain_executor)
        ports = (*self.signature.inputs, *self.signature.outputs)
        self.dtypes: dict[str, str] = {port.name: self.main.program.buffers[port.name].dtype for port in ports}

    def route(self, shapes: Shapes) -> Route:
        if (route := self._routes.get(shapes)) is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            route = self._routes[shapes] = self.route_for(self.signature.sizes(shapes))
        return route

    def route_for(self, sizes: dict[str, int]) -> Route:
        info = self._plan.info
        if info is None:
            return plan_route(self.main, self.signature, sizes | self._output_sizes(sizes))
        axis = info.bucket_axis
        if self.kernels or axis is None or not (fits := [n for n in self._plan.buckets if n >= sizes[axis]]):
            return plan_route(self.main, self.signature, sizes)
        if (length := min(fits)) not in self._buckets:
            self._buckets[length] = self._whole(self._load(self._plan.buckets[length], capturable=True))
        return plan_route(self._buckets[length], self.signature, sizes, {axis: length})

    @cached_property
    def _plain_executor(self) -> Executor:
        return self._load(self._plan.content, capturable=self._plan.info is None or self._plan.info.capturable)

    def _load(self, content: bytes, *, capturable: bool, specialises: bool = True) -> Executor:
        try:
            return Executor(
                self._backend, self._gpu, content, self._spare, capturable=capturable, specialises=specialises
            )
        except Error as error:
            raise Error(f"{error}. {load_refusal(self._plan.info, self._backend, self._gpu)}") from error

    def _load_kernels(self, content: bytes) -> LoadedKernels | None:
        try:
            return LoadedKernels(*read_kernels(content), self.signature, self._gpu, self._load)
        except Unsupported as reason:
            self.why_no_kernels = f"on this {self._gpu}, {reason}"
            warnings.warn(f"the slower plain plan runs in place of the kernels: {self.why_no_kernels}", stacklevel=2)
            return None

    def _whole(self, executor: Executor) -> LoadedProgram:
        shapes = {LENGTH_INPUT: (1,)} | {
            port.name: port.shape for port in (*self.signature.inputs, *self.signature.outputs)
        }
        buffers = {
            name: Buffer.model_validate({"dtype": dtype, "shape": shapes[name]})
            for name, dtype in executor.dtypes.items()
        }
        return LoadedProgram.of_plan(executor, buffers, uses_graph=executor.capturable)

    def _output_sizes(self, sizes: dict[str, int]) -> dict[str, int]:
        """Without its .json, only the plan knows them."""
        inputs = with_sizes(self.signature.inputs, sizes)
        shapes = tuple((port.name, tuple(map(dims.fixed, port.shape))) for port in inputs)
        cuda.checked(cuda.driver().cuCtxSynchronize())  # the context that is asked may still be running
        context = self._plain_executor.with_buffers(shapes, 0)
        return {
            str(size): found
            for port in self.signature.outputs
            for size, found in zip(port.shape, context.shape_of(port.name))
        }
