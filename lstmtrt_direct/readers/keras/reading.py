"""What every Keras source goes through once it is parsed: the cut, its weights, the translation and decoding."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import FiniteFloat, NonNegativeInt, PositiveInt

from ..._errors import Error, Unsupported
from ...passes.decoding.teacher import decoded, target_input
from ...passes.pipeline import after_reading
from ...schema import Model
from ..request import Facts, Request
from .cutting import Cut, LayerGraph, is_text_front
from .layers import Network
from .parsing import refuse_untranslated
from .translation import translate
from .version import Version

DECODING_FACTS = ("start_token", "end_token", "max_length", "beam_width", "length_penalty")


class KerasFacts(Facts):
    layers: dict[str, Any] | None = None
    # These make a teacher-forced encoder-decoder decode.
    start_token: NonNegativeInt | None = None
    end_token: NonNegativeInt | None = None
    max_length: PositiveInt | None = None
    beam_width: PositiveInt | None = None
    length_penalty: FiniteFloat | None = None


def wanted_part(network: Network, version: Version, request: Request, load_weights: Callable[[], None]) -> Network:
    """The model with its weights, without the layers that are cut off, which need no translation."""
    if not (request.inputs or request.outputs or any(map(is_text_front, network.walk()))):
        refuse_untranslated([network])
        load_weights()
        return network
    graph = LayerGraph.of(network, version)
    nodes, entering = graph.needed(request.inputs or (), request.outputs)
    declaring = [layer for _, ref, layer in graph.inputs if ref in entering and layer]
    refuse_untranslated([*declaring, *(node.layer for node in nodes.values())])
    load_weights()
    return Cut.of(network, version, request.inputs or (), request.outputs)


def model_of(network: Network, version: Version, request: Request, facts: KerasFacts, source: str) -> Model:
    search = facts.model_dump(include=set(DECODING_FACTS), exclude_none=True)
    if not search:
        return after_reading(translate(network, version, request, source))
    if missing := [name for name in DECODING_FACTS[:3] if name not in search]:
        raise Error(f"to decode, state {' and '.join(missing)} as well as {' and '.join(search)}")
    # The examples may be those of the decoding model, which lacks the input of the targets.
    is_short = request.examples is not None and len(request.examples) == len(network.inputs()) - 1
    taught = Request(inputs=request.inputs, outputs=request.outputs) if is_short else request
    forced = translate(network, version, taught, source)
    target = target_input(forced)

    def decoding(repeats: int | None) -> Model:
        stepwise = translate(network, version, request, source, targets=target, repeats=repeats)
        return after_reading(decoded(stepwise, target, **search))

    try:
        return decoding(None)
    except Unsupported:  # the encoding may be repeated for each of the targets that training had
        if isinstance(length := forced.inputs[target].shape[1], int):
            with suppress(Error):
                return decoding(length)
        raise
