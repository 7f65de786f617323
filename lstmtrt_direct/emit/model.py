"""Defines a whole network for a model: its inputs, layers and outputs."""

from typing import Any

from ..schema import Model, Port
from ..system.backend import Backend
from .graph import emit_graph
from .network import Network
from .options import EmitOptions


def define_network(backend: Backend, builder: Any, model: Model, options: EmitOptions) -> Network:
    """Keep the result until the build has ended: it owns the weights."""
    net = Network(backend, backend.create_network(builder), options)
    inputs = [net.receive(_add_input(net, port), port.type) for port in model.inputs]
    for output, value in zip(model.outputs, emit_graph(net, model.graph, inputs)):
        dtype = backend.port_type(output.dtype)
        tensor = net.copy(value, dtype)
        tensor.name = output.name
        net.definition.mark_output(tensor)
        backend.pin_type(net.definition, tensor, dtype)
    return net


def _add_input(net: Network, port: Port) -> Any:
    shape = [size if isinstance(size, int) else -1 for size in port.shape]
    tensor = net.definition.add_input(port.name, net.backend.dtype(net.backend.port_type(port.dtype)), shape)
    if tensor is None:
        raise net.backend.failure(f"add the input {port.name!r}")
    for axis, size in enumerate(port.shape):
        if not isinstance(size, int):
            tensor.set_dimension_name(axis, str(size))
    return tensor
