"""A TensorRT network, read back through TensorRT's API and evaluated in NumPy.

It sees no schema and shares no code with the reference, so it catches faults in what was emitted. It shows the
rounding of fp16 tensors, but not TF32, and not the precision that a weakly typed build picks by itself.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ..._errors import Error
from .network import read_network
from .schedule import schedule
from .steps import Values, run_steps
from .tensors import Array

__all__ = ["SimulatedNetwork"]


class SimulatedNetwork:
    """Weights are borrowed, as TensorRT borrows them: keep the arrays behind the network alive."""

    def __init__(self, trt: ModuleType, network: Any) -> None:
        self._weights_owner = network
        self._network = read_network(trt, network)
        self._steps = schedule(self._network)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Every output by name. A bfloat16 tensor is given and returned as float32."""
        network = self._network
        names = [tensor.name for tensor in network.inputs]
        if set(inputs) != set(names):
            raise Error(f"the network takes the inputs {names}, but was given {list(inputs)}")
        values: Values = {}
        with np.errstate(all="ignore"):  # A GPU overflows in silence, and so do we.
            for tensor in network.inputs:
                values[tensor] = tensor.accept(np.asarray(inputs[tensor.name]))
            run_steps(self._steps, values)
        for tensor, value in values.items():
            tensor.check_shape(value)
        return {tensor.name: np.array(values[tensor], tensor.type.host) for tensor in network.outputs}
