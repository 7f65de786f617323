"""`build_engine`, from any source."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from typing_extensions import Unpack

from .._errors import Error
from ..build.options import Strategy, split_options
from ..build.plans import build_plans
from ..build.spec import BuildSpec
from ..readers import flat_examples
from ..readers.longer import read_for_streaming
from ..runtime.compatibility import gpu_refusal, is_tested
from ..runtime.engine import Engine
from ..system import cuda
from ..system.backend import BackendName, Precision, load_backend
from .arguments import Facts, Gpus, Names, Shapes, StateNames, keywords
from .reading import read
from .sequence_length import refuse_use_of_length
from .verification import verify


def build_engine(
    source: Any,
    example_inputs: Any = None,
    shapes: Shapes | None = None,
    precision: Precision = "fp32",
    strategy: Strategy = "auto",
    *,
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
) -> Engine:
    """Build a TensorRT engine from a live model, a saved model or a `Model`. TensorRT-RTX builds without a GPU.

    Args:
        source: A `Model`, or anything that `read` takes.
        example_inputs: One array or tensor, or a tuple of them. The engine takes exactly their shapes, except on the
            axes that `shapes` names.
        shapes: A size or (min, opt, max) for "batch", "time" or another dynamic axis. Under an input's name, give one
            shape or three. An axis with neither an entry nor an example gets a batch of 1 to 64 or a time of 1 to 512.
        precision: The precision of the GEMMs: "fp32", "tf32" or "fp16". Inputs and outputs are float32 in each.
        strategy: What runs the recurrent layers. "auto" uses persistent CUDA kernels wherever they are expected to be
            faster, and TensorRT loops elsewhere. "persistent" uses the kernels wherever they can run. "loop" uses
            TensorRT alone. "rnn_v2" uses the RNNv2 layer of TensorRT 8.
        streaming: Carry the recurrent state between calls, so that a sequence can be fed in chunks.
        state: The model's own state arguments, which the engine then carries too. Give `["h", "c"]` if the last
            outputs follow them in that order, or else pairs such as `{"h": "h_out"}`, by name or by position.
        time_axis: The axis along which a stream is split into chunks, if recurrent layers run along several.
        buckets: Whether to build further plans of fixed lengths, or those lengths. They let a TensorRT loop over a
            dynamic length run in a CUDA graph. By default they are built if `shapes` gives time a range and the engine
            has such a loop.
        early_exit: Stop a decoder once every row has ended. The engine then runs without a CUDA graph.
        backend: "tensorrt" or "tensorrt_rtx". By default it is TensorRT if that is installed and there is a GPU.
        any_gpu: With TensorRT-RTX, build for Ampere and later GPUs, even if there is a GPU to tune for.
        gpus: With TensorRT-RTX, build for these GPUs, by name or by compute capability: "T4", `["7.5", "ada"]`.
        inputs: As in `read`.
        outputs: As in `read`.
        check: Whether to compare a live source with its translation and, on a TensorRT release or a GPU generation
            that this package was not tested on, the new engine with the reference.
        **facts: The facts of `read`, such as `forget_bias`. `Facts` gives their types.

    Returns:
        The engine. It can be saved anywhere, and called where there is a GPU.

    Raises:
        Unsupported: Something in the model has no translation.
        Error: TensorRT is missing or fails, an argument does not fit the model, or a check finds a difference.

    Examples:
        >>> engine = lt.build_engine("weights/sensor_bilstm.h5", shapes={"batch": (1, 8, 64)}, precision="fp16")
        >>> engine.save("sensor.plan")
    """
    spec = prepare_build(source, example_inputs, keywords(locals()))
    engine = build_plans(spec)
    if check:
        check_if_untested(spec, engine)
    return engine


def prepare_build(source: Any, example_inputs: Any, arguments: Mapping[str, Any]) -> BuildSpec:
    """`arguments` are those of `read` and of `build_engine`, mixed."""
    options, for_reader = split_options(arguments)
    load_backend(options.backend)  # a missing TensorRT is reported before a long read
    reading = partial(read_for_streaming, read) if options.streaming else read
    model = reading(source, example_inputs, **for_reader)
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
