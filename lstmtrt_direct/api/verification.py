"""`verify`: run a model in every way that this machine allows, and compare."""

from collections.abc import Mapping
from typing import Any

from .._errors import Error
from .._files import PathLike
from ..build.options import split_options
from ..check.comparison.drawing import draw_inputs
from ..check.comparison.given import in_calls, inputs_and_outputs, read_for_chunks
from ..check.comparison.networks import Networks, options_for
from ..check.comparison.stages import Stages
from ..check.comparison.trial import Trial, stacked
from ..check.frameworks import framework_failures, instantiated, source_runner
from ..check.frameworks.runner import CannotRun
from ..check.report import Report
from ..check.report.findings import Findings, Run
from ..readers import example_tuple
from ..runtime.engine import Engine
from ..schema import Model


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
    facts.pop("check", None)  # the comparison is made here, and reported rather than raised
    build = options_for(engine, build)
    example_inputs, expected = inputs_and_outputs(example_inputs, expected, io)
    source, scripts = instantiated(source)
    model = read_for_chunks(source, example_inputs, facts, streaming=build.streaming)
    inputs, outputs = in_calls(model, example_inputs, expected, streaming=build.streaming)
    networks = Networks(model, inputs, build, engine)
    trial = Trial(networks.model, inputs or draw_inputs(networks.model, networks.signature))

    stages = Stages(build.precision)
    if outputs is None:
        source_run = _run_source(stages, _as_in_source(trial, model), source, example_tuple(example_inputs), facts)
    else:
        stages.compare_with_source(trial, outputs, None)
        source_run = Run("source", False, "the given outputs stand in for it")
    if networks.why_none and not stages.comparisons:
        raise Error(f"there is nothing to compare the reference with; give expected outputs. Also, {networks.why_none}")
    network_runs = networks.compare(stages, trial)
    stages.judge_precision()

    findings = Findings(
        model=model.source or "A model",
        precision=build.precision,
        inputs=_described(trial, drawn=inputs is None),
        runs=(source_run, Run("reference", True, "float64 NumPy"), *network_runs),
        comparisons=tuple(stages.comparisons),
        causes=tuple(stages.causes),
        notes=(*stages.notes, *(f"Assumed: {note.text}" for note in model.notes if note.kind == "assumed")),
    )
    return Report(findings, (*model.source_files, *scripts, *([str(io)] if io else [])))


def _as_in_source(trial: Trial, model: Model) -> Trial:
    """A source to which only the build gives a state can answer for the first chunk alone."""
    return trial if trial.model.state_count == model.state_count else Trial(model, [x[:1] for x in trial.given])


def _run_source(stages: Stages, trial: Trial, source: Any, examples: Any, facts: Mapping[str, Any]) -> Run:
    try:
        with framework_failures():
            runner = source_runner(source, examples, facts)
            outputs = stacked(runner.run(trial.calls))
    except CannotRun as reason:
        return Run("source", False, f"{reason}; give expected outputs (--io) to check how it was read")
    stages.compare_with_source(trial, outputs, runner)
    return Run("source", True, runner.description)


def _described(trial: Trial, *, drawn: bool) -> str:
    shapes = ", ".join(f"{port.name} {x.shape}" for port, x in zip(trial.signature.inputs, trial.calls[0]))
    calls = f", {len(trial.calls)} calls" if len(trial.calls) > 1 else ""
    return f"{'random' if drawn else 'the given'} inputs: {shapes}{calls}"
