"""The source, inputs and expected outputs, in the forms in which users give them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._errors import Error
from ...readers import example_tuple, flat_examples, read
from ...schema import Model, Port
from ...schema.base import NDArray


def read_for_chunks(source: Any, example_inputs: Any, facts: Mapping[str, Any], *, streaming: bool) -> Model:
    """Read the source. Only then is it known whether it has a state, and so whether inputs may come in chunks."""
    try:
        return read(source, example_inputs, **facts)
    except Error as error:
        arrays = flat_examples(example_inputs)
        if not arrays or not all(x.ndim > 1 and len(x) for x in arrays):
            raise
        try:
            model = read(source, tuple(x[0] for x in arrays), **facts)
        except Error:
            raise error from error.__cause__
        if not (model.state_count or streaming):
            raise
        return model


def input_arrays(example_inputs: Any, ports: Sequence[Port]) -> Sequence[NDArray] | None:
    return flat_examples(_in_order(example_inputs, [port.name for port in ports]))


def expected_arrays(expected: Any, names: Sequence[str]) -> Sequence[NDArray]:
    """Outputs are nested as inputs are."""
    try:
        return flat_examples(_in_order(expected, names)) or ()
    except Error as error:
        raise Error(str(error).replace("example input", "expected output")) from error


def _in_order(given: Any, names: Sequence[str]) -> Any:
    """A dict that is keyed by the model's own names may be in any order."""
    match example_tuple(given):
        case (dict(by_name),) if set(by_name) == set(names):
            return tuple(by_name[name] for name in names)
    return given
