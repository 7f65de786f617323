"""`build_engine`, from any source."""

from collections.abc import Mapping
from typing import Any

from ..build.options import Strategy, split_options
from ..build.plans import build_plans
from ..build.spec import BuildSpec
from ..readers import flat_examples
from ..runtime.engine import Engine
from ..system.backend import Precision, load_backend
from .reading import read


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
    buckets: also build plans of fixed lengths, which run a variable length several times faster. True, False or the
        lengths; by default, when `shapes` gives time a range.
    early_exit: stop a decoder when every row has ended, in place of a counted loop in a CUDA graph.
    backend: "tensorrt" or "tensorrt_rtx".
    any_gpu: with TensorRT-RTX, build for every GPU that it supports, even when one is present to tune for.
    """
    arguments = {"shapes": shapes, "precision": precision, "strategy": strategy, **options}
    return build_plans(prepare_build(source, example_inputs, arguments))


def prepare_build(source: Any, example_inputs: Any, arguments: Mapping[str, Any]) -> BuildSpec:
    """`arguments` are those of `read` and of `build_engine`, mixed."""
    options, for_reader = split_options(arguments)
    load_backend(options.backend)  # a missing TensorRT is reported before a long read
    return BuildSpec.of(read(source, example_inputs, **for_reader), flat_examples(example_inputs), options)
