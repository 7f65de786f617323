"""The runner behind `lstmtrt run`, and the file that it writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Error
from .._files import PathLike, refuse_overwriting, replacing
from ..build.plans import build_plans
from ..check.io_file import load_io
from ..check.io_names import sides_for
from ..check.reference import Reference
from ..check.simulation import Simulation
from ..readers.formats import is_plan
from ..runtime.engine import load_engine
from ..runtime.plan import plan_files
from ..runtime.signature import Signature
from ..schema.base import NDArray
from ..system import cuda
from .building import check_if_untested
from .loaded_model import LoadedModel, Stage
from .task import Task

_PREVIEWED = 6


@dataclass(frozen=True)
class Runner:
    place: str
    description: str
    call: Callable[..., Any]
    signature: Signature | None  # None for a plan found without its .json
    files: Sequence[PathLike]
    io: tuple[Sequence[NDArray], Sequence[NDArray]]  # the inputs and outputs in the task's file

    def run(self, inputs: Sequence[NDArray]) -> dict[str, NDArray]:
        signature = self.signature
        if signature and signature.state_count and signature.in_chunks(inputs):
            if len({len(x) for x in inputs}) != 1:
                raise Error(f"the inputs hold {[len(x) for x in inputs]} chunks; give each the same number")
            outputs = [np.stack(chunks) for chunks in zip(*map(self._outputs, zip(*inputs)))]
        else:
            outputs = self._outputs(inputs)
        names = (
            [port.name for port in signature.user_outputs] if signature else map("out_{}".format, range(len(outputs)))
        )
        return dict(zip(names, outputs))

    def _outputs(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        result = self.call(*inputs)
        return list(result) if isinstance(result, tuple) else [result]


def choose_runner(task: Task, place: str | None, stage: Stage) -> Runner:
    if is_plan(Path(task.source)):
        return _of_plan(task, place)
    no_gpu = cuda.why_no_gpu()
    if place == "gpu" and no_gpu:
        raise Error(f"the model cannot run on a GPU here: {no_gpu}; --on simulate runs the same network on the CPU")
    stage(f"Reading {task.source}", 0, 1)
    loaded = LoadedModel.read(task)
    model, files, io = loaded.model, loaded.model.source_files, (loaded.given or (), loaded.expected)
    if place == "reference":
        if task.options:
            raise Error(f"the reference builds nothing, so it takes no {', '.join(task.options)}; use --on simulate")
        said = "Ran the float64 reference on the CPU. This is not a GPU result."
        return Runner("reference", said, Reference(model), Signature.of(model), files, io)
    spec = loaded.spec()
    if place == "simulate" or no_gpu:
        because = "" if place else f", since {no_gpu}"
        simulation = Simulation(spec)
        unrun = " No kernel ran." if simulation.has_kernels else ""
        said = f"Simulated the network for {spec.backend} on the CPU{because}.{unrun} This is not a GPU result."
        return Runner("simulate", said, simulation, spec.signature, files, io)
    engine = build_plans(spec, lambda done, total: stage(f"Building with {spec.backend}", done, total))
    check_if_untested(spec, engine)
    return Runner("gpu", f"Ran on {cuda.current_gpu()}, with {spec.backend}.", engine, spec.signature, files, io)


def _of_plan(task: Task, place: str | None) -> Runner:
    task.refuse_settings("a plan", "io")
    engine = load_engine(task.source)
    if reason := cuda.why_no_gpu() or (place not in (None, "gpu") and f"--on is {place}"):
        raise Error(
            f"{task.source} is a plan, which runs only on a GPU, and {reason}. "
            "Give the model that it was built from, to simulate the same network on the CPU"
        )
    assert task.io
    info = engine._plan.info
    io = load_io(task.io, partial(sides_for, lambda _: info.signature, ()) if info else None)
    return Runner(
        "gpu", f"Ran on {cuda.current_gpu()}.", engine, info.signature if info else None, plan_files(task.source), io
    )


def preview(array: NDArray) -> str:
    first = " ".join(f"{value:.4g}" if array.dtype.kind == "f" else str(value) for value in array.flat[:_PREVIEWED])
    return f"{first} ..." if array.size > _PREVIEWED else first


def save_io(path: PathLike, inputs: Sequence[NDArray], outputs: Sequence[NDArray], sources: Sequence[PathLike]) -> None:
    refuse_overwriting(path, sources)
    sides = {"in": inputs, "out": outputs}
    named: dict[str, Any] = {f"{side}_{i}": x for side, arrays in sides.items() for i, x in enumerate(arrays)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **named)
