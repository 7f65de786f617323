"""`build_engine`, from any source."""

from collections.abc import Mapping
from typing import Any

from .._errors import Error
from ..build.options import Strategy, split_options
from ..build.plans import build_plans
from ..build.spec import BuildSpec
from ..readers import flat_examples
from ..runtime.compatibility import gpu_refusal, is_tested
from ..runtime.engine import Engine
from ..system import cuda
from ..system.backend import Precision, load_backend
from .reading import read
from .sequence_length import refuse_use_of_length
from .verification import verify


def build_engine(
    source: Any,
    example_inputs: Any = None,
    shapes: Mapping[str, Any] | None = None,
    precision: Precision = "fp32",
    strategy: Strategy = "auto",
    **options: Any,
) -> Engine:
    """Build a TensorRT engine from a live model, a path or a Model. With TensorRT-RTX that needs no GPU.

    example_inputs: a tuple of arrays or tensors, whose shapes the engine takes unless `shapes` says otherwise.
    shapes: a size or (min, opt, max) for "batch", "time" or another open axis; or for an input's name, one shape or
        three. Axes that nothing settles get a batch of 1 to 64 and a time of 1 to 512.
    precision: "fp32" (true fp32), "tf32" or "fp16". Inputs and outputs are float32 in each.
    strategy: "auto", "loop" or "rnn_v2".

    Further keywords are those of `read`, and:

    streaming: make the recurrent state inputs and outputs, carried between calls.
    state: the model's own state arguments, which the engine then carries too: ["h", "c"], if the last outputs
        follow them in that order, or {"h": "h_out"}. Inputs and outputs are given by name or by position.
    time_axis: the axis of the sequence that a stream is cut along, where recurrent layers run along several.
    buckets: also build plans of fixed lengths, which run a variable length several times faster. True, False or the
        lengths; by default, when `shapes` gives time a range.
    early_exit: stop a decoder when every row has ended, in place of a counted loop in a CUDA graph.
    backend: "tensorrt" or "tensorrt_rtx".
    any_gpu: with TensorRT-RTX, build for Ampere and later GPUs, even when one is present to tune for.
    gpus: with TensorRT-RTX, build for these GPUs, by name or compute capability: "T4", ["7.5", "ada"].

    On a TensorRT release or a GPU generation that this package was not tested on, the new engine is run once and
    compared with the reference. A difference is an Error. `check=False` skips that.
    """
    arguments = {"shapes": shapes, "precision": precision, "strategy": strategy, **options}
    spec = prepare_build(source, example_inputs, arguments)
    engine = build_plans(spec)
    if arguments.get("check", True):
        check_if_untested(spec, engine)
    return engine


def prepare_build(source: Any, example_inputs: Any, arguments: Mapping[str, Any]) -> BuildSpec:
    """`arguments` are those of `read` and of `build_engine`, mixed."""
    options, for_reader = split_options(arguments)
    load_backend(options.backend)  # a missing TensorRT is reported before a long read
    model = read(source, example_inputs, **for_reader)
    if options.streaming:
        refuse_use_of_length(source, example_inputs, for_reader, model, options.time_axis)
    return BuildSpec.of(model, flat_examples(example_inputs), options)


def check_if_untested(spec: BuildSpec, engine: Engine) -> None:
    """Compare a new engine with the reference, if it can run here and this TensorRT or GPU is new to us."""
    if cuda.why_no_gpu():
        return
    backend, gpu = spec.backend, cuda.current_gpu()
    if is_tested(backend, gpu) or gpu_refusal(backend, gpu) or not spec.targets.include(gpu):
        return
    # The spec's model has its state already, and its ranges stand for the examples.
    options = spec.options.model_dump(exclude_defaults=True, exclude={"streaming", "state", "time_axis", "shapes"})
    situation = f"{backend} on a {gpu} is untested, so the new engine was compared with the reference"
    try:
        report = verify(spec.model, engine=engine, shapes=spec.ranges, **options)
    except Error as error:
        raise Error(f"{situation}, which failed: {error}. check=False builds without comparing") from error
    if not report.ok:
        raise Error(
            f"{situation}, and they differ.\n{report}\n`lstmtrt doctor --self-test` shows what works on this machine. "
            "check=False builds without comparing"
        )
