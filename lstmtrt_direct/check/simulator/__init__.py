"""A TensorRT network, read back through TensorRT's API and evaluated in NumPy.

It sees no schema and shares no code with the reference, so it catches faults in what was emitted. It shows the
rounding of fp16 tensors, but not TF32, and not the precision that a weakly typed build picks by itself.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ..._errors import Error
from .network import Network, read_network
from .schedule import schedule
from .steps import Layer, Step, Values, run_steps
from .tensors import Array, NetworkTensor

__all__ = ["SimulatedNetwork"]


class SimulatedNetwork:
    """Weights are borrowed, as TensorRT borrows them: keep the arrays behind the network alive."""

    def __init__(self, trt: ModuleType, network: Any) -> None:
        self._weights_owner = network
        self._network = read_network(trt, network)
        self._steps = schedule(self._network)
        self._last_readers = _last_readers(self._network, self._steps)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Every output by name. A bfloat16 tensor is given and returned as float32."""
        network = self._network
        names = [each.name for each in network.inputs]
        if set(inputs) != set(names):
            raise Error(f"the network takes the inputs {names}, but was given {list(inputs)}")
        values: Values = {}
        with np.errstate(all="ignore"):  # A GPU overflows in silence, and so do we.
            for each in network.inputs:
                values[each] = each.accept(np.asarray(inputs[each.name]))
            for step in self._steps:
                run_steps([step], values)
                for each in filter(None, set(step.inputs)):
                    if self._last_readers.get(each) is step:
                        each.check_shape(values.pop(each))
        for each, value in values.items():
            each.check_shape(value)
        return {each.name: np.array(values[each], each.type.host) for each in network.outputs}


def _last_readers(network: Network, steps: list[Step]) -> dict[NetworkTensor, Step]:
    """The step after which a tensor can be let go. The outputs stay, and so does whatever a loop reads."""
    outermost = {step for step in steps if isinstance(step, Layer)}
    in_loops: list[Step] = [*(layer for layer in network.layers if layer not in outermost), *network.loops]
    kept = {*network.outputs, *(each for step in in_loops for each in step.inputs)}
    return {each: step for step in steps for each in step.inputs if each and each not in kept}
