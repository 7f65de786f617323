"""Translations that the user registers, written with NumPy's functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.lib.mixins import NDArrayOperatorsMixin

from ..._errors import Error, Unsupported
from ...schema import Value
from ...schema.base import NDArray
from ...schema.dims import Shape
from . import arrays
from .call import Call, MaskedValue
from .layer import Layer
from .nests import leaves

_ALIASES = {
    "true_divide": "divide", "amax": "max", "amin": "min", "bitwise_and": "logical_and", "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor", "invert": "logical_not",
}  # fmt: skip
_METHODS = ("sum", "mean", "max", "min", "prod", "any", "all", "var", "std", "argmax", "squeeze", "swapaxes", "clip")
NUMPY_FUNCTIONS = sorted(set(arrays.FUNCTIONS) - {"get_item", "cast"})


@dataclass(frozen=True)
class Registration:
    translate: Callable[..., Any]
    keeps_mask: bool | None


REGISTERED: dict[str, Registration] = {}


def register_keras_layer(name: str, translate: Callable[..., Any], *, keeps_mask: bool | None = None) -> None:
    """Say what a custom layer, a Lambda layer or a custom activation computes.

    `name` is the custom layer's class name, the Lambda layer's own name or the activation function's name.
    Registering a name again replaces its translation.

    `translate(layer, *inputs)` returns the output, or a tuple of outputs. It is written with NumPy's operators and
    functions (docs/keras.md lists them), on stand-ins for the inputs. `layer.config` is the saved config,
    `layer.weights` the arrays in the order of `get_weights()`, and `layer.masks` each input's mask or None.

    `keeps_mask` says whether the first input's mask passes on to the first output. Files do not record that, so it
    must be stated if that input has a mask.
    """
    if not isinstance(name, str) or not callable(translate):
        raise Error(f"register_keras_layer takes a name and a function; got {name!r} and {translate!r}")
    REGISTERED[name.rpartition(">")[2]] = Registration(translate, keeps_mask)


class Traced(NDArrayOperatorsMixin):
    """Stands in for an array whose entries are not known until the model runs."""

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def ndim(self) -> int:
        return self._value.rank

    def astype(self, dtype: Any) -> Any:
        return _traced("cast", self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return _traced("reshape", self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return _traced("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _METHODS:
            raise AttributeError(f"a tensor in a translation has no {name}; docs/keras.md lists what it has")
        return lambda *args, **kwargs: _traced(name, self, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            raise Unsupported("a list is not supported as an index; use integers and slices")
        return _traced("get_item", self, key)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = _ALIASES.get(ufunc.__name__, ufunc.__name__) if method == "__call__" else f"{ufunc.__name__}.{method}"
        on_bits = ufunc.__name__.startswith(("bitwise", "invert"))
        if on_bits and any(isinstance(each, Traced) and each._value.kind != "bool" for each in args):
            raise Unsupported("&, |, ^ and ~ are supported on booleans only")
        if isinstance(kwargs.get("out", (None,))[0], Traced):  # x += y, which rebinds x
            del kwargs["out"]
        return _traced(name, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _traced(_ALIASES.get(function.__name__, function.__name__), *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NDArray:
        raise Unsupported("a tensor's entries are not known until the model runs; use NumPy's functions on it")

    def __bool__(self) -> bool:
        return bool(self._value)

    def __iter__(self) -> Any:
        raise Unsupported("a tensor cannot be iterated over; index it, or use np.split")

    def __repr__(self) -> str:
        return repr(self._value)


@dataclass(frozen=True)
class LayerFacts:
    """The `layer` that a translation is given."""

    name: str
    config: Mapping[str, Any]
    weights: Sequence[NDArray]
    masks: Sequence[Traced | None]


class CustomLayer(Layer):
    registration: Registration
    config: dict[str, Any]

    def weight_names(self) -> Sequence[str] | None:
        return () if self.saved.kind == "Lambda" else None

    def translate(self, call: Call) -> list[MaskedValue]:
        inputs, keeps_mask = call.tensors, self.registration.keeps_mask
        if inputs[0].mask is not None and keeps_mask is None:
            raise Error("its input has a mask; register the layer with keeps_mask=True or keeps_mask=False")
        masks = [None if x.mask is None else Traced(x.mask) for x in inputs]
        facts = LayerFacts(self.saved.name, self.config, [array.copy() for array in self.weights()], masks)
        try:
            result = self.registration.translate(facts, *(Traced(x.value) for x in inputs))
        except Error:
            raise
        except Exception as error:
            raise Error(f"the registered translation failed: {type(error).__name__}: {error}") from error
        first, *others = outputs = list(leaves(list(result) if isinstance(result, tuple) else result)) or [None]
        if not all(isinstance(y, Traced) for y in outputs):
            raise Error(f"the registered translation returned {result!r}; it must compute tensors from its inputs")
        return [
            MaskedValue(first._value, inputs[0].mask if keeps_mask else None),
            *(MaskedValue(y._value) for y in others),
        ]

    def bind(self, context: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """Tensors that the layer is called with, one by one or in a list, are all inputs."""
        return super().bind(context, [list(args)], kwargs)


def _traced(name: str, *args: Any, **kwargs: Any) -> Any:
    def unwrap(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return [unwrap(part) for part in item]
        return item._value if isinstance(item, Traced) else item

    if name not in arrays.FUNCTIONS:
        raise Unsupported(f"np.{name} has no translation; these have: {', '.join(NUMPY_FUNCTIONS)}")
    result = arrays.evaluate(name, unwrap(args), {key: unwrap(given) for key, given in kwargs.items()})
    return [Traced(part) for part in result] if isinstance(result, list) else Traced(result)
