"""`read`, from any source."""

from collections.abc import Sequence
from typing import Any

from .. import readers
from ..schema import Model


def read(
    source: Any,
    example_inputs: Any = None,
    inputs: Sequence[str] | str | None = None,
    outputs: Sequence[str] | str | None = None,
    **facts: Any,
) -> Model:
    """Translate a live Keras or PyTorch model, or a saved model of any supported framework.

    `example_inputs` is a tuple of arrays or tensors, of which only the shapes and types are used. `inputs` and
    `outputs` name the tensors at which to cut a TensorFlow graph. `facts` state what a file does not record.
    """
    return readers.read(source, example_inputs, inputs, outputs, **facts)
