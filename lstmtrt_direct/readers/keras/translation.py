"""A tree of Layers with their weights -> Model."""

from collections.abc import Collection, Sequence
from typing import Any

from ..._errors import Error, Unsupported
from ...schema import Builder, Model, Value
from ...schema.base import DType, NDArray
from ...schema.host_arrays import to_numpy
from ..request import Request
from . import layers
from .call import Context, MaskedValue
from .layer import Layer
from .version import Version


def translate(network: layers.Network, version: Version, request: Request, source: str) -> Model:
    examples = _examples(network, request)
    model, token_inputs = _build(network, version, examples, (), source)
    # Keras takes token ids as floats unless told otherwise. Only a first pass shows which inputs hold them.
    as_integers = [
        index
        for index in token_inputs
        if (example := examples[index]) is not None
        and example.dtype.kind in "iu"
        and model.inputs[index].dtype == "float32"
    ]
    return _build(network, version, examples, as_integers, source)[0] if as_integers else model


def _build(
    network: layers.Network,
    version: Version,
    examples: Sequence[NDArray | None],
    as_integers: Collection[int],
    source: str,
) -> tuple[Model, list[int]]:
    """The model, and the positions of the inputs that hold token ids."""
    builder = Builder()
    context = Context(builder, version)
    inputs: list[Value] = []
    tensors: list[MaskedValue] = []
    for index, ((name, layer), example) in enumerate(zip(network.inputs(), examples)):
        declared = _declared_type(layer)
        dtype = _integer_type(str(example.dtype)) if example is not None and index in as_integers else declared
        shape = _shape(builder, network, name, layer, example)
        inputs.append(builder.input(name, dtype, shape, None if example is None else example.shape))
        tensors.append(MaskedValue(inputs[-1].cast("float") if declared == "float32" else inputs[-1]))
    outputs = network.named_outputs(network.run(context, tensors))
    for policy in sorted({layer.saved.dtype for layer in network.walk() if "float" in layer.saved.dtype} - {"float32"}):
        builder.note("changed", f"layers of dtype {policy} are read as float32; the engine's precision is set at build")
    model = builder.finish(outputs, source=f"{version} {source}", states=context.states)
    return model, [index for index, value in enumerate(inputs) if value in context.token_ids]


def _examples(network: layers.Network, request: Request) -> Sequence[NDArray | None]:
    names = [name for name, _ in network.inputs()]
    match request.given_examples:
        case None:
            return [None] * len(names)
        case (dict(by_name),):
            if set(by_name) != set(names):
                raise Error(f"the example inputs are named {list(by_name)}; the model takes {names}")
            return [to_numpy(by_name[name], f"example input {name}") for name in names]
    examples = request.examples or ()
    if len(examples) != len(names):
        raise Error(f"there are {len(examples)} example inputs; the model takes {len(names)}: {', '.join(names)}")
    return examples


def _declared_type(layer: Layer | None) -> DType:
    dtype = layer.saved.dtype if layer else "float32"
    return "bool" if dtype == "bool" else _integer_type(dtype) if "int" in dtype else "float32"


def _integer_type(dtype: str) -> DType:
    return "int64" if dtype.endswith("64") else "int32"


def _shape(
    builder: Builder, network: layers.Network, name: str, layer: Layer | None, example: NDArray | None
) -> list[int | str | None]:
    shape: list[Any] = list((layer and layer.saved.input_shape) or [None] * (0 if example is None else example.ndim))
    if not shape:
        raise Unsupported(f"the model does not record the shape of its input {name!r}; give example_inputs")
    if any(size is not None and size < 1 for size in shape):
        raise Error(f"input {name!r} has shape {tuple(shape)}; each axis must be a positive number or open")
    recurrent = [each for each in network.walk() if isinstance(each, layers.Recurrence)]
    if any(each.time_major for each in recurrent):
        return shape
    other_batch = example is not None and example.ndim and shape[0] not in (None, len(example))
    if other_batch and not any(each.stateful for each in recurrent):
        builder.note("changed", f"the batch size, saved as {shape[0]}, is left open since the example has another")
        shape[0] = None
    return [shape[0] or "batch", *shape[1:]]
