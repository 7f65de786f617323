"""The runner that evaluates, in NumPy, the real TensorRT networks and the kernels' packed weights."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..build.partition import Partition
from ..build.spec import BuildSpec
from ..build.strategy import choose_strategy
from ..kernels.packing import PackedCell
from ..passes.rows import mixes_rows
from ..runtime.overflow import check_overflow
from ..runtime.program import KernelStage, PlanStage, View
from ..runtime.routes import evaluator
from ..runtime.runner import HostRunner
from ..schema import Dim
from ..schema.base import NDArray
from .kernel_simulation import simulate_cell
from .simulator import SimulatedNetwork

Tensors = dict[str, NDArray]


class Simulation(HostRunner):
    """It is partitioned where the engine would be, unless it is of the `plain` plan."""

    def __init__(self, spec: BuildSpec, *, plain: bool = False) -> None:
        super().__init__(spec.signature)
        self._spec = spec
        partitioned = None if plain else choose_strategy(spec).partition
        self.has_kernels = partitioned is not None
        self._simulated = _Program(partitioned) if partitioned else _Network(spec)

    def summary(self) -> str:
        """Say what is simulated."""
        networks = "networks" if self.has_kernels else "network"
        kernels = " and the kernels' packed weights" if self.has_kernels else ""
        unrun = "; no kernel ran" if self.has_kernels else ""
        return f"the {networks} for {self._spec.backend}{kernels}, evaluated in NumPy on the CPU{unrun}"

    def __repr__(self) -> str:
        return f"<Simulation of {self.summary()}>"

    def _run(self, inputs: Sequence[NDArray], sizes: Mapping[str, int]) -> Sequence[NDArray]:
        ports, port_type = self._signature.inputs, self._spec.backend.port_type
        results = self._simulated.run(
            {port.name: x.astype(port_type(port.dtype)) for port, x in zip(ports, inputs)}, sizes
        )
        outputs = [results[port.name].astype(port.dtype) for port in self._signature.outputs]
        if self._spec.options.precision == "fp16":
            ports = self._signature.user_outputs
            check_overflow(ports, inputs, outputs[: len(ports)])
        return outputs

    def _mixes_rows(self) -> bool:
        return mixes_rows(self._spec.model)


class _Network:
    def __init__(self, spec: BuildSpec) -> None:
        self._builder = spec.backend.create_builder()
        self.net = spec.define(self._builder)  # the simulator reads the weights in place
        self._simulator = SimulatedNetwork(spec.backend.trt, self.net.definition)

    def run(self, inputs: Tensors, sizes: Mapping[str, int]) -> Tensors:
        return self._simulator.run(inputs)


class _Program:
    def __init__(self, partitioned: Partition) -> None:
        self._partitioned = partitioned
        self._networks = {key: _Network(segment.spec) for key, segment in partitioned.segments.items()}

    def run(self, inputs: Tensors, sizes: Mapping[str, int]) -> Tensors:
        size, program = evaluator(sizes), self._partitioned.program
        tensors = {name: np.ascontiguousarray(x).reshape(x.shape) for name, x in inputs.items()}
        for name in program.buffers.keys() - inputs.keys():  # an entry that nothing writes shows as NaN
            buffer = program.buffers[name]
            fill = np.nan if "float" in buffer.dtype else 0
            tensors[name] = np.full(tuple(map(size, buffer.shape)), fill, buffer.dtype)

        def viewed(view: View, shape: Sequence[Dim]) -> NDArray:
            array = tensors[view.buffer]
            offset, *strides = (size(each) * array.itemsize for each in (view.offset, *view.strides))
            return np.ndarray(tuple(map(size, shape)), array.dtype, array, offset, strides)

        for stage in program.stages:
            if isinstance(stage, PlanStage):
                self._run_plan(stage, tensors, sizes)
            elif isinstance(stage, KernelStage):
                self._run_kernel(stage, viewed)
            else:
                for copy in stage.copies:
                    viewed(copy.target, copy.shape)[...] = viewed(copy.source, copy.shape)
        return tensors

    def _run_plan(self, stage: PlanStage, tensors: Tensors, sizes: Mapping[str, int]) -> None:
        """Rows are not split into chunks here. A network of one number of rows is given that many."""

        def as_seen(name: str) -> NDArray:
            array, axes = tensors[name], stage.row_axes.get(name)
            return array.reshape(1, math.prod(array.shape[:axes]), *array.shape[axes:]) if axes else array

        inputs = {name: as_seen(name) for name in stage.inputs}
        if len(stage.row_classes) == 1:
            for name in inputs.keys() & stage.row_axes.keys():
                inputs[name] = np.resize(inputs[name], (1, *stage.row_classes, *inputs[name].shape[2:]))
        results = self._networks[stage.plan].run(inputs, sizes)
        for name in stage.outputs:
            as_seen(name)[...] = results[name][tuple(map(slice, as_seen(name).shape))]

    def _run_kernel(self, stage: KernelStage, viewed: Callable[[View, Sequence[Dim]], NDArray]) -> None:
        layer = stage.layer
        widths = {"x": layer.fused_input or layer.input_columns, "padding": 1}
        for cell in stage.cells:
            views = {
                name: viewed(view, (stage.steps, stage.batch, widths.get(name, layer.hidden)))
                for name, view in cell.views.items()
            }
            packed = PackedCell(*(self._partitioned.weights[f"{cell.weights} {name}"] for name in PackedCell._fields))
            with np.errstate(all="ignore"):  # a GPU overflows in silence too
                simulate_cell(layer, packed, cell.reverse, views)
