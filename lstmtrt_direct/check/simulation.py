"""The runner that evaluates the real TensorRT network in NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..runtime.job import Job
from ..runtime.overflow import check_overflow
from ..runtime.runner import HostRunner
from ..schema.base import NDArray
from .simulator import SimulatedNetwork


def simulate(source: Any, example_inputs: Any = None, **options: Any) -> HostRunner:
    """A runner that evaluates, on the CPU, the very network that `build_engine` would build from these arguments.

    It shows a wrong translation without a GPU. It shows neither TF32 rounding nor faults of TensorRT itself.
    """
    return Simulation(Job.prepare(source, example_inputs, options))


class Simulation(HostRunner):
    def __init__(self, job: Job) -> None:
        super().__init__(job.signature)
        self._port_type = job.backend.port_type
        self._builder = job.backend.create_builder()
        self._net = job.define(self._builder)  # the simulator reads the weights in place
        self._simulator = SimulatedNetwork(job.backend.trt, self._net.definition)

    def _run(self, inputs: Sequence[NDArray], sizes: Mapping[str, int]) -> Sequence[NDArray]:
        ports = self._signature.inputs
        results = self._simulator.run(
            {port.name: x.astype(self._port_type(port.dtype)) for port, x in zip(ports, inputs)}
        )
        outputs = [results[port.name].astype(port.dtype) for port in self._signature.outputs]
        if self._net.options.precision == "fp16":
            ports = self._signature.user_outputs
            check_overflow(ports, inputs, outputs[: len(ports)])
        return outputs
