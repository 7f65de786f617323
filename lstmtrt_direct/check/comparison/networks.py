"""Our side of a verification: the simulated network and the engine, as far as this machine can run them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..._errors import Error
from ...build.options import BuildOptions
from ...build.plans import build_plans
from ...build.ranges import settle_ranges
from ...build.spec import BuildSpec, without_state
from ...runtime.engine import Engine
from ...runtime.signature import Signature
from ...schema import Model
from ...system import cuda
from ...system.backend import load_backend
from ..report.findings import Run, RunnerName
from ..simulation import Simulation
from .stages import Stages
from .trial import Stacked, Trial


def options_for(engine: Engine | None, options: BuildOptions) -> BuildOptions:
    """An engine that has been built already decides the precision."""
    if engine is not None and not isinstance(engine, Engine):
        raise Error(f"engine is a {type(engine).__name__}; give what build_engine or load_engine returned")
    if engine is None or (info := engine._plan.info) is None:
        return options
    if "precision" in options.model_fields_set and options.precision != info.precision:
        raise Error(f"precision is {options.precision!r}, but the engine was built in {info.precision}; leave it out")
    return options.model_copy(update={"precision": info.precision})


class Networks:
    def __init__(self, model: Model, inputs: Stacked | None, options: BuildOptions, engine: Engine | None) -> None:
        self._engine, self._spec = engine, None
        self._source_model, self._options = model, options
        self._runners: dict[str, Any] = {}  # kept from trial to trial
        self.why_none = _why_no_tensorrt(options)
        examples = None if inputs is None else tuple(x[0] for x in inputs)
        if self.why_none:
            self.model, self.signature = model, Signature.of(model, settle_ranges(model, examples, options.shapes))
            return
        spec = BuildSpec.of(model, examples, options)
        if engine and (info := engine._plan.info):
            _check_same_model(info.signature, spec.signature)
            spec = replace(spec, ranges=info.signature.ranges)  # so that the simulated network is the engine's
        self._spec, self.model, self.signature = spec, spec.model, spec.signature

    def without_state(self, inputs: Stacked) -> Stacked:
        """The source's inputs, apart from those that the build carries from call to call."""
        return without_state(self._source_model, inputs, self._options) or inputs

    def compare(self, stages: Stages, trial: Trial) -> tuple[Run, Run]:
        spec = self._spec
        if spec is None:
            return Run("simulation", False, self.why_none), Run("gpu", False, "there is no TensorRT to build with")

        def simulated(model: Model, plain: bool = False) -> Simulation:
            return Simulation(replace(spec, model=model), plain=plain)

        def built(model: Model) -> Engine:
            return build_plans(replace(spec, model=model))

        def compare(name: RunnerName, first: Callable[[], Any], make_runner: Callable[[Model], Any]) -> None:
            if name not in self._runners:
                self._runners[name] = first()
            stages.compare_with_reference(name, trial, self._runners[name], make_runner)

        compare("simulation", lambda: simulated(spec.model), simulated)
        # C++ and Triton's TensorRT backend run the plain plan, so it is checked too where kernels stand in for it.
        if self._runners["simulation"].has_kernels:
            compare("plain_simulation", lambda: simulated(spec.model, plain=True), partial(simulated, plain=True))
        simulation = Run("simulation", True, self._runners["simulation"].summary())
        if reason := why_not_run(spec):
            return simulation, Run("gpu", False, reason)
        engine = self._engine = self._engine or built(spec.model)
        # A stream starts from a zero state, and leaves that of the user's engine alone.
        compare("gpu", engine.stream, built)
        if engine._plan.kernels:
            compare("plain_gpu", engine._plain, lambda model: built(model)._plain())
        return simulation, Run("gpu", True, str(cuda.current_gpu()))


def why_not_run(spec: BuildSpec) -> str | None:
    """Why an engine of this spec cannot run on this machine, if it cannot."""
    if reason := cuda.why_no_gpu():
        return reason
    return None if spec.targets.include(gpu := cuda.current_gpu()) else f"it is built for other GPUs than this {gpu}"


def _why_no_tensorrt(options: BuildOptions) -> str:
    try:
        load_backend(options.backend).create_builder()
    except Error as error:
        if options.backend or options.streaming:
            raise
        return str(error)
    return ""


def _check_same_model(of_engine: Signature, of_source: Signature) -> None:
    engine, source = (
        ([port.shape for port in (*each.inputs, *each.outputs)], set(each.ranges)) for each in (of_engine, of_source)
    )
    if engine != source:
        raise Error(
            f"the engine is {of_engine}, but the source is {of_source}; "
            "give the source, facts and options (streaming, say) that the engine was built from"
        )
