"""The runner that evaluates the real TensorRT network in NumPy."""

from collections.abc import Mapping, Sequence

from ..build.spec import BuildSpec
from ..passes.rows import mixes_rows
from ..runtime.overflow import check_overflow
from ..runtime.runner import HostRunner
from ..schema.base import NDArray
from .simulator import SimulatedNetwork


class Simulation(HostRunner):
    def __init__(self, spec: BuildSpec) -> None:
        super().__init__(spec.signature)
        self._model, self._port_type = spec.model, spec.backend.port_type
        self._builder = spec.backend.create_builder()
        self._net = spec.define(self._builder)  # the simulator reads the weights in place
        self._simulator = SimulatedNetwork(spec.backend.trt, self._net.definition)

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

    def _mixes_rows(self) -> bool:
        return mixes_rows(self._model)
