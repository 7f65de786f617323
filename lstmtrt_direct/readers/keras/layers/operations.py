"""Bare operations in a functional model of Keras 3, which also writes its masks with them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import model_validator

from ...._errors import Unsupported
from ....schema import Activation, Value
from ....schema import arrays as shared
from .. import arrays
from ..call import Call, Context, MaskedValue
from ..layer import Layer
from ..nests import map_leaves
from . import signal
from .activations import formula

_SPELLINGS = {"truedivide": "divide", "abs": "absolute", "amax": "max", "amin": "min", "mod": "remainder"}
_FUNCTIONS = {name.replace("_", ""): name for name in arrays.FUNCTIONS} | _SPELLINGS
_ACTIVATIONS = {
    name.replace("_", ""): name
    for name in ("relu", "relu6", "sigmoid", "softplus", "softsign", "silu", "selu", "hard_sigmoid", "hard_silu")
}
_SOFTMAXES = ("softmax", "logsoftmax")


def _one_hot(x: Value, num_classes: int, axis: int = -1, dtype: Any = "float32", sparse: bool = False) -> Any:
    if sparse:
        raise Unsupported("an engine holds no sparse tensors")
    return arrays.FUNCTIONS["cast"](shared.one_hot(x.cast("int"), num_classes, axis), dtype)


# Those that NumPy lacks, or that take other arguments there.
_OWN: dict[str, Callable[..., Any]] = {
    **signal.KERAS,
    "stopgradient": lambda x: x,
    "gelu": lambda x, approximate: x.activate(Activation(name="gelu_tanh" if approximate else "gelu")),
    "elu": lambda x, alpha: x.activate(Activation(name="elu", alpha=alpha)),
    "leakyrelu": lambda x, negative_slope: x.activate(Activation(name="leaky_relu", alpha=negative_slope)),
    "normalize": lambda x, axis, order, epsilon=1e-7: (
        x / arrays.FUNCTIONS["norm"](x, order, axis, True).binary("max", epsilon)
    ),
    "onehot": _one_hot,
    "topk": lambda x, k, sorted=True, is_stable=True: list(shared.top_k(x, k)),
    "einsum": lambda *operands, subscripts: shared.einsum(subscripts, *arrays.values(*operands)),
}


class Operation(Layer):
    """Takes any arguments, and passes no mask on."""

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def bind(self, context: Context, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        return Call(context, list(args), dict(kwargs))

    def translate(self, call: Call) -> list[MaskedValue]:
        args, kwargs = map_leaves(lambda x: x.value if isinstance(x, MaskedValue) else x, [call.args, call.kwargs])
        result = self.evaluate(call.context, args, kwargs)
        # Shapes and sizes pass between operations as they are.
        return [
            MaskedValue(y) if isinstance(y, Value) else y for y in (result if isinstance(result, list) else [result])
        ]


class KerasOperation(Operation):
    settings: dict[str, Any]

    @staticmethod
    def knows(kind: str) -> bool:
        return kind.lower() in (*_OWN, *_FUNCTIONS, *_ACTIVATIONS, *_SOFTMAXES)

    @model_validator(mode="after")
    def _check_known(self) -> "KerasOperation":
        if not self.knows(self.saved.kind):
            raise Unsupported("the operation has no translation in a file")
        return self

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        key = self.saved.kind.lower()
        # None is always the default, and operations have many settings that are rarely used.
        kwargs = {name: given for name, given in (self.settings | kwargs).items() if given is not None}
        if key == "clip":
            kwargs = {"x_min": None, "x_max": None} | kwargs
        if key in _OWN:
            return arrays.attempt(key, _OWN[key], args, kwargs)
        if key in _FUNCTIONS:
            return arrays.evaluate(_FUNCTIONS[key], args, kwargs)
        match args, kwargs:
            case [Value() as x], {"axis": int(axis), **others} if key in _SOFTMAXES and not others:
                return x.cast("float").softmax(axis, log=key == "logsoftmax")
            case [Value() as x], _ if not kwargs and (
                activation := formula(_ACTIVATIONS.get(key, ""), context.version)
            ):
                return x.cast("float").activate(activation)
        raise Unsupported(f"the operation has no translation with the arguments {[*args, kwargs]}")
