"""The runner on the GPU."""

import threading
from collections.abc import Sequence
from typing import Any

from .._errors import Error, located
from .._files import PathLike, refuse_overwriting
from ..system.backend import load_backend
from ..system.cuda import why_no_gpu
from .device_state import DevicePool, DeviceState
from .plan import Plan, plan_files
from .pool import Pool
from .runner import one_or_tuple
from .session import Session
from .signature import Signature
from .state import State, checked_state, initial_state
from .summary import summarise
from .warming import warm_up


class Stream:
    """One sequence, fed to an engine chunk by chunk. Get one from `Engine.stream`, and call it as the engine.

    Examples:
        >>> engine = lt.build_engine(torch.nn.GRU(8, 16), shapes={"batch": 1, "time": 4}, streaming=True)
        >>> first, second = engine.stream(), engine.stream()
        >>> first.state[0].shape
        (1, 16)
    """

    def __init__(self, starter: "_Starter") -> None:
        self._starter, self._state = starter, DeviceState()

    def __call__(self, *inputs: Any) -> Any:
        """Run the model on the GPU.

        Args:
            *inputs: The source's inputs, in order: NumPy arrays, lists, or tensors of PyTorch or CuPy.

        Returns:
            One array, or a flat tuple of them. They are CUDA tensors if the inputs are, and otherwise NumPy arrays.

        Raises:
            Error: There is no GPU, or an input has the wrong type, a shape outside the engine's ranges, or a token id
                or a length that is out of range.
            Overflow: An FP16 engine overflowed.
        """
        starter = self._starter
        return one_or_tuple((starter.started or starter.session()).run(inputs, self._state))

    def reset(self) -> None:
        """Start a new sequence, by putting a stateful model's state back to its initial value."""
        self._state.set(self._starter.started, ())

    @property
    def state(self) -> State:
        """A copy of the carried state: a tuple of batch-first NumPy arrays, which can be saved and assigned again."""
        return self._state.get(self._starter.started) or initial_state(self._starter.signature)

    @state.setter
    def state(self, state: Any) -> None:
        self._state.set(self._starter.started, checked_state(self._starter.signature, state))


class Engine(Stream):
    """A built TensorRT engine. Get one from `build_engine` or `load_engine`.

    Call it with the source's inputs, in order. It returns one array or a flat tuple of them: NumPy arrays for input
    on the host, and CUDA tensors for PyTorch's or CuPy's CUDA tensors. Results are the caller's to keep. Several
    threads may share an engine. A call on CUDA tensors can be captured in a `torch.cuda.graph`, after one ordinary
    call with the same shapes.

    Examples:
        >>> engine = lt.build_engine("weights/sensor_bilstm.h5")
        >>> engine.save("sensor.plan")
        >>> y = engine(np.zeros((8, 50, 3), np.float32))  # needs a GPU
    """

    def __init__(self, plan: Plan, source_files: Sequence[str] = ()) -> None:
        super().__init__(_Starter(plan, was_loaded=not source_files))
        self._plan, self._source_files = plan, source_files

    def stream(self) -> Stream:
        """Make a runner that shares this engine, with a state of its own that stays on the device."""
        return Stream(self._starter)

    def pool(self, size: int) -> Pool:
        """Make many streams whose state stays on the device, of which any subset advances in one batched call.

        Args:
            size: The number of streams. Their ids run from 0, and each starts at the beginning of a sequence.

        Returns:
            A pool, called as `pool(ids, *inputs)`. It also has `reset`, `get_state` and `set_state`.

        Raises:
            Error: There is no GPU, the model carries no state, or the rows of its batch affect each other.
        """
        info = self._plan.info
        return DevicePool(self._session(), size, mixes_rows=info is not None and info.mixes_rows)

    def warm_up(self) -> None:
        """Compile kernels, allocate memory for the largest shapes and meet every class of shapes now.

        Later calls then do not stall. The carried state is left as it is.

        Raises:
            Error: There is no GPU, or it has too little memory for the largest shapes.
        """
        info = self._plan.info
        warm_up(self._session(), info.bucket_axis if info else None, list(self._plan.buckets))

    def summary(self) -> str:
        """Say what runs each recurrent layer, and why nothing faster does.

        Returns:
            Text to print. With a GPU, the engine is started, and the text also lists the stages of a call.
        """
        return summarise(self._plan, None if why_no_gpu() else self._session().selection)

    def save(self, path: PathLike) -> None:
        """Write a plain TensorRT plan, and beside it its .json and, if it has them, its .kernels and .buckets.

        Args:
            path: The plan's file. The other files add their ending to this name.

        Raises:
            Error: A file cannot be written, or the model was read from it.
        """
        for target in plan_files(path):
            refuse_overwriting(target, self._source_files)
        self._plan.save(path)

    def __repr__(self) -> str:
        info = self._plan.info
        if info is None:
            return "<Engine of a plain plan>"
        return f"<Engine {info.signature}, {info.precision}, for {info.tensorrt}>"

    def _session(self) -> Session:
        return self._starter.session()

    def _plain(self) -> "Engine":
        """The plain plan as an engine of its own."""
        return Engine(Plan(self._plan.content, self._plan.info), self._source_files)


class _Starter:
    """Starts the session at its first use, for an engine and all its streams."""

    def __init__(self, plan: Plan, *, was_loaded: bool) -> None:
        self._plan, self._was_loaded, self._lock = plan, was_loaded, threading.Lock()
        self.started: Session | None = None

    @property
    def signature(self) -> Signature:
        return self._plan.info.signature if self._plan.info else self.session().signature

    def session(self) -> Session:
        if reason := why_no_gpu():
            raise Error(
                f"the engine cannot run here: {reason}. It can still be saved, and lt.simulate(...) runs the same "
                "network on the CPU"
            )
        with self._lock:
            info = self._plan.info
            with located(f"the plan is for {info.tensorrt}" if info and self._was_loaded else ""):
                backend = load_backend(info.backend if info else None)
            self.started = self.started or Session(self._plan, backend)
            return self.started


def load_engine(path: PathLike) -> Engine:
    """Open a saved plan, with the files beside it. A plan is a program: load only those that you trust.

    Args:
        path: The file that `Engine.save` or `lstmtrt build` wrote.

    Returns:
        The engine. With a GPU it has been started, so a server that forks must load it afterwards.

    Raises:
        Error: A file is damaged, or the plan is for another TensorRT release or GPU.

    Examples:
        >>> lt.build_engine("weights/sensor_bilstm.h5").save("sensor.plan")
        >>> lt.load_engine("sensor.plan")
        <Engine sensors: float32 (batch=1..64, 50, 3) -> state, fp32, for TensorRT...>
    """
    engine = Engine(Plan.load(path))
    if not why_no_gpu():
        with located(str(path)):
            engine._session()
    return engine
