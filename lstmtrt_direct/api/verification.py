"""`verify`: run a model in every way that this machine allows, and compare."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from typing_extensions import Unpack

from .._errors import Error
from .._files import PathLike
from ..build.options import Strategy, split_options
from ..check.comparison.course import Course
from ..check.comparison.given import in_calls, load_io_for, read_for_chunks, refuse_mixed
from ..check.comparison.networks import Networks, options_for
from ..check.comparison.stages import Stages
from ..check.frameworks import instantiated, is_program, source_runner
from ..check.report import Report
from ..check.report.findings import Findings, Run
from ..readers import example_tuple
from ..runtime.engine import Engine
from ..system.backend import BackendName, Precision
from .arguments import Facts, Gpus, Names, Shapes, StateNames, keywords


def verify(
    source: Any,
    example_inputs: Any = None,
    expected: Any = None,
    *,
    io: PathLike | None = None,
    engine: Engine | None = None,
    shapes: Shapes | None = None,
    precision: Precision | None = None,
    strategy: Strategy = "auto",
    streaming: bool = False,
    state: StateNames | None = None,
    time_axis: int | None = None,
    buckets: bool | Sequence[int] | None = None,
    early_exit: bool = False,
    backend: BackendName | None = None,
    any_gpu: bool = False,
    gpus: Gpus | None = None,
    inputs: Names | None = None,
    outputs: Names | None = None,
    check: bool = True,
    **facts: Unpack[Facts],
) -> Report:
    """Compare the source with the float64 reference, and that with the simulated network and, on a GPU, the engine.

    The keyword arguments that are not listed here are those of `build_engine`.

    Args:
        source: A `Model`, or anything that `read` takes.
        example_inputs: The inputs to try. By default, valid ones are drawn at random. For a stateful model they may
            have a leading axis of chunks, which are fed one after another.
        expected: The outputs that those inputs should give. By default the source is run in its framework, if it can
            be. If they differ, the report names the known mistake that reproduces them, if there is one.
        io: The path of an .npz file that holds inputs and outputs, or of an .npy file with one input.
        engine: An engine that was built from this source, to run in place of a new one.
        precision: The precision to try. By default it is that of `engine`, or else "fp32".
        check: Whether to compare a live source with its translation even if `expected` is given.

    Returns:
        A report, which is not `ok` if outputs differ, if the source raised, or if `engine` could not run.

    Raises:
        Error: The source cannot be read or built, or the arguments do not fit it.

    Examples:
        >>> report = lt.verify("weights/sensor_bilstm.h5", io="weights/sensor_bilstm.io.npz")
        >>> report.ok
        True
    """
    options = keywords(locals())
    refuse_mixed(example_inputs, expected, io)
    source, files = instantiated(source, options)
    if io is not None:
        build, for_reader = split_options({name: value for name, value in options.items() if name != "check"})
        example_inputs, expected = load_io_for(io, source, for_reader, streaming=build.streaming)
        expected, files = expected or None, (*files, str(io))
    return verification(source, example_inputs, expected, engine, options, files=files)


def verification(
    source: Any,
    example_inputs: Any,
    expected: Any,
    engine: Engine | None,
    options: Mapping[str, Any],
    *,
    files: tuple[str, ...] = (),
    shapes_only: bool = False,
) -> Report:
    """With `shapes_only`, the examples' values mean nothing, and inputs are drawn in their place."""
    build, facts = split_options(options)
    check = facts.pop("check", True)  # the comparison is made here, and reported rather than raised
    build = options_for(engine, build)
    model = read_for_chunks(source, example_inputs, facts, streaming=build.streaming)
    inputs, outputs = in_calls(model, example_inputs, expected, streaming=build.streaming)
    networks, stages = Networks(model, inputs, build, engine), Stages(build.precision)
    course = Course(model, networks, stages, inputs and [x[0, ...] for x in inputs])
    load = partial(source_runner, source, example_tuple(example_inputs), facts)
    if outputs is None:
        course.use_source(load)
    course.run(None if shapes_only else inputs, outputs)
    if outputs is not None and check and is_program(source) and all(each.ok for each in stages.comparisons):
        course.also_compare_source(load)
    if not stages.comparisons:
        raise Error(f"there is nothing to compare the reference with; give expected outputs. Also, {networks.why_none}")
    stages.judge_precision()

    first, *others = dict.fromkeys(course.tried)
    findings = Findings(
        model=model.source or "A model",
        precision=build.precision,
        inputs=f"{'random' if shapes_only or inputs is None else 'the given'} inputs: {first}",
        runs=(course.source_run, Run("reference", True, "float64 NumPy"), *course.network_runs),
        comparisons=tuple(stages.comparisons),
        causes=tuple(stages.causes),
        notes=(
            *([f"Random inputs were also tried at: {'; '.join(others)}."] if others else []),
            *stages.notes,
            *(f"Assumed: {note.text}" for note in model.notes if note.kind == "assumed"),
        ),
        unverified=_why_unverified(course, stages, engine),
    )
    return Report(findings, (*model.source_files, *files))


def _why_unverified(course: Course, stages: Stages, engine: Engine | None) -> str:
    if course.source_failed:
        return "the source failed on these inputs"
    if engine is not None and not any(run.runner == "gpu" and run.ran for run in course.network_runs):
        return "the given engine could not run here; leave it out to verify by simulation alone"
    return "rounding alone changes the outputs beyond recognition; give shorter inputs" if stages.is_undecided else ""
