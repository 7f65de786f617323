"""A model in memory. The table translates the layers that it has, and the code of the others is traced."""

from contextlib import suppress
from functools import partial
from typing import Any

from ...._errors import Error, Unsupported
from ....passes.pipeline import after_reading
from ....schema import Model
from ...formats import split_factory
from ...request import Request
from ..parsing import parse_model
from ..reading import KerasFacts, model_of, wanted_part
from ..registry import registry_with
from .calling import call_of
from .describing import Describer
from .framework import Keras
from .traced import TracedModel


class LiveFacts(KerasFacts):
    architecture: Any = None  # the file.py:function that has built it, if it was given as a file of weights
    constants: dict[str, Any] | None = None  # keyword arguments of a subclassed model's call


def read_live(source: Any, request: Request) -> Model:
    facts, keras = request.facts(LiveFacts, "a live Keras model"), Keras.of(source)
    if facts.architecture is not None and not split_factory(str(facts.architecture)):
        raise Error("the fact architecture is for a file of weights alone, and this is a live model; leave it out")
    if not source.built:
        raise Error("the model has no weights yet; give it a keras.Input, or call it once")
    describer, network = Describer(keras, registry_with(facts.layers)), None
    if not facts.constants and (entry := describer.architecture(source)):
        with suppress(Unsupported):  # it is traced instead
            whole = parse_model(entry, keras.version, describer.registry)
            network = wanted_part(whole, keras.version, request, partial(describer.load_weights, whole, source))
    if network is None:
        return _traced(source, describer, request, facts)
    try:
        return model_of(network, keras.version, request, facts, "model")
    except Unsupported:  # a layer that the table has may be called in a way that it lacks
        with suppress(Error):
            return _traced(source, describer, request, facts)
        raise


def _traced(source: Any, describer: Describer, request: Request, facts: LiveFacts) -> Model:
    call = call_of(source, request.given_examples, request.inputs, request.outputs, facts.constants)
    traced = TracedModel.of(source, call, describer)
    return after_reading(
        model_of(traced, describer.keras.version, request, facts, f"model {type(source).__name__}, traced")
    )
