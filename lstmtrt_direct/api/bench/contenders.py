"""The ways of running a model that `bench` compares."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...check.frameworks.keras import KerasRunner
from ...check.frameworks.runner import SourceRunner
from ...check.frameworks.torch import TorchRunner
from ...runtime.engine import Engine
from ...schema.base import NDArray
from ...system.backend import Precision
from .timing import in_cuda_graph


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[], Callable[[], Any]]  # gives the call to time
    synchronize: Callable[[], object] = lambda: None


def cuda_torch() -> Any:
    """PyTorch, if it is installed and can use the GPU."""
    torch = import_module("torch") if find_spec("torch") else None
    return torch if torch and torch.cuda.is_available() else None


def engine_contenders(engine: Engine, inputs: Sequence[NDArray]) -> Iterator[Contender]:
    yield Contender("engine, NumPy in and out", lambda: partial(engine.stream(), *inputs))
    if torch := cuda_torch():
        tensors = [torch.tensor(x, device="cuda") for x in inputs]
        yield Contender("engine, CUDA tensors", lambda: partial(engine.stream(), *tensors), torch.cuda.synchronize)


def source_contenders(runner: SourceRunner, inputs: Sequence[NDArray], precision: Precision) -> Iterator[Contender]:
    if isinstance(runner, KerasRunner):
        yield Contender(f"{runner.description}, predict_on_batch", lambda: runner.predictor(inputs))
    elif isinstance(runner, TorchRunner) and (torch := cuda_torch()):
        eager = partial(runner.on_gpu, inputs, half=precision == "fp16")
        yield Contender("PyTorch, CUDA tensors", eager, torch.cuda.synchronize)
        yield Contender("PyTorch, in a CUDA graph", lambda: in_cuda_graph(eager()), torch.cuda.synchronize)
    else:
        yield Contender(runner.description, lambda: lambda: runner.run([inputs])[0])
