"""A model's JSON -> a tree of Layers, in which those that have no translation say why."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from ..._errors import Error, Unsupported
from ..._limits import MAX_NESTING, MAX_NODES, check_limit
from . import layers
from .config import is_keras_own
from .custom import CustomLayer
from .cutting import TEXT_LAYERS
from .layer import Layer, Saved
from .layers.preprocessing import AUGMENTATIONS
from .registry import Registry
from .table import LAYERS
from .version import Version

_NOISE = ("rate", "stddev", "dropout", "recurrent_dropout", "momentum")
# Settings that cannot change what a layer infers, and those that `Saved` takes.
_PASSED_OVER = re.compile(
    rf".*_(initializer|regularizer|constraint)|{'|'.join(_NOISE)}|noise_shape|seed|rng_type|force_generator"
    "|name|trainable|dtype|autocast|dynamic|batch_input_shape|batch_shape|build_input_shape"
)
GIVE_THE_CODE = "give the live model, or a function that returns it as file.py:function"
_REMEDIES = (
    f"To have a layer's own code traced, {GIVE_THE_CODE}. To leave layers out, cut the model with inputs=[...] or "
    "outputs=[...]. For layers= and register_keras_layer, see docs/keras.md"
)


def parse_model(entry: Any, version: Version, registry: Registry) -> layers.Network:
    """Some of its layers may be `Refused`; see `refuse_untranslated`."""
    if not (isinstance(entry, dict) and isinstance(entry.get("class_name"), str)):
        raise Error("the architecture has no class_name, so it is not what model.to_json() writes")
    parser = Parser(version, registry)
    if isinstance(entry.get("config"), dict) and {"layers", "input_layers", "output_layers"} <= set(entry["config"]):
        if parser.translation(entry["class_name"], entry) is None:
            raise Unsupported(
                f"{entry['class_name']!r} is a subclassed model, and a file does not tell whether it overrides call; "
                f"{GIVE_THE_CODE}"
            )
    elif parser.translation(entry["class_name"], entry) not in (layers.Sequential, layers.Functional):
        raise Unsupported(
            f"{entry['class_name']!r} is not a Sequential or functional model. A subclassed model is Python code, "
            f"which this file does not hold; {GIVE_THE_CODE}"
        )
    model = parser.layer(entry)
    if not isinstance(model, layers.Network):
        refuse_untranslated([model])
        raise Error(f"the architecture is that of a {model.saved.kind} layer, not of a model")
    return model


def refuse_untranslated(needed: Iterable[Layer]) -> None:
    """One error for all that has no translation in these layers."""
    refused = (each for layer in needed for each in layer.walk() if isinstance(each, layers.Refused))
    if problems := dict.fromkeys(problem for each in refused for problem in each.problems):
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise Unsupported(f"these layers cannot be translated:{listed}\n{_REMEDIES}")


class Parser:
    def __init__(self, version: Version, registry: Registry) -> None:
        self.version, self.registry = version, registry
        self.problems: list[str] = []
        self._path: list[str] = []
        self._count = 0

    def layer(self, entry: Any) -> Layer:
        """The layer, or a stand-in if it has a problem, so that the others are still looked at."""
        match entry:
            case {"class_name": str(kind), "config": dict() | list() as config}:
                settings = config if isinstance(config, dict) else {"layers": config}  # a Sequential of Keras 2.0
            case _:
                raise Error(f"a layer of {'/'.join(self._path) or 'the model'} has no class_name and config")
        name = str(entry.get("name") or settings.get("name") or kind.lower())
        self._count += 1
        check_limit("the number of layers", self._count, MAX_NODES)
        check_limit("the nesting of layers", len(self._path), MAX_NESTING)
        self._path.append(name)
        earlier = len(self.problems)
        try:
            return self._validated(_saved(kind, name, settings, entry), settings)
        except ValidationError as error:
            self._report(kind, "; ".join(dict.fromkeys(map(_explained, error.errors()))))
        except Unsupported as error:
            self._report(kind, str(error))
        finally:
            self._path.pop()
        saved = Saved(kind=kind, name=name, entry={**entry, "config": settings})
        return layers.Refused(saved=saved, problems=self.problems[earlier:])

    def translation(self, kind: str, entry: dict[str, Any]) -> type[Layer] | None:
        """Files that name no modules cannot tell a layer of Keras from the user's layer of the same name."""
        module = entry.get("module", "keras")
        if not is_keras_own(module):
            return None
        if ".ops." in module or (self.version.major == 3 and "module" not in entry and _is_operation(kind, entry)):
            return layers.KerasOperation
        return LAYERS.get(kind)

    def _validated(self, saved: Saved, settings: dict[str, Any]) -> Layer:
        key = saved.name if saved.kind == "Lambda" else saved.kind.rpartition(">")[2]
        translation = self.translation(saved.kind, saved.entry)
        if key in self.registry and not (translation and is_keras_own(saved.entry.get("module"))):
            if saved.kind == "Lambda":
                self.registry[key].meet(key, settings.get("function"))
            return CustomLayer(saved=saved, registration=self.registry[key], config=settings)
        if saved.kind in TEXT_LAYERS:
            raise Unsupported("an engine holds no strings; cut the model so that this layer is left out")
        if translation is None:
            what = "a Lambda holds code, which is never run" if saved.kind == "Lambda" else "there is no translation"
            raise Unsupported(f"{what}; describe it in NumPy with read(..., layers={{{key!r}: translate}})")
        if translation is layers.KerasOperation:
            settings = {"settings": {key: value for key, value in settings.items() if key != "name"}}
        elif saved.dtype in ("string", "object") and translation is not layers.InputLayer:
            raise Unsupported("it works on strings, which an engine cannot hold")
        elif not re.fullmatch(r"(mixed_)?b?float\d+|u?int\d+|bool|_infer|string", saved.dtype):
            raise Unsupported(f"its dtype is {saved.dtype!r}; use a model of floats that is not quantised")
        kept = {key: value for key, value in settings.items() if not _PASSED_OVER.fullmatch(key)}
        return translation.model_validate({**kept, "saved": saved}, context=self)

    def _report(self, kind: str, problem: str) -> None:
        self.problems.append(f"{'/'.join(self._path[1:] or self._path)} ({kind}): {problem}")


