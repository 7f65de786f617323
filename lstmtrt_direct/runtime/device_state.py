"""The state of one stream, or of a pool of them, which stays on the GPU between calls."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from .._errors import Error
from ..kernels.arguments import Copy, Side
from ..kernels.compiler import why_no_compiler
from ..kernels.device import copy_kernel
from ..kernels.launching import copy_launches
from ..schema.base import NDArray
from ..system import cuda
from .pool import Pool
from .routes import Route
from .runner import check_state_shapes, one_or_tuple
from .scratch import Call, Scratch, aligned
from .session import Session
from .state import State

_ITEM_BYTES = (16, 4, 1)  # those that the copy kernel has


class DeviceState:
    """One stream's. All tensors share one allocation, the first half for the state and the second for the next."""

    def __init__(self) -> None:
        self._shapes: list[tuple[int, ...]] = []  # none at the start of a sequence
        self._memory: cuda.DeviceMemory | None = None
        self._offsets = [0]
        self._given: State = ()  # set by the user, and not yet on the device
        self._captured: list[cuda.DeviceMemory] = []  # the user's graphs read and write these

    def before(self, session: Session, route: Route, call: Call) -> tuple[list[int], list[int]]:
        ports = session.signature.state_inputs
        shapes = route.shapes[len(session.signature.user_inputs) :][: len(ports)]
        if shapes != self._shapes:
            if call.is_captured:
                raise Error("the engine has no state for these shapes yet; call it once just before capturing")
            check_state_shapes(self._shapes or [array.shape for array in self._given], shapes)
            self._start(session, shapes, call.stream)
        assert self._memory is not None
        if call.is_captured and self._memory not in self._captured:
            self._captured.append(self._memory)
        *offsets, half = self._offsets
        old = [self._memory.address + offset for offset in offsets]
        return old, [address + half for address in old]

    def after(self, call: Call) -> None:
        assert self._memory is not None
        address, half = self._memory.address, self._offsets[-1]
        cuda.checked(cuda.driver().cuMemcpyAsync(address, address + half, half, call.stream))

    def get(self, session: Session | None) -> State:
        if session is None or self._memory is None or not self._shapes:
            return tuple(array.copy() for array in self._given)
        with session.idle():
            self._wait_for_replays()
            return tuple(
                cuda.downloaded(self._memory.address + offset, shape, session.dtypes[port.name]).astype(port.dtype)
                for port, offset, shape in zip(session.signature.state_inputs, self._offsets, self._shapes)
            )

    def set(self, session: Session | None, state: State) -> None:
        """It reaches the device with the next call, or at once if a graph may be replayed first."""
        shapes, self._shapes, self._given = self._shapes, [], state
        if session and self._memory in self._captured and shapes:
            with session.idle() as call:
                self._wait_for_replays()
                self._start(session, [array.shape for array in state] or shapes, call.stream)

    def _start(self, session: Session, shapes: list[tuple[int, ...]], stream: int) -> None:
        dtypes = [session.dtypes[port.name] for port in session.signature.state_inputs]
        sizes = (aligned(math.prod(shape) * np.dtype(dtype).itemsize) for shape, dtype in zip(shapes, dtypes))
        offsets = list(accumulate(sizes, initial=0))
        if self._memory is None or offsets != self._offsets:
            cuda.checked(cuda.driver().cuStreamSynchronize(stream))
            self._memory, self._offsets = cuda.DeviceMemory(2 * offsets[-1]), offsets
        cuda.checked(cuda.driver().cuMemsetD8Async(self._memory.address, 0, self._memory.size, stream))
        for array, dtype, offset in zip(self._given, dtypes, offsets):
            cuda.send(self._memory.address + offset, array.astype(dtype), stream)
        self._shapes, self._given = shapes, ()

    def _wait_for_replays(self) -> None:
        if self._captured:
            cuda.checked(cuda.driver().cuCtxSynchronize())


