"""`read`, from any source."""

import logging
from collections.abc import Mapping
from typing import Any, Literal, NoReturn

from .. import readers
from .._errors import located
from .._files import PathLike
from ..check.frameworks import instantiated, is_program
from ..check.live import checked
from ..schema import Model
from .arguments import UNSTATED, Names, Nonlinearity, stated_facts

_log = logging.getLogger(__name__)


def read(
    source: Any,
    example_inputs: Any = None,
    inputs: Names | None = None,
    outputs: Names | None = None,
    *,
    check: bool = True,
    architecture: PathLike | Mapping[str, Any] | None = None,
    keras_version: str | None = None,
    layers: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    submodule: str | None = None,
    batch_first: bool | None = None,
    nonlinearity: Nonlinearity | None = None,
    signature: str | None = None,
    feeds: Mapping[str, Any] | None = None,
    dropout: bool | None = None,
    moving_averages: bool | None = None,
    stateful: bool | None = None,
    zero_state: bool | None = None,
    forget_bias: float | None = None,
    cell_clip: float | None = UNSTATED,
    proj_clip: float | None = UNSTATED,
    time_major: bool | None = None,
    scope: str | None = None,
    cell: Literal["lstm", "gru", "rnn"] | None = None,
    start_token: int | None = None,
    end_token: int | None = None,
    max_length: int | None = None,
    beam_width: int | None = None,
    length_penalty: float | None = None,
    bucket: int | None = None,
    **unknown: NoReturn,
) -> Model:
    """Translate a live Keras or PyTorch model, or a saved model of any supported framework.

    The keywords from `architecture` on are *facts*: they state what a source does not record. Most models need none,
    and an error or an `AssumptionWarning` names those that yours needs.

    Args:
        source: A Keras model, a PyTorch module or state_dict, the path of a saved model, or "file.py:function".
        example_inputs: One array or tensor, or a tuple of them. Only their shapes and types reach the result.
        inputs: The tensors of a TensorFlow graph, or the layers of a Keras model, at which to start.
        outputs: The tensors or layers at which to end.
        check: Whether to compare the translation with the source, if that is a live model or a program. The source is
            run on small random inputs, or on the examples if it rejects those, and is left as it was.
        architecture: Keras weights: the JSON of `model.to_json()`, its path, or a "file.py:function" that builds
            the model.
        keras_version: Keras files: the release whose behaviour to follow, such as "2.2.4-tf".
        layers: Keras: translations of custom layers by name, as in `register_keras_layer`, for this call alone.
        constants: Live models: keyword arguments of `forward` or `call` that are Python values rather than inputs.
        submodule: PyTorch: the path of the part to read, such as "encoder.rnn".
        batch_first: PyTorch weights without code: the layer's `batch_first`.
        nonlinearity: Weights without code or a graph: the activation of a plain RNN.
        signature: TensorFlow: the signature to read, if a SavedModel has several.
        feeds: TensorFlow graphs: constant values for tensors, such as `{"keep_prob:0": 1.0}`.
        dropout: TensorFlow graphs: False turns off every dropout, and True leaves it to be refused. By default
            dropout that is only for training is turned off, with a warning.
        moving_averages: TensorFlow graphs: whether batch normalisation that was saved in training mode uses its moving
            averages, rather than each batch's statistics.
        stateful: TensorFlow graphs: whether each call also runs the assignments to state that no output depends on.
        zero_state: TensorFlow graphs: start state that is kept in variables from zero, not from its saved value.
        forget_bias: TensorFlow checkpoints without a graph: the bias that an LSTM adds to its forget gate.
        cell_clip: TensorFlow checkpoints without a graph: an LSTM's `cell_clip`, or None if it has none.
        proj_clip: TensorFlow checkpoints without a graph: an LSTM's `proj_clip`, or None if it has none.
        time_major: TensorFlow checkpoints without a graph: whether time is the input's first axis.
        scope: TensorFlow checkpoints without a graph: the variable scope to read, if there are several stacks.
        cell: TensorFlow checkpoints without a graph: the kind of a cell that has a name of your own.
        start_token: Sequence-to-sequence training models: the decoder's first token.
        end_token: Sequence-to-sequence training models: the token that ends a row.
        max_length: The most steps that a decoder, or a loop that stops on its data, may take.
        beam_width: Sequence-to-sequence training models: the width of a beam search. By default it is greedy.
        length_penalty: Sequence-to-sequence training models: the exponent of the beam search's length penalty.
        bucket: TensorFlow's `legacy_seq2seq`: the index of the bucket to read.
        **unknown: Any other keyword raises an `Error` that lists the facts which this source takes.

    Returns:
        A model that needs no framework.

    Raises:
        Unsupported: Something in the model has no translation, or the translation gives other outputs.
        Error: The source cannot be read, or the arguments do not fit it.

    Examples:
        >>> lt.read("weights/sensor_bilstm.h5")
        <Model (sensors: float32[batch, 50, 3]) -> (state: float32[batch, 4])>
        >>> lt.read(torch.nn.GRU(8, 16), torch.zeros(20, 2, 8)).open_axes
        ('time', 'batch')
    """
    facts = {**stated_facts(locals()), **unknown}
    live, scripts = instantiated(source, facts)
    with located(str(source) if scripts else ""):
        model = readers.read(live, example_inputs, inputs, outputs, **facts)
        _log.info("read %d nodes from %s", len(model.graph.nodes), model.source)
        for axis in model.fixed_axes:
            _log.info("axis %d of %r is fixed: %s", axis.axis, axis.input, axis.reason)
        if check and is_program(live):
            model = checked(model, live, example_inputs, {"inputs": inputs, "outputs": outputs, **facts})
    return model.model_copy(update={"source_files": (*model.source_files, *scripts)}) if scripts else model
