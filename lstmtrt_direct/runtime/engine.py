"""The runner on the GPU."""

import threading
from collections.abc import Sequence
from typing import Any

from .._errors import Error, located
from .._files import PathLike, refuse_overwriting
from ..system.backend import load_backend
from ..system.cuda import why_no_gpu
from .plan import Plan, buckets_path, info_path
from .runner import one_or_tuple
from .session import DeviceState, Session


class Engine:
    """A built TensorRT engine. Get one from `build_engine` or `load_engine`.

    Call it with the source's inputs, in order. It returns one array or a flat tuple of them: NumPy arrays for input
    on the host, and CUDA tensors for PyTorch's or CuPy's CUDA tensors. Results are the caller's to keep. Several
    threads may share an engine.
    """

    def __init__(self, plan: Plan, source_files: Sequence[str] = ()) -> None:
        self._plan, self._source_files = plan, source_files
        self._started: Session | None = None
        self._starting = threading.Lock()
        self._state = DeviceState()

    def __call__(self, *inputs: Any) -> Any:
        return one_or_tuple((self._started or self._session()).run(inputs, self._state))

    def reset(self) -> None:
        """Put a stateful model's state back to zero."""
        self._state.shapes = []

    def stream(self) -> "Stream":
        """A runner that shares this engine, with a state of its own that stays on the device."""
        return Stream(self)

    def save(self, path: PathLike) -> None:
        """Write a plain TensorRT plan, and beside it `path`.json and, if there are any, `path`.buckets."""
        for target in (path, info_path(path), buckets_path(path)):
            refuse_overwriting(target, self._source_files)
        self._plan.save(path)

    def __repr__(self) -> str:
        info = self._plan.info
        if info is None:
            return "<Engine of a plain plan>"
        return f"<Engine {info.signature}, {info.precision}, for {info.tensorrt}>"

    def _session(self) -> Session:
        if reason := why_no_gpu():
            raise Error(
                f"the engine cannot run here: {reason}. It can still be saved, and lt.simulate(...) runs the same "
                "network on the CPU"
            )
        with self._starting:
            info = self._plan.info
            with located(f"the plan is for {info.tensorrt}" if info and not self._source_files else ""):
                backend = load_backend(info.backend if info else None)
            self._started = self._started or Session(self._plan, backend)
            return self._started


class Stream:
    """One sequence, fed to an engine chunk by chunk."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._state = engine, DeviceState()

    def __call__(self, *inputs: Any) -> Any:
        engine = self._engine
        return one_or_tuple((engine._started or engine._session()).run(inputs, self._state))

    def reset(self) -> None:
        """Start a new sequence."""
        self._state.shapes = []


def load_engine(path: PathLike) -> Engine:
    """Open a saved plan. A plan is a program: load only those that you trust."""
    engine = Engine(Plan.load(path))
    if not why_no_gpu():
        with located(str(path)):
            engine._session()
    return engine
