"""Many streams of one model, of which any subset advances in one batched call."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import Error
from ..schema import dims
from ..schema.base import NDArray
from ..schema.host_arrays import to_numpy
from .signature import Signature
from .state import State, require_state, state_arrays


class Pool:
    """A fixed number of streams, each with one row of state. Get one from a runner's `pool`.

    `pool(ids, *inputs)` advances the streams `ids`, where row i of the batch belongs to `ids[i]`, and returns what the
    runner would. A call that raises changes no state. Several threads may share a pool.

    Examples:
        >>> gru = torch.nn.GRU(8, 16, batch_first=True)
        >>> pool = lt.simulate(gru, shapes={"batch": (1, 8, 64), "time": 1}, streaming=True).pool(1024)
        >>> y, h = pool([7, 900], np.ones((2, 1, 8), np.float32))  # row 0 goes to stream 7
        >>> pool.reset([7])
        >>> pool.get_state([7, 900])[0].any(axis=1).tolist()
        [False, True]
    """

    def __init__(self, signature: Signature, size: int, *, mixes_rows: bool) -> None:
        require_state(signature)
        if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 1 <= size < 2**31:
            raise Error(f"the pool's size is {size!r}; give a positive number of streams")
        if mixes_rows:
            raise Error("the rows of this model's batch affect each other, so streams cannot share one; use stream()")
        self._signature = signature
        self._size = int(size)
        self._row_shapes = _row_shapes(signature)
        self._batch = signature.state_inputs[0].shape[0]
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._size

    def __call__(self, ids: Any, *inputs: Any) -> Any:
        """Feed one chunk to each of some streams.

        Args:
            ids: The streams, each at most once. Row i of the batch belongs to `ids[i]`.
            *inputs: The model's inputs, without its state.

        Returns:
            One array, or a flat tuple of them, with a row for each id.

        Raises:
            Error: An id is repeated or out of range, or the inputs do not fit the ids or the model.
        """
        rows = self._rows(ids)
        with self._lock:
            return self._advance(rows, inputs)

    def reset(self, ids: Any = None) -> None:
        """Start new sequences in these streams, or in all of them."""
        rows = self._rows(ids)
        if len(rows):
            with self._lock:
                self._clear(rows)

    def get_state(self, ids: Any = None) -> State:
        """A copy of these streams' state, or of all, with a row for each id. A runner's `state` takes it."""
        rows = self._rows(ids)
        with self._lock:
            arrays = self._read(rows)
        return tuple(array.astype(port.dtype) for array, port in zip(arrays, self._signature.state_inputs))

    def set_state(self, ids: Any, state: Any) -> None:
        """Give these streams a state with a row for each id, from `get_state` or from a runner's `state`."""
        rows, arrays = self._rows(ids), state_arrays(self._signature, state)
        if not arrays:
            self.reset(rows)
            return
        for port, array, row_shape in zip(self._signature.state_inputs, arrays, self._row_shapes):
            if array.shape != (wanted := (len(rows), *row_shape)):
                raise Error(f"state {port.name!r} has shape {array.shape}; expected {wanted}, a row for each id")
        with self._lock:
            self._write(rows, arrays)

    @property
    def state(self) -> State:
        """The state of every stream."""
        return self.get_state()

    @state.setter
    def state(self, state: Any) -> None:
        self.set_state(None, state)

    def __repr__(self) -> str:
        return f"<Pool of {self._size} streams, {self._signature}>"

    def _rows(self, ids: Any) -> NDArray:
        """The ids as a contiguous int64 array. None stands for all."""
        if ids is None:
            return np.arange(self._size, dtype=np.int64)
        given = ids if type(ids) is np.ndarray else to_numpy(ids, "ids")
        if given.ndim > 1 or (given.dtype.kind not in "iu" and given.size):
            raise Error(f"ids is {given.dtype} of shape {given.shape}; give a list of integers")
        rows = np.ascontiguousarray(given, np.int64)
        unsigned = rows.view(np.uint64)  # a negative id becomes a huge one
        if len(rows) and unsigned.max() >= self._size:
            unknown = given.reshape(-1)[unsigned >= self._size][0]
            raise Error(f"ids holds {unknown}, but this pool's streams are 0..{self._size - 1}")
        seen = np.zeros(self._size, np.bool_)
        seen[rows] = True
        if np.count_nonzero(seen) != len(rows):
            raise Error(f"ids holds {np.bincount(rows).argmax()} more than once; give each stream one row of a call")
        return rows

    def _check_batch(self, rows: NDArray, sizes: Mapping[str, int]) -> None:
        """`sizes` are those of the call's inputs."""
        batch = self._batch if isinstance(self._batch, int) else sizes[str(self._batch)]
        if batch != len(rows):
            raise Error(f"got {len(rows)} id(s) for a batch of {batch}; give one id for each row")

    # What a runner supplies. Each is called under the lock, with checked rows.

    def _advance(self, rows: NDArray, inputs: Sequence[Any]) -> Any:
        """Check the inputs and `_check_batch`, run, and only then write the rows' state."""
        raise NotImplementedError

    def _read(self, rows: NDArray) -> Sequence[NDArray]:
        raise NotImplementedError

    def _write(self, rows: NDArray, state: State) -> None:
        raise NotImplementedError

    def _clear(self, rows: NDArray) -> None:
        ports = zip(self._signature.state_inputs, self._row_shapes)
        self._write(rows, tuple(np.zeros((len(rows), *shape), port.dtype) for port, shape in ports))


def _row_shapes(signature: Signature) -> list[tuple[int, ...]]:
    """The shape of one stream's part of each state tensor."""
    batch, shapes = signature.state_inputs[0].shape[:1], []
    for port in signature.state_inputs:
        if not batch or port.shape[:1] != batch or set(dims.names(*batch)) & set(dims.names(*port.shape[1:])):
            raise Error(f"state {port.name!r} has shape {port.shape}, which is not a row for each stream; use stream()")
        row = [dims.substitute(size, signature.fixed_sizes) for size in port.shape[1:]]
        if dynamic := dims.names(*row):
            raise Error(f"state {port.name!r} has the dynamic axis {min(dynamic)}; give it one size with shapes=...")
        shapes.append(tuple(map(dims.fixed, row)))
    return shapes
