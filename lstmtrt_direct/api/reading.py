"""`read`, from any source."""

import logging
from collections.abc import Sequence
from typing import Any

from .. import readers
from .._errors import located
from ..check.frameworks import instantiated, is_program
from ..check.live import checked
from ..schema import Model

_log = logging.getLogger(__name__)


def read(
    source: Any,
    example_inputs: Any = None,
    inputs: Sequence[str] | str | None = None,
    outputs: Sequence[str] | str | None = None,
    *,
    check: bool = True,
    **facts: Any,
) -> Model:
    """Translate a live Keras or PyTorch model, or a saved model of any supported framework.

    Args:
        source: A Keras model, a PyTorch module or state_dict, the path of a saved model, or "file.py:function".
        example_inputs: A tuple of arrays or tensors. Only their shapes and types reach the result.
        inputs: The tensors of a TensorFlow graph, or the layers of a Keras model, at which to start.
        outputs: Those at which to end.
        check: Whether to compare the translation with the source, where that is a live model or a program.
            It is run on small drawn inputs, or on the examples if it rejects those, and is left as it was.
        **facts: What a file does not record, such as `forget_bias`.

    Returns:
        A model that needs no framework.

    Raises:
        Error: The source cannot be read, the arguments do not fit it, something in it has no translation, or the
            translation gives other outputs.

    Example:
        >>> model = lt.read(torch.nn.GRU(8, 16), torch.zeros(20, 2, 8))
        >>> model.open_axes
        ('time', 'batch')
    """
    live, scripts = instantiated(source, facts)
    with located(str(source) if scripts else ""):
        model = readers.read(live, example_inputs, inputs, outputs, **facts)
        _log.info("read %d nodes from %s", len(model.graph.nodes), model.source)
        for axis in model.fixed_axes:
            _log.info("axis %d of %r is fixed: %s", axis.axis, axis.input, axis.reason)
        if check and is_program(live):
            model = checked(model, live, example_inputs, {"inputs": inputs, "outputs": outputs, **facts})
    return model.model_copy(update={"source_files": (*model.source_files, *scripts)}) if scripts else model
