"""The Keras that a live model belongs to, behind the few things in which Keras 3 and tf.keras differ."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, TypeAlias

from ...._errors import Error
from ..config import is_keras_own
from ..version import Version

# (layer, args, kwargs, the call as Keras would make it) -> outputs
Handler: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any], Callable[[], Any]], Any]
_INTERCEPTING = threading.RLock()


@dataclass(frozen=True)
class Keras:
    version: Version
    backend: str
    layer_class: type

    @classmethod
    def of(cls, model: Any) -> "Keras":
        if own_base(model, "Layer") is None:
            raise Error(
                f"a {type(model).__name__} is not a Keras model or layer; for a tf.Module or a tf.function, give the "
                "folder that tf.saved_model.save writes"
            )
        layer_class = [base for base in type(model).__mro__ if _is_own(base, "Layer")][-1]
        package = layer_class.__module__.partition(".")[0]
        modules = [sys.modules.get(name) for name in (f"{package}.python.keras", f"{package}.src", package)]
        version = Version.parse(next((each.__version__ for each in modules if hasattr(each, "__version__")), None))  # type: ignore[union-attr]
        return cls(version, sys.modules[package].backend.backend() if version.major == 3 else "tensorflow", layer_class)

    def tensor(self, array: Any, dtype: str) -> Any:
        """The backend's, of the type that an input declares."""
        convert = sys.modules["keras"].ops if self.version.major == 3 else sys.modules["tensorflow"]
        tensor = convert.convert_to_tensor(array)
        return tensor if dtype == "_infer" else convert.cast(tensor, dtype)

    @contextmanager
    def intercepted(self, handler: Handler, *, keeps_outer: bool = False) -> Iterator[None]:
        """Every call of a layer that this thread makes goes to the handler, which hides any earlier one by default."""
        thread = threading.get_ident()
        with _INTERCEPTING:
            previous = self.layer_class.__call__
            original = getattr(previous, "keras_own", previous)

            @wraps(original)  # which also keeps AutoGraph from rewriting it
            def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
                proceed = partial(previous if keeps_outer else original, layer, *args, **kwargs)
                return handler(layer, args, kwargs, proceed) if threading.get_ident() == thread else proceed()

            call.keras_own = original  # type: ignore[attr-defined]
            self.layer_class.__call__ = call  # type: ignore[method-assign]
            try:
                yield
            finally:
                self.layer_class.__call__ = previous  # type: ignore[method-assign]


def own_base(layer: Any, *names: str) -> type | None:
    """The first class of Keras with one of these names that the layer is an instance of."""
    return next((base for base in type(layer).__mro__ if _is_own(base, *names)), None)


def _is_own(base: type, *names: str) -> bool:
    return base.__name__ in names and is_keras_own(base.__module__)


def runs_as(layer: Any, base: type | None) -> bool:
    """Whether a model computes what its base class does: it may override train_step, but not call."""
    methods = ("call", "__call__", "compute_mask")
    return base is not None and all(
        name not in vars(layer) and getattr(type(layer), name) is getattr(base, name) for name in methods
    )


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def flattened(nest: Any, is_leaf: Callable[[Any], bool] = lambda item: False) -> list[Any]:
    """A dict's entries come as they were written."""
    found: list[Any] = []
    mapped(found.append, nest, is_leaf)
    return found


def mapped(change: Callable[[Any], Any], nest: Any, is_leaf: Callable[[Any], bool] = lambda item: False) -> Any:
    if is_leaf(nest) or not isinstance(nest, dict | list | tuple):
        return change(nest)
    if isinstance(nest, dict):
        return {key: mapped(change, part, is_leaf) for key, part in nest.items()}
    parts = [mapped(change, part, is_leaf) for part in nest]
    return type(nest)(*parts) if hasattr(nest, "_fields") else tuple(parts) if isinstance(nest, tuple) else parts
