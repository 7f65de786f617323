"""The types and shapes of a model's inputs, from what it declares and from the examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..._errors import Error, Unsupported
from ...schema import Builder, Value
from ...schema.base import DType, NDArray
from ...schema.host_arrays import to_numpy
from ..request import Request
from . import layers
from .layer import Layer, port_type
from .version import Version


@dataclass(frozen=True)
class Input:
    name: str
    dtype: DType
    shape: tuple[int | str | None, ...]
    example: NDArray | None
    seen: tuple[int | None, ...]  # the example's shape, or else that of the first call
    doubtful: tuple[int, ...] = ()  # dynamic axes that the model may turn out to need fixed
    note: str = ""

    @property
    def integer_type(self) -> DType | None:
        """The example's, if it holds integers."""
        return (
            port_type(self.example.dtype.name) if self.example is not None and self.example.dtype.kind in "iu" else None
        )

    @property
    def may_be_features(self) -> bool:
        return len(self.shape) == 2 and self.dtype == "float32" and not self.integer_type

    def declare(self, builder: Builder, *, as_integer: bool) -> Value:
        dtype = self.integer_type if as_integer and self.integer_type else self.dtype
        value = builder.input(self.name, dtype, self.shape, None if self.example is None else self.example.shape)
        for axis in self.doubtful:
            builder.sizes.examples.setdefault(str(value.shape[axis]), self.seen[axis] or 1)
        if self.note:
            builder.note("changed", self.note)
        return value


def declared_inputs(network: layers.Network, version: Version, request: Request, targets: int | None) -> list[Input]:
    """The input at `targets` needs no example, and its length is dynamic whatever the model declares."""
    declared = network.inputs()
    names = [name for name, _ in declared]
    if targets is not None and len(request.examples or ()) == len(names) - 1:
        examples = _examples([*names[:targets], *names[targets + 1 :]], request)
        examples.insert(targets, None)
    else:
        examples = _examples(names, request)
    inputs = [_input(network, version, *pair, example) for pair, example in zip(declared, examples)]
    if targets is not None:
        batch, _, *features = inputs[targets].shape
        inputs[targets] = replace(inputs[targets], shape=(batch, None, *features))
    if network.is_time_major() or len({each.seen[0] for each in inputs if each.doubtful[:1] == (0,)}) > 1:
        return inputs
    return [replace(each, shape=(each.shape[0] or "batch", *each.shape[1:])) if each.shape else each for each in inputs]


def _examples(names: Sequence[str], request: Request) -> list[NDArray | None]:
    match request.given_examples:
        case None:
            return [None] * len(names)
        case (dict(by_name),) if not any(isinstance(each, dict | tuple) for each in by_name.values()):
            if set(by_name) != set(names):
                raise Error(f"the example inputs are named {list(by_name)}; the model takes {list(names)}")
            return [to_numpy(by_name[name], f"example input {name}") for name in names]
    examples = request.examples or ()
    if len(examples) != len(names):
        raise Error(f"there are {len(examples)} example inputs; the model takes {len(names)}: {', '.join(names)}")
    return list(examples)


def _input(network: layers.Network, version: Version, name: str, layer: Layer | None, example: NDArray | None) -> Input:
    saved_type, saved_shape = (layer.saved.dtype, layer.saved.input_shape) if layer else ("float32", None)
    if saved_type == "string":
        raise Unsupported(
            f"the input {name!r} takes strings, which an engine cannot hold; name the layer that makes numbers of them "
            "with inputs=[...], and give example_inputs for its output"
        )
    if saved_shape is None and example is None:
        raise Unsupported(f"the model does not record the shape of its input {name!r}; give example_inputs")
    shape = [None] * example.ndim if saved_shape is None and example is not None else list(saved_shape or ())
    if any(size is not None and size < 1 for size in shape):
        raise Error(f"input {name!r} has shape {tuple(shape)}; each axis must be a positive number or dynamic")
    dtype = port_type(example.dtype.name if saved_type == "_infer" and example is not None else saved_type)
    seen = tuple(shape) if example is None or example.ndim != len(shape) else example.shape
    note, is_incidental = "", network.has_incidental_shape(version)
    if is_incidental:
        first = int(network.is_stateful())  # whose batch size is that of its state
        for axis in range(first, len(shape) - (len(shape) > 2)):
            shape[axis] = None
    elif shape and shape[0] not in (None, seen[0]) and not (network.is_stateful() or network.is_time_major()):
        note = f"the batch size, saved as {shape[0]}, is left dynamic since the example has another"
        shape[0] = None
    may_fail = is_incidental or network.runs_code
    doubtful = tuple(axis for axis, size in enumerate(shape) if may_fail and size is None and seen[axis])
    return Input(name, dtype, tuple(shape), example, seen, doubtful, note)