class DevicePool(Pool):
    """A table for each state tensor. A call gathers its rows into a batch, and scatters the next state back."""

    def __init__(self, session: Session, size: int, *, mixes_rows: bool) -> None:
        super().__init__(session.signature, size, mixes_rows=mixes_rows)
        if reason := why_no_compiler():
            raise Error(f"a pool needs a kernel of its own, and {reason}")
        self._session, self._rows_in_call = session, np.zeros(0, np.int64)
        self._dtypes = [session.dtypes[port.name] for port in session.signature.state_inputs]
        self._row_bytes = [
            math.prod(row) * np.dtype(each).itemsize for row, each in zip(self._row_shapes, self._dtypes)
        ]
        self._ids, self._batches = Scratch(), Scratch()
        self._moves: dict[tuple[int, int, int], _Moves] = {}
        with session.idle() as call:
            self._tables = [cuda.DeviceMemory(size * row) for row in self._row_bytes]
            for table in self._tables:
                cuda.checked(cuda.driver().cuMemsetD8Async(table.address, 0, table.size, call.stream))

    def before(self, session: Session, route: Route, call: Call) -> tuple[list[int], list[int]]:
        if call.is_captured:
            raise Error("a CUDA graph cannot hold a pool's call, since its ids come from the host")
        self._check_batch(self._rows_in_call, route.sizes)
        self._current = self._moves_for(self._rows_in_call, call.stream)
        self._current.gather(call.stream)
        return self._current.old, self._current.new

    def after(self, call: Call) -> None:
        self._current.scatter(call.stream)

    def _advance(self, rows: NDArray, inputs: Sequence[Any]) -> Any:
        self._rows_in_call = rows
        return one_or_tuple(self._session.run(inputs, self))

    def _read(self, rows: NDArray) -> Sequence[NDArray]:
        with self._session.idle() as call:
            moves = self._moves_for(rows, call.stream)
            moves.gather(call.stream)
            cuda.checked(cuda.driver().cuStreamSynchronize(call.stream))
            parts = zip(moves.old, self._row_shapes, self._dtypes)
            return [cuda.downloaded(address, (len(rows), *shape), dtype) for address, shape, dtype in parts]

    def _write(self, rows: NDArray, state: State) -> None:
        with self._session.idle() as call:
            moves = self._moves_for(rows, call.stream)
            for address, array, dtype in zip(moves.new, state, self._dtypes):
                cuda.send(address, array.astype(dtype), call.stream)
            moves.scatter(call.stream)

    def _moves_for(self, rows: NDArray, stream: int) -> "_Moves":
        ids = self._ids.reserve(rows.nbytes, stream)
        cuda.send(ids, rows, stream)
        batches = self._batches.reserve(2 * sum(aligned(len(rows) * row) for row in self._row_bytes), stream)
        if (key := (len(rows), ids, batches)) not in self._moves:
            self._moves[key] = _Moves(self._session.gpu, self._tables, self._row_bytes, *key)
        return self._moves[key]


class _Moves:
    """The copies between a pool's tables and a batch of `count` rows."""

    def __init__(
        self,
        gpu: cuda.Gpu,
        tables: Sequence[cuda.DeviceMemory],
        row_bytes: Sequence[int],
        count: int,
        ids: int,
        at: int,
    ) -> None:
        *starts, _ = accumulate((aligned(count * row) for row in (*row_bytes, *row_bytes)), initial=at)
        self.old, self.new = starts[: len(tables)], starts[len(tables) :]
        gathers, scatters = [], []
        for table, row, old, new in zip(tables, row_bytes, self.old, self.new):
            item = next(size for size in _ITEM_BYTES if row % size == 0)
            strides, shape = (row // item, 0, 1), (count, 1, row // item)
            gathers.append(Copy(Side(old, strides), Side(table.address, strides, ids), shape, item))
            scatters.append(Copy(Side(table.address, strides, ids), Side(new, strides), shape, item))
        self._gathers, self._scatters = (copy_launches(copy_kernel(gpu), each) for each in (gathers, scatters))

    def gather(self, stream: int) -> None:
        for launch in self._gathers:
            launch(stream)

    def scatter(self, stream: int) -> None:
        for launch in self._scatters:
            launch(stream)
