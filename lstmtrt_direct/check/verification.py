"""`verify`: run a model in every way that this machine allows, and compare."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import Error
from .._files import PathLike
from ..emit.backend import load_backend
from ..readers import example_tuple
from ..runtime import cuda
from ..runtime.build import build_job
from ..runtime.engine import Engine
from ..runtime.job import Job
from ..runtime.options import BuildOptions, split_options
from ..runtime.ranges import settle_ranges
from ..runtime.signature import Signature
from ..schema import Model
from ..schema.base import NDArray
from .comparison.drawing import draw_inputs
from .comparison.given import expected_arrays, input_arrays, read_for_chunks
from .comparison.stages import Stages
from .comparison.trial import Trial, stacked
from .frameworks import framework_failures, instantiated, source_runner
from .frameworks.runner import CannotRun
from .io_file import load_io
from .report import Report
from .report.findings import Findings, Run
from .simulation import Simulation

__all__ = ["Report", "verify"]


def verify(
    source: Any,
    example_inputs: Any = None,
    expected: Any = None,
    *,
    io: PathLike | None = None,
    engine: Engine | None = None,
    **options: Any,
) -> Report:
    """Compare the source with the float64 reference, and that with the simulated network and, on a GPU, the engine.

    example_inputs: the inputs to try. Left out, valid ones are drawn. A stateful model's may have a leading axis
        of chunks, which are fed one after another.
    expected: the outputs that those inputs should give. Left out, the source's framework is run, if it can be.
        If they differ, the report names the known mistake that reproduces them, if there is one.
    io: the path of an .npz file that holds both, as in_0, ... and out_0, ...
    engine: an engine that was built from this source, to run in place of a new one. It sets the precision.

    Further keywords are those of `read` and `build_engine`.
    """
    build, facts = split_options(options)
    build = _options_of(engine, build)
    example_inputs, expected = _inputs_and_outputs(example_inputs, expected, io)
    source, scripts = instantiated(source)
    model = read_for_chunks(source, example_inputs, facts, streaming=build.streaming)

    signature = Signature.of(model)
    given = input_arrays(example_inputs, signature.user_inputs)
    has_state = bool(model.state_count) or build.streaming
    chunked = has_state and given is not None and _in_chunks(given, signature)
    inputs = given and [x if chunked else x[None] for x in given]
    examples = inputs and tuple(x[0] for x in inputs)
    no_network = _why_no_network(build)
    job = None if no_network else _job(model, examples, build, engine)
    if inputs is None:
        drawn_for = job.signature if job else Signature.of(model, settle_ranges(model, None, build.shapes))
        inputs = draw_inputs(job.model if job else model, drawn_for)
    elif has_state and not chunked and expected is None:  # a second call shows whether the state is carried
        inputs = [np.concatenate([x, x]) for x in inputs]
    trial = Trial(job.model if job else model, inputs)

    stages = Stages(build.precision)
    if expected is None:
        # A source that only the build makes stateful can answer for the first chunk alone.
        first = trial if model.state_count or not has_state else Trial(model, [x[:1] for x in inputs])
        source_run = _run_source(stages, first, source, example_tuple(example_inputs), facts)
    else:
        stages.compare_with_source(
            trial, [y if chunked else y[None] for y in expected_arrays(expected, trial.names)], None
        )
        source_run = Run("source", True, "elsewhere: the given outputs stand for it")
    if job is None and not stages.comparisons:
        raise Error(f"there is nothing to compare the reference with: give expected outputs, since {no_network}")
    network_runs = _run_networks(stages, trial, job, engine) if job else _no_network_runs(no_network)
    stages.judge_precision(trial)

    findings = Findings(
        model=model.source or "a model",
        precision=build.precision,
        inputs=_described(trial, drawn=given is None),
        runs=(source_run, Run("reference", True, "float64 NumPy"), *network_runs),
        comparisons=tuple(stages.comparisons),
        causes=tuple(stages.causes),
        notes=(*stages.notes, *(f"Assumed: {note.text}" for note in model.notes if note.kind == "assumed")),
    )
    return Report(findings, (*model.source_files, *scripts, *([str(io)] if io else [])))


def _options_of(engine: Engine | None, build: BuildOptions) -> BuildOptions:
    if engine is None:
        return build
    if not isinstance(engine, Engine):
        raise Error(f"engine is a {type(engine).__name__}; give what build_engine or load_engine returned")
    info = engine._plan.info
    if info and "precision" in build.model_fields_set and build.precision != info.precision:
        raise Error(f"precision is {build.precision!r}, but the engine was built in {info.precision}; leave it out")
    return build.model_copy(update={"precision": info.precision}) if info else build


def _inputs_and_outputs(example_inputs: Any, expected: Any, io: PathLike | None) -> tuple[Any, Any]:
    if io is not None:
        if example_inputs is not None or expected is not None:
            raise Error("io holds the inputs and the expected outputs; leave out either it, or both of them")
        inputs, outputs = load_io(io)
        return inputs, outputs or None
    if expected is not None and example_inputs is None:
        raise Error("expected outputs mean nothing without their inputs; give example_inputs too")
    return example_inputs, expected


def _in_chunks(inputs: Sequence[NDArray], signature: Signature) -> bool:
    return all(x.ndim == len(port.shape) + 1 and len(x) for x, port in zip(inputs, signature.user_inputs))


def _why_no_network(build: BuildOptions) -> str:
    try:
        load_backend(build.backend).create_builder()
    except Error as error:
        if build.backend or build.streaming:
            raise
        return str(error)
    return ""


def _job(model: Model, examples: Any, build: BuildOptions, engine: Engine | None) -> Job:
    """With an engine at hand, the simulated network takes the same sizes as it does."""
    job = Job.prepare(model, examples, dict(build))
    info = engine._plan.info if engine else None
    return replace(job, ranges=info.signature.ranges) if info and set(info.signature.ranges) == set(job.ranges) else job


def _run_source(stages: Stages, trial: Trial, source: Any, examples: Any, facts: Mapping[str, Any]) -> Run:
    try:
        with framework_failures():
            runner = source_runner(source, examples, facts)
            outputs = stacked(runner.run(trial.calls))
    except CannotRun as reason:
        return Run("source", False, f"{reason}; give expected outputs (--io) to check the translation itself")
    stages.compare_with_source(trial, outputs, runner)
    return Run("source", True, runner.description)


def _run_networks(stages: Stages, trial: Trial, job: Job, engine: Engine | None) -> tuple[Run, Run]:
    def simulated(model: Model) -> Simulation:
        return Simulation(replace(job, model=model))

    def built(model: Model) -> Engine:
        return build_job(replace(job, model=model))

    stages.compare_with_reference("simulation", trial, simulated(job.model), simulated)
    simulation = Run("simulation", True, f"the network for {job.backend}, evaluated in NumPy on the CPU")
    if reason := cuda.why_no_gpu():
        return simulation, Run("gpu", False, reason)
    # A stream starts from a zero state, and leaves that of the user's engine alone.
    stages.compare_with_reference("gpu", trial, (engine or built(job.model)).stream(), built)
    return simulation, Run("gpu", True, str(cuda.current_gpu()))


def _no_network_runs(reason: str) -> tuple[Run, Run]:
    return Run("simulation", False, reason), Run("gpu", False, "there is no network to build")


def _described(trial: Trial, *, drawn: bool) -> str:
    shapes = ", ".join(f"{port.name} {x.shape}" for port, x in zip(trial.signature.inputs, trial.calls[0]))
    calls = f", {len(trial.calls)} calls" if len(trial.calls) > 1 else ""
    return f"{'random' if drawn else 'the given'} inputs: {shapes}{calls}"
