"""The calling convention of the runners that work on the host."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import Error
from ..schema.base import NDArray
from .signature import Signature, concrete_shape


class HostRunner:
    """Call it with the source's inputs, in order. It returns one array, or a flat tuple of them."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._state: list[NDArray] = []

    def __call__(self, *inputs: Any) -> Any:
        arrays, sizes = self._signature.host_inputs(inputs)
        ports = self._signature.state_inputs
        shapes = [concrete_shape(port, sizes) for port in ports]
        check_state_shapes([state.shape for state in self._state], shapes)
        state = self._state or [np.zeros(shape, port.dtype) for port, shape in zip(ports, shapes)]
        results = self._run([*arrays, *state], sizes)
        count = len(self._signature.user_outputs)
        self._state = list(results[count:])
        return one_or_tuple([np.array(result) for result in results[:count]])

    def reset(self) -> None:
        """Put a stateful model's state back to zero."""
        self._state = []

    def stream(self) -> "HostRunner":
        """A runner of the same model with a state of its own."""
        other = copy.copy(self)
        other.reset()
        return other

    def _run(self, inputs: Sequence[NDArray], sizes: Mapping[str, int]) -> Sequence[NDArray]:
        raise NotImplementedError


def one_or_tuple(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def check_state_shapes(carried: Sequence[tuple[int, ...]], needed: Sequence[tuple[int, ...]]) -> None:
    for old, new in zip(carried, needed):
        if old != new:
            raise Error(f"the carried state has shape {old}, but these inputs need {new}; call reset() first")
