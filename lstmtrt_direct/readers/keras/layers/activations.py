"""Activations: by name, as layers, and as layers given in place of a name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from pydantic import AliasChoices, Field, PlainValidator, ValidationInfo

from ...._errors import Error, Unsupported
from ....schema import Activation, Builder, Value, compose, ops
from ....schema.activation import RELU, SELU, SIGMOID, TANH
from ..call import Call, Context, MaskedValue
from ..config import is_keras_own
from ..custom import CustomLayer
from ..layer import Layer, Saved, Simple
from ..table import translates
from ..version import Version

_HARD_SWISH = Activation(name="hard_swish", alpha=1 / 6, beta=0.5)
_ALWAYS = {
    "linear": Activation(name="linear"), "sigmoid": SIGMOID, "tanh": TANH, "relu": RELU, "selu": SELU,
    "elu": Activation(name="elu", alpha=1.0), "softplus": Activation(name="softplus"),
    "softsign": Activation(name="softsign"), "exponential": Activation(name="exp"),
    "relu6": Activation(name="clip", alpha=0.0, beta=6.0),
}  # fmt: skip
# In a file of standalone Keras, a function of such a name is the user's own, and its formula unknown.
_LATER = {
    "swish": Activation(name="silu"), "silu": Activation(name="silu"), "gelu": Activation(name="gelu"),
    "mish": Activation(name="mish"), "hard_swish": _HARD_SWISH, "hard_silu": _HARD_SWISH,
    "leaky_relu": Activation(name="leaky_relu", alpha=0.2),
}  # fmt: skip
_COMPOSED: dict[str, Callable[[Value], Value]] = {
    "softmax": lambda x: x.softmax(),
    "softmax_v2": lambda x: x.softmax(),
    "log_softmax": lambda x: x.softmax(log=True),
    "log_softmax_v2": lambda x: x.softmax(log=True),
    "log_sigmoid": lambda x: -(-x).activate(_ALWAYS["softplus"]),
}
NAMES = sorted({*_ALWAYS, *_LATER, *_COMPOSED, "hard_sigmoid"} - {"softmax_v2", "log_softmax_v2"})


def formula(name: str, version: Version) -> Activation | None:
    if name == "hard_sigmoid":
        return Activation(name="hard_sigmoid", alpha=1 / 6 if version.major == 3 else 0.2, beta=0.5)
    return _ALWAYS.get(name) or (None if version.is_standalone else _LATER.get(name))


@dataclass(frozen=True)
class ActivationFunction:
    name: str
    definition: Activation | Layer | None = None  # None: one of _COMPOSED

    def __call__(self, x: Value, context: Context) -> Value:
        x = x.cast("float")
        if isinstance(self.definition, Layer):
            return self.definition.translate(Call(context, [MaskedValue(x)], {}))[0].value
        return x.activate(self.definition) if self.definition else _COMPOSED[self.name](x)

    def in_cell(self, version: Version) -> Activation:
        """As one formula, which is all that a cell can hold."""
        builder = Builder()
        x = builder.input("x", "float32", (1, 1))
        y = self(x, Context(builder, version))
        if y is x:
            return _ALWAYS["linear"]
        if y.node and isinstance(y.node.op, ops.Activate) and y.inputs == (x,):
            return y.node.op.activation
        raise Unsupported(f"a recurrent cell cannot use the activation {self.name!r}; it takes elementwise built-ins")


def _parse_function(entry: Any, info: ValidationInfo) -> ActivationFunction:
    assert info.context is not None
    match entry:
        case None:
            return LINEAR
        case str(name) | {"class_name": "function", "config": str(name)}:
            name = name.rpartition(">")[2]
        case _:
            layer = info.context.layer(entry)
            if hasattr(layer, "problems"):
                raise Unsupported(f"its activation {layer.saved.kind} has no translation")
            if layer.weight_names():
                raise ValueError("an activation with weights must be a layer of its own")
            return ActivationFunction(layer.saved.kind, layer)
    if registration := info.context.registry.get(name):
        custom = CustomLayer(saved=Saved(kind=name, name=name), registration=registration, config={})
        return ActivationFunction(name, custom)
    known = formula(name, info.context.version)
    is_built_in = isinstance(entry, str) or is_keras_own(entry.get("module"))
    if not (is_built_in and (known or name in _COMPOSED)):
        raise Unsupported(f"its activation {name!r} is unknown; describe it with layers={{{name!r}: translate}}")
    return ActivationFunction(name, known)


Function: TypeAlias = Annotated[ActivationFunction, PlainValidator(_parse_function)]
LINEAR = ActivationFunction("linear", _ALWAYS["linear"])


def masked_softmax(scores: Value, allowed: Value | None, axis: int = -1, *, zeroed: bool = False) -> Value:
    """A row with nothing allowed is uniform, or zero if `zeroed`."""
    if allowed is None:
        return scores.softmax(axis)
    # Keras pushes scores down by 1e9, which fp16 cannot hold. This has the same effect.
    weights = compose.where(allowed, scores, scores.reduce("min", [axis], keep=True) - 1e3).softmax(axis)
    return compose.where(allowed, weights, 0.0) if zeroed else weights


class Elementwise(Simple):
    keeps_mask = True


@translates("Activations", "Activation")
class ActivationLayer(Elementwise):
    activation: Function

    def compute(self, x: Value, context: Context) -> Value:
        return x if self.activation.definition is LINEAR.definition else self.activation(x, context)


@translates("Activations", "LeakyReLU")
class LeakyReLU(Elementwise):
    slope: float = Field(validation_alias=AliasChoices("alpha", "negative_slope"))

    def compute(self, x: Value, context: Context) -> Value:
        return x.cast("float").activate(Activation(name="leaky_relu", alpha=self.slope))


@translates("Activations", "ELU")
class ELU(Elementwise):
    alpha: float = 1.0

    def compute(self, x: Value, context: Context) -> Value:
        return x.cast("float").activate(Activation(name="elu", alpha=self.alpha))


@translates("Activations", "ThresholdedReLU")
class ThresholdedReLU(Elementwise):
    theta: float

    def compute(self, x: Value, context: Context) -> Value:
        return compose.where(x > self.theta, x, 0.0)


@translates("Activations", "ReLU")
class ReLU(Elementwise):
    max_value: float | None = None
    negative_slope: float = 0.0
    threshold: float = 0.0

    def compute(self, x: Value, context: Context) -> Value:
        x = x.cast("float")
        y = compose.where(x > self.threshold, x, 0.0) if self.threshold else x.activate(RELU)
        if self.max_value is not None:
            y = y.activate(Activation(name="clip", alpha=0.0, beta=self.max_value))
        return y - self.negative_slope * (self.threshold - x).activate(RELU) if self.negative_slope else y


@translates("Activations", "PReLU")
class PReLU(Elementwise):
    shared_axes: list[int] | None = None

    def weight_names(self) -> Sequence[str]:
        return ("alpha",)

    def compute(self, x: Value, context: Context) -> Value:
        shared = self.shared_axes or []
        shape = [1 if axis in shared else self.width(x, axis, "alpha", axis - 1) for axis in range(1, x.rank)]
        return compose.where(x > 0.0, x, x * self.weight("alpha", *shape))


@translates("Activations", "Softmax")
class Softmax(Layer):
    axis: int | tuple[int] = -1
    robust_masking: bool = False  # matters only for scores beyond 1e9

    def translate(self, call: Call) -> list[MaskedValue]:
        x, context = call.tensor, call.context
        mask = x.mask if context.version.number >= (2, 4) else None
        if mask is not None and mask.rank != x.value.rank:
            raise Error(
                f"Keras cannot line up a mask of shape {mask.shape} with scores of shape {x.value.shape}; "
                "use Activation('softmax')"
            )
        axis = self.axis if isinstance(self.axis, int) else self.axis[0]
        y = masked_softmax(x.value.cast("float"), mask, axis, zeroed=mask is not None and context.since(3, 10))
        return [MaskedValue(y, call.onward_mask)]