def _saved(kind: str, name: str, settings: dict[str, Any], entry: dict[str, Any]) -> Saved:
    return Saved(
        kind=kind,
        name=name,
        trainable=settings.get("trainable", True),
        input_shape=_input_shape(settings, entry),
        dtype=_dtype(settings.get("dtype")),
        differs_in_training=kind in AUGMENTATIONS or any(settings.get(key) for key in _NOISE),
        entry=entry,
    )


def _dtype(policy: Any) -> str:
    match policy:
        case {"config": {"mode": mode}}:
            return f"quantised to {mode}"
        case {"config": {"name": name}}:
            return str(name)
    return str(policy or "float32")


def _input_shape(settings: dict[str, Any], entry: dict[str, Any]) -> Any:
    shape = settings.get("batch_input_shape") or settings.get("batch_shape") or settings.get("build_input_shape")
    match entry:
        case {"class_name": "Sequential", "build_config": {"input_shape": built}}:
            shape = shape or built
    several = isinstance(shape, dict) or (isinstance(shape, list) and any(isinstance(size, list) for size in shape))
    return None if several else shape


def _is_operation(kind: str, entry: dict[str, Any]) -> bool:
    """An operation of Keras 3, such as Add, differs from the layer of that name in having nothing to train."""
    return layers.KerasOperation.knows(kind) and "trainable" not in entry["config"]


def _explained(problem: Any) -> str:
    setting = next((part for part in problem["loc"] if isinstance(part, str)), "its config")
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return f"the setting {setting} is missing"
    if problem["type"] == "extra_forbidden":
        return f"the setting {setting} is unknown"
    return f"{setting} is {repr(problem['input'])[:60]} ({problem['msg'].removeprefix('Value error, ')})"
