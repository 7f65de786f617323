"""`doctor --self-test`: builds a matrix of small models with this machine's TensorRT, and runs them on its GPU."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...build.plans import build_plans
from ...build.spec import BuildSpec
from ...check.comparison.errors import TOLERANCES
from ...check.reference import Reference
from ...check.simulation import Simulation
from ...runtime.engine import Engine
from ...runtime.signature import concrete_shape
from ...schema.base import NDArray
from ...system import cuda
from ...system.backend import load_backend
from ..building import prepare_build
from ..messages import explain
from .cases import CASES, Case

_MOST_THREADS = 8
# The usual sizes come three times, so that a CUDA graph is captured and replayed; then the least and the greatest.
_POINTS = (1, 1, 1, 0, 2)


@dataclass
class _Trial:
    case: Case
    precision: str
    strategy: str
    seconds: float = 0
    error: float | None = None
    fault: str = ""
    engine: Engine | None = None
    lender: "_Trial | None" = None  # whose engine has this one's plans beside its kernels

    def attempt(self, work: Callable[["_Trial"], None]) -> None:
        started = time.monotonic()
        try:
            if not self.fault:
                work(self)
        except Exception as error:  # of whatever kind, since a new TensorRT may fail in any way
            self.fault = explain(error)
        self.seconds += time.monotonic() - started

    def build(self) -> None:
        options = {"shapes": self.case.shapes, "precision": self.precision, "strategy": self.strategy}
        self._spec = prepare_build(self.case.model(), None, options | self.case.options)
        lent = self.lender and self.lender.engine
        self.engine = Engine(replace(lent._plan, kernels=b"")) if lent else build_plans(self._spec)

    def run(self) -> None:
        runner = Simulation(self._spec) if cuda.why_no_gpu() else self.engine
        error, tolerance = float(np.max(list(_errors(self._spec, runner)))), TOLERANCES[self.precision]
        self.error = error if np.isfinite(error) else None
        if not error <= tolerance:
            self.fault = f"the outputs are off by {error:.1e}, and {tolerance:.0e} is allowed"

    def row(self) -> dict[str, Any]:
        named = {"model": self.case.name, "precision": self.precision, "strategy": self.strategy}
        return named | {"seconds": round(self.seconds, 1), "error": self.error, "fault": self.fault or None}


def self_test(progress: Callable[[str, int, int], None]) -> dict[str, Any]:
    """Without a GPU the plans are built all the same, and the simulator stands in for them."""
    backend, reason = load_backend(), cuda.why_no_gpu()
    trials = [
        _Trial(case, precision, strategy)
        for case in CASES
        for precision, strategy in case.builds
        if strategy != "rnn_v2" or backend.has_rnn_v2
    ]
    with_kernels = {(trial.case.name, trial.precision): trial for trial in trials if trial.strategy == "auto"}
    for trial in trials:
        trial.lender = with_kernels.get((trial.case.name, trial.precision)) if trial.strategy == "loop" else None
    phases = (
        (f"Building with {backend}", _Trial.build, [trial for trial in trials if not trial.lender]),
        ("Taking the plain plans", _Trial.build, [trial for trial in trials if trial.lender]),
        (f"Running with {backend}", _Trial.run, trials),
    )
    # Nothing runs until all is built, since a builder's use of the GPU could break a CUDA graph's capture.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        for doing, work, its_trials in phases:
            running = [threads.submit(trial.attempt, work) for trial in its_trials]
            for done, future in enumerate(running):
                progress(doing, done, len(running))
                future.result()
    ran_on = f"the simulator, since {reason}" if reason else str(cuda.current_gpu())
    return {"tensorrt": str(backend), "ran_on": ran_on, "trials": [trial.row() for trial in trials]}


def _errors(spec: BuildSpec, runner: Any) -> Iterator[float]:
    """The outputs lie within -1 and 1, so these are plain differences."""
    rng, reference = np.random.default_rng(0), Reference(spec.model)
    pools = [each.pool(8) for each in (runner, reference)] if spec.model.state_count else None
    for point in _POINTS:
        sizes = {axis: sizes[point] for axis, sizes in spec.ranges.items()}
        inputs = [_drawn(rng, port.name, concrete_shape(port, sizes), sizes) for port in spec.signature.user_inputs]
        ids = rng.permutation(4)[: sizes["batch"]] if pools else None
        got, expected = (pool(ids, *inputs) for pool in pools) if pools else (runner(*inputs), reference(*inputs))
        yield np.abs(got - expected).max()


def _drawn(rng: np.random.Generator, name: str, shape: tuple[int, ...], sizes: dict[str, int]) -> NDArray:
    if name == "x":
        return rng.standard_normal(shape, dtype=np.float32)
    return rng.integers(0, sizes["time"] + 1, shape)  # lengths, or ids of the table's first rows
