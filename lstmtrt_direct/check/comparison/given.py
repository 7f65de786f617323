"""The source, inputs and expected outputs, in the forms in which users give them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._errors import Error
from ..._files import PathLike
from ...readers import example_tuple, flat_examples, read
from ...readers.longer import read_for_streaming
from ...runtime.signature import Signature
from ...schema import Model, Port
from ...schema.base import NDArray
from ..frameworks.parameters import parameters_of
from ..io_file import load_io
from ..io_names import sides_for
from .trial import Stacked


def refuse_mixed(example_inputs: Any, expected: Any, io: PathLike | None) -> None:
    if io is not None and (example_inputs is not None or expected is not None):
        raise Error("io holds the inputs and the expected outputs; leave out either it, or both of them")
    if expected is not None and example_inputs is None:
        raise Error("expected outputs mean nothing without their inputs; give example_inputs too")


def load_io_for(
    path: PathLike, source: Any, facts: Mapping[str, Any], *, streaming: bool
) -> tuple[tuple[NDArray, ...], tuple[NDArray, ...]]:
    """The inputs and outputs in a file that may name them as the model does, or not at all."""

    def signature_for(examples: Any) -> Signature:
        return Signature.of(read_for_chunks(source, examples, facts, streaming=streaming))

    return load_io(path, lambda arrays: sides_for(signature_for, parameters_of(source, facts), arrays))


def read_for_chunks(source: Any, example_inputs: Any, facts: Mapping[str, Any], *, streaming: bool) -> Model:
    """Read the source, unchecked. Only then is it known whether it has a state, so that inputs may come in chunks."""
    reading = partial(read_for_streaming, read) if streaming else read
    try:
        return reading(source, example_inputs, **facts)
    except Error as error:
        arrays = flat_examples(example_inputs)
        if not arrays or not all(x.ndim > 1 and len(x) for x in arrays):
            raise
        try:
            model = reading(source, tuple(x[0] for x in arrays), **facts)
        except Error:
            raise error from error.__cause__
        if not (model.state_count or streaming):
            raise
        return model


def in_calls(
    model: Model, example_inputs: Any, expected: Any, *, streaming: bool
) -> tuple[Stacked | None, Stacked | None]:
    """The inputs and the expected outputs, flat, and with a leading axis of calls."""
    signature = Signature.of(model)
    inputs = flat_examples(_in_order(example_inputs, signature.user_inputs))
    if inputs is None:
        return None, None
    signature.check_count(inputs)
    try:
        outputs = flat_examples(_in_order(expected, signature.user_outputs))
    except Error as error:
        raise Error(str(error).replace("example input", "expected output")) from error
    has_state = model.state_count > 0 or streaming
    if has_state and signature.in_chunks(inputs):
        return inputs, outputs
    if outputs is None:  # a second call shows whether a state is carried
        return [np.stack([x] * (2 if has_state else 1)) for x in inputs], None
    return [x[None] for x in inputs], [y[None] for y in outputs]


def _in_order(given: Any, ports: Sequence[Port]) -> Any:
    """A dict that is keyed by the model's own names may be in any order."""
    names = [port.name for port in ports]
    match example_tuple(given):
        case (dict(by_name),) if set(by_name) == set(names):
            return tuple(by_name[name] for name in names)
    return given
