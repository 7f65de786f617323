"""A model in memory. The table translates the layers that it has, and the code of the others is traced."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

from ...._errors import AssumptionWarning, Error, Unsupported
from ....schema import Model
from ....schema.model import Note
from ...formats import split_factory
from ...request import Request
from ..parsing import parse_model
from ..reading import KerasFacts, model_of, wanted_part
from ..registry import registry_with
from .calling import call_of, is_cut_inside
from .describing import Describer
from .framework import Keras, own_base
from .traced import TracedModel


class LiveFacts(KerasFacts):
    architecture: Any = None  # the file.py:function that has built it, if it was given as a file of weights
    constants: dict[str, Any] | None = None  # keyword arguments of a subclassed model's call


def read_live(source: Any, request: Request) -> Model:
    model, base = _read(source, request), own_base(source, "Model")
    if base is None or type(source).predict_step is getattr(base, "predict_step", None):
        return model
    text = f"{type(source).__name__} overrides predict_step, which is left out: the outputs are those of model(x)"
    warnings.warn(f"{text}, not of model.predict(x)", AssumptionWarning, stacklevel=2)
    return model.model_copy(update={"notes": (*model.notes, Note(kind="changed", text=text))})


def _read(source: Any, request: Request) -> Model:
    facts, keras = request.facts(LiveFacts, "a live Keras model"), Keras.of(source)
    if facts.architecture is not None and not split_factory(str(facts.architecture)):
        raise Error("the fact architecture is for a file of weights alone, and this is a live model; leave it out")
    _check_can_be_called(source)
    describer, network = Describer(keras, registry_with(facts.layers)), None
    needs_trace = facts.constants or is_cut_inside(source, [*(request.inputs or ()), *(request.outputs or ())])
    if not needs_trace and (entry := describer.architecture(source)):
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


def _check_can_be_called(source: Any) -> None:
    base = own_base(source, "Model")
    if base is not None and type(source).call is getattr(base, "call", None) and "call" not in vars(source):
        parts = [name for name, part in vars(source).items() if own_base(part, "Model")]
        hint = f"give one of its parts: {', '.join(parts)}" if parts else "give it one"
        raise Error(f"{type(source).__name__} has no call method, so it does not say what it computes; {hint}")
    if not source.built:
        raise Error("the model has no weights yet; give it a keras.Input, or call it once")


def _traced(source: Any, describer: Describer, request: Request, facts: LiveFacts) -> Model:
    call = call_of(source, request.given_examples, request.inputs, request.outputs, facts.constants)
    traced = TracedModel.of(source, call, describer)
    return model_of(traced, describer.keras.version, request, facts, f"model {type(source).__name__}, traced")
