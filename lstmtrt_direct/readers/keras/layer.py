"""The base of every layer's translation. A subclass's fields are the settings that it understands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainValidator, PrivateAttr, ValidationInfo

from ..._errors import Error, Unsupported
from ..._limits import MAX_NODES, check_limit
from ...schema import Dim, Value
from ...schema.base import DType, NDArray, stored
from .call import Call, Context, MaskedValue
from .nests import leaves, map_leaves


class Saved(BaseModel):
    """What the parser finds out about a layer, whatever its kind."""

    kind: str
    name: str
    trainable: bool = True
    input_shape: list[int | None] | None = None
    dtype: str = "float32"
    differs_in_training: bool = False
    entry: Any = None  # the JSON itself

    @property
    def identity(self) -> tuple[str, str]:
        """Equal wherever a shared layer appears."""
        return self.kind, self.name


class Layer(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True)

    arguments: ClassVar[tuple[str, ...]] = ()  # what its call takes after the input, in order
    casts_input: ClassVar[bool] = True  # to the layer's dtype, if it is given floats
    saved: Saved
    _weights: dict[str, NDArray] = PrivateAttr(default_factory=dict)

    def translate(self, call: Call) -> list[MaskedValue]:
        raise Unsupported(f"a {self.saved.kind} cannot be called on its own")

    def weight_names(self) -> Sequence[str] | None:
        """In the order of Keras. None if only the file can tell."""
        return ()

    def parts(self) -> Mapping[str, Layer | Sequence[Layer]]:
        """The layers inside this one, by the attribute that holds them in Keras."""
        return {}

    def input_layer(self) -> Layer | None:
        """The layer that declares this one's input, when this one comes first in a Sequential."""
        return self if self.saved.input_shape else None

    @property
    def port_type(self) -> DType:
        """The type of an input that this layer declares."""
        return port_type(self.saved.dtype)

    def children(self) -> list[Layer]:
        return [each for part in self.parts().values() for each in ([part] if isinstance(part, Layer) else part)]

    def walk(self) -> Iterator[Layer]:
        yield self
        for child in self.children():
            yield from child.walk()

    def weighted(self) -> list[Layer]:
        """The layers, here and below, that hold weights themselves or may do so."""
        return [layer for layer in self.walk() if (names := layer.weight_names()) is None or names]

    def load(self, arrays: Sequence[NDArray]) -> None:
        names = self.weight_names()
        names = [f"weight {index}" for index in range(len(arrays))] if names is None else names
        if len(arrays) != len(names):
            raise Error(
                f"{self} needs {len(names)} weights ({', '.join(names) or 'none'}), but has {len(arrays)}, of shapes "
                f"{[array.shape for array in arrays]}; check that the weights belong to this architecture"
            )
        self._weights = {name: _checked(array, f"{self}: {name}") for name, array in zip(names, arrays)}

    def weights(self) -> list[NDArray]:
        return list(self._weights.values())

    def weight(self, name: str, *shape: Dim) -> NDArray:
        """The weight, which must have this shape."""
        array = self._weights[name]
        if array.shape != shape:
            raise Error(
                f"the saved {name} has shape {array.shape}, but the architecture needs {shape}; "
                "check that the weights belong to this architecture"
            )
        return array.astype(np.float32, copy=False)

    def width(self, x: Value, axis: int, name: str, weight_axis: int) -> Dim:
        """The size of an axis that a weight must fit. Where the source leaves it dynamic, the weight fixes it."""
        size, saved = x.shape[x.axis(axis)], self._weights[name].shape
        if isinstance(size, int) or not -len(saved) <= weight_axis < len(saved):
            return size
        return x.builder.sizes.same(size, saved[weight_axis], f"the input's width and that of the {name}")

    def __call__(
        self, context: Context, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
    ) -> list[MaskedValue]:
        context.call_count += 1
        check_limit("the number of layer calls", context.call_count, MAX_NODES)
        with context.inside(self.saved.name), context.builder.at(self.place(context)):
            if self.casts_input and self.port_type != "float32" and context.version.major == 3:
                args = map_leaves(self._autocast, list(args))
            return self.translate(self.bind(context, args, kwargs or {}))

    def _autocast(self, x: Any) -> Any:
        """Keras 3 casts floats to a layer's dtype even if that is not a float."""
        if isinstance(x, MaskedValue) and x.value.kind == "float":
            return MaskedValue(x.value.cast("bool" if self.port_type == "bool" else "int"), x.mask)
        return x

    def place(self, context: Context) -> str:
        return "/".join(context.path)

    def bind(self, context: Context, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """Name the arguments, attach a mask that is passed outright, and refuse what is not understood."""
        if len(args) > 1 + len(self.arguments):
            raise Unsupported(f"it is called with {len(args)} positional arguments; give the others by name")
        named = {name: given for name, given in (*zip(self.arguments, args[1:]), *kwargs.items()) if given is not None}
        if named.pop("training", False) and any(layer.saved.differs_in_training for layer in self.walk()):
            raise Unsupported("it is called with training=True, and an engine only infers; rebuild it without that")
        masks = list(leaves(named.pop("mask", None)))
        call = Call(context, list(args[:1]), named)
        if unknown := sorted(set(named) - set(self.arguments)):
            raise Unsupported(f"it is called with {', '.join(unknown)}, which has no translation")
        if any(mask is not None for mask in masks):
            return Call(context, [_with_masks(call.tensors, masks)], named, unmasked=call)
        return call

    def __str__(self) -> str:
        return f"layer {self.saved.name!r} ({self.saved.kind})"


class Simple(Layer):
    """A layer from one tensor to one."""

    keeps_mask: ClassVar[bool] = False

    def compute(self, x: Value, context: Context) -> Value:
        raise NotImplementedError

    def translate(self, call: Call) -> list[MaskedValue]:
        x = call.tensor
        y = self.compute(x.value, call.context)
        if self.keeps_mask and y is x.value:
            return [x]
        return [MaskedValue(y, x.mask if self.keeps_mask else None)]


class SteppedCell(Layer):
    """A cell that is given as the computation of one step, so that an RNN runs it as a Scan."""

    live_states: list[Any] | None = None  # one row of each state that a live cell starts from

    def step(self, context: Context, x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        """The output and the new states."""
        raise NotImplementedError

    def state_count(self) -> int:
        return len(self.live_states or ())

    def first_states(self, context: Context, batch: Dim, features: Sequence[Dim]) -> list[Value]:
        """Where the RNN is given no initial state. `features` is the shape of one row of one step."""
        rows = self.live_states or []
        return [
            context.builder.constant(row if row.any() else row.flat[0]).broadcast(batch, *row.shape) for row in rows
        ]


def _parse_child(entry: Any, info: ValidationInfo) -> Layer:
    assert info.context is not None
    layer: Layer = entry if isinstance(entry, Layer) else info.context.layer(entry)
    return layer


Child: TypeAlias = Annotated[Layer, PlainValidator(_parse_child)]


def port_type(dtype: str) -> DType:
    if dtype.startswith(("int", "uint")):
        return "int64" if dtype.endswith("64") else "int32"
    return "bool" if dtype == "bool" else "float32"


def expect_rank(x: Value, rank: int) -> None:
    if x.rank != rank:
        raise Error(f"the layer needs an input with {rank} axes, but is given one of shape {x.shape}")


def _checked(array: NDArray, what: str) -> NDArray:
    array = stored(array.astype(np.float64) if array.dtype.kind in "iu" else array)
    if not np.isfinite(array).all():
        raise Error(f"{what} holds NaN or infinite values, or values beyond float32; use an earlier checkpoint")
    return array


def _with_masks(tensors: Sequence[MaskedValue], masks: Sequence[Any]) -> list[MaskedValue]:
    if not all(mask is None or isinstance(mask, MaskedValue) for mask in masks):
        raise Unsupported("its mask is a constant; make it an input, or the output of a layer")
    padded = [*masks, *[None] * len(tensors)]
    return [
        MaskedValue(tensor.value, mask.value.cast("bool") if mask else None) for tensor, mask in zip(tensors, padded)
    ]
