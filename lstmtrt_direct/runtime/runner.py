"""The calling convention of the runners that work on the host."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import Error
from ..schema.base import WIDEST_TYPE, NDArray, kind_of
from .pool import Pool
from .signature import Signature, concrete_shape
from .state import State, checked_state, initial_state


class HostRunner:
    """A runner on the CPU, from `reference` or `simulate`. It is called like an `Engine`, and returns NumPy arrays.

    Examples:
        >>> runner = lt.simulate(torch.nn.GRU(8, 16), shapes={"batch": 1, "time": 4}, streaming=True)
        >>> y, h = runner(np.ones((4, 1, 8), np.float32))
        >>> saved = runner.state
        >>> runner.reset()
        >>> runner.state = saved
    """

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._state: list[NDArray] = []

    def __call__(self, *inputs: Any) -> Any:
        """Run the model on the CPU.

        Args:
            *inputs: The source's inputs, in order: NumPy arrays, lists or tensors.

        Returns:
            One NumPy array, or a flat tuple of them.

        Raises:
            Error: An input has the wrong type or shape, or a token id or a length that is out of range.
        """
        arrays, sizes = self._signature.host_inputs(inputs)
        ports = self._signature.state_inputs
        shapes = [concrete_shape(port, sizes) for port in ports]
        check_state_shapes([state.shape for state in self._state], shapes)
        state = self._state or [np.zeros(shape, port.dtype) for port, shape in zip(ports, shapes)]
        outputs, self._state = self._step(arrays, state, sizes)
        return outputs

    @property
    def state(self) -> State:
        """A copy of the stream's state, as a tuple of batch-first arrays. Any runner of the same model takes it.

        Before the first call it is zeros, or empty if the batch is dynamic. It may be set to such a tuple, or to what
        `np.load` gives for a file that `np.savez(path, *runner.state)` wrote.
        """
        ports = self._signature.state_inputs
        return tuple(x.astype(port.dtype) for x, port in zip(self._state, ports)) or initial_state(self._signature)

    @state.setter
    def state(self, state: Any) -> None:
        self._state = list(checked_state(self._signature, state))

    def reset(self) -> None:
        """Put a stateful model's state back to zero."""
        self._state = []

    def stream(self) -> "HostRunner":
        """A runner of the same model with a state of its own."""
        other = copy.copy(self)
        other.reset()
        return other

    def pool(self, size: int) -> Pool:
        """Make `size` streams, of which any subset advances in one batched call.

        Args:
            size: The number of streams. Their ids run from 0, and each starts at the beginning of a sequence.

        Returns:
            A pool, called as `pool(ids, *inputs)`. It also has `reset`, `get_state` and `set_state`.

        Raises:
            Error: The model carries no state, or the rows of its batch affect each other.
        """
        return _HostPool(self, size)

    def _step(
        self, inputs: Sequence[NDArray], state: Sequence[NDArray], sizes: Mapping[str, int]
    ) -> tuple[Any, list[NDArray]]:
        """What the caller gets, and the next state."""
        results = [np.array(result) for result in self._run([*inputs, *state], sizes)]
        count = len(self._signature.user_outputs)
        return one_or_tuple(results[:count]), results[count:]

    def _run(self, inputs: Sequence[NDArray], sizes: Mapping[str, int]) -> Sequence[NDArray]:
        raise NotImplementedError

    def _mixes_rows(self) -> bool:
        raise NotImplementedError


class _HostPool(Pool):
    def __init__(self, runner: HostRunner, size: int) -> None:
        super().__init__(runner._signature, size, mixes_rows=runner._mixes_rows())
        self._runner = runner
        # Wide enough for the float64 reference.
        self._tables = [
            np.zeros((size, *shape), WIDEST_TYPE[kind_of(port.dtype)])
            for port, shape in zip(self._signature.state_inputs, self._row_shapes)
        ]

    def _advance(self, rows: NDArray, inputs: Sequence[Any]) -> Any:
        arrays, sizes = self._signature.host_inputs(inputs)
        self._check_batch(rows, sizes)
        outputs, state = self._runner._step(arrays, self._read(rows), sizes)
        self._write(rows, tuple(state))
        return outputs

    def _read(self, rows: NDArray) -> Sequence[NDArray]:
        return [table[rows] for table in self._tables]

    def _write(self, rows: NDArray, state: State) -> None:
        for table, array in zip(self._tables, state):
            table[rows] = array


def one_or_tuple(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def check_state_shapes(carried: Sequence[tuple[int, ...]], needed: Sequence[tuple[int, ...]]) -> None:
    for old, new in zip(carried, needed):
        if old != new:
            raise Error(f"the carried state has shape {old}, but these inputs need {new}; call reset() first")
