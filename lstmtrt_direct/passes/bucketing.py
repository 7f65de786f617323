"""Rewrites a model with a dynamic time axis as one of a fixed, longer length, with the real length as an input."""

from .._errors import Unsupported
from ..schema import Builder, Model, dims
from ..schema.base import with_sizes
from ..schema.model import LENGTH_INPUT
from ..schema.sizes import Sizes
from .padding import Padder


def bucketed(model: Model, axis: str, length: int) -> Model:
    """Its outputs start with those of `model`. Raises Unsupported where that cannot be had."""
    for port in (*model.inputs, *model.output_ports()):
        if sum(axis in dims.names(size) for size in port.shape) > 1:
            raise Unsupported(f"{port.name!r} has more than one axis that depends on {axis}; build with buckets=False")
    builder = Builder()
    builder.sizes = Sizes()
    inputs = [builder.input(port.name, port.dtype, with_sizes(port.shape, {axis: length})) for port in model.inputs]
    real_length = builder.input(LENGTH_INPUT, "int32", [1]).reshape()

    def refusal(why: str) -> Unsupported:
        return Unsupported(f"{axis} cannot be padded to a bucket's length, since {why}; build with buckets=False")

    outputs = Padder(builder, {axis: length}, lambda name: real_length, refusal).run(model.graph, inputs)
    return Model(graph=builder.graph(outputs), outputs=model.outputs)
