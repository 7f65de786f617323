"""Defines a whole network for a model: its inputs, layers and outputs."""

from collections.abc import Collection
from typing import Any

from ..schema import Model, Port, Value
from ..system.backend import Backend
from .graph import emit_graph
from .network import Network
from .options import EmitOptions


def define_network(
    backend: Backend, builder: Any, model: Model, options: EmitOptions, fp16_ports: Collection[str] = ()
) -> Network:
    """Keep the result until the build has ended: it owns the weights. The ports named in `fp16_ports` are FP16."""
    net = Network(backend, backend.create_network(builder), options)
    inputs = [_input(net, port, port.name in fp16_ports) for port in model.inputs]
    for output, value in zip(model.outputs, emit_graph(net, model.graph, inputs)):
        dtype = "float16" if output.name in fp16_ports else backend.port_type(output.dtype)
        tensor = net.copy(value, dtype)
        tensor.name = output.name
        net.definition.mark_output(tensor)
        backend.pin_type(net.definition, tensor, dtype)
    return net


def _input(net: Network, port: Port, is_half: bool) -> Value:
    shape = [size if isinstance(size, int) else -1 for size in port.shape]
    dtype = "float16" if is_half else net.backend.port_type(port.dtype)
    tensor = net.definition.add_input(port.name, net.backend.dtype(dtype), shape)
    if tensor is None:
        raise net.backend.failure(f"add the input {port.name!r}")
    for axis, size in enumerate(port.shape):
        if not isinstance(size, int):
            tensor.set_dimension_name(axis, str(size))
    value = net.receive(tensor, port.type)
    return net.widened(value) if is_half and not net.uses_fp16 else value
