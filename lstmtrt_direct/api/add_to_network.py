"""Adds a model to a network that the user builds."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from .._errors import Error
from ..build.options import split_options
from ..build.targets import Targets
from ..emit.graph import emit_graph
from ..emit.network import Network
from ..passes.pipeline import before_building
from ..schema import Model, Port, Value, ops
from ..schema.base import Kind, with_sizes
from ..schema.sizes import Condition
from ..system.backend import Backend, Precision, backend_of
from .reading import read

_ACCEPTED: dict[Kind, tuple[str, ...]] = {
    "float": ("float32", "float16", "bfloat16"),
    "int": ("int32", "int64"),
    "bool": ("bool",),
}


def add_to_network(
    network: Any,
    model: Any,
    inputs: Any,
    *,
    precision: Precision | None = None,
    strategy: Literal["auto", "loop", "rnn_v2"] = "auto",
    streaming: bool = False,
    gpus: str | Sequence[str] = (),
) -> list[Any]:
    """Add a model's layers to your own `INetworkDefinition`.

    The weights stay alive as long as the network does.

    Args:
        network: A network of TensorRT or TensorRT-RTX, with an explicit batch.
        model: A `Model`, or anything that `read` opens without further arguments.
        inputs: Tensors of that network, in the model's order. Their shapes may be dynamic. A stateful model's state
            comes last, among the inputs and among the outputs.
        precision: The precision of the GEMMs. By default it is "fp16" for float16 inputs, and otherwise "fp32".
        strategy: "auto" and "loop" add TensorRT loops, and "rnn_v2" adds the RNNv2 layer of TensorRT 8. Persistent
            kernels run outside TensorRT, so a network cannot hold them.
        streaming: Make the recurrent state into inputs and outputs.
        gpus: As in `build_engine`. Give it if your TensorRT-RTX build is for Turing and no such GPU is present.

    Returns:
        The output tensors, none of them marked as an output. Float outputs have the type of the float inputs.

    Raises:
        Error: The count, types or shapes of the tensors do not fit the model, or the strategy is "persistent".

    Examples:
        >>> import tensorrt_rtx as trt
        >>> builder = trt.Builder(trt.Logger())
        >>> network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        >>> sensors = network.add_input("sensors", trt.float32, (8, 50, 3))
        >>> (scores,) = lt.add_to_network(network, "weights/sensor_bilstm.h5", [sensors])
        >>> tuple(scores.shape)
        (8, 4)
    """
    if str(strategy) == "persistent":
        raise Error(
            'strategy="persistent" cannot apply to your own network, since its kernels are launched between TensorRT '
            'plans and are no layers. Use strategy="loop" here, or build_engine for the kernels'
        )
    backend = backend_of(network)
    if backend.has_implicit_batch(network):
        raise Error("the network has an implicit batch dimension; create it with the EXPLICIT_BATCH flag")
    model = before_building(read(model), streaming=streaming)
    tensors = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    _check_tensors(backend, network, model.inputs, tensors)
    model = with_sizes(model, _fixed_sizes(model, tensors))
    floats = {backend.dtype_name(x.dtype) for port, x in zip(model.inputs, tensors) if port.type.kind == "float"}
    width = floats.pop() if len(floats) == 1 else "float32"
    options, _ = split_options(
        {
            "precision": precision or ("fp16" if width == "float16" else "fp32"),
            "strategy": strategy,
            "gpus": gpus,
            "any_gpu": not gpus,
        }
    )

    net = Network(backend, network, replace(options.for_emitter(), split_type=Targets.of(options, backend).split_type))
    weakref.finalize(network, net.weights.clear).atexit = False
    values = [_receive(net, port, tensor) for port, tensor in zip(model.inputs, tensors)]
    for condition in model.conditions:
        if condition.holds({}) is None:
            _add_assertion(net, condition)
    return [
        net.copy(value, width if value.kind == "float" else backend.port_type(output.dtype))
        for output, value in zip(model.outputs, emit_graph(net, model.graph, values))
    ]


def _check_tensors(backend: Backend, network: Any, ports: Sequence[Port], tensors: Sequence[Any]) -> None:
    if len(tensors) != len(ports):
        wanted = ", ".join(f"{port.name} {port.shape}" for port in ports)
        raise Error(f"got {len(tensors)} input tensor(s); the model takes {len(ports)}: {wanted}")
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    own = [network.get_input(index) for index in range(network.num_inputs)]
    own += [layer.get_output(index) for layer in layers for index in range(layer.num_outputs)]
    for port, tensor in zip(ports, tensors):
        what, accepted = f"input {port.name!r}", _ACCEPTED[port.type.kind]
        if not isinstance(tensor, backend.trt.ITensor):
            raise Error(f"{what} is a {type(tensor).__name__}; give an ITensor, such as a layer's get_output(0)")
        if not any(tensor is each for each in own):
            raise Error(f"{what} is the tensor {tensor.name!r} of another network; give one of this network")
        if (dtype := backend.dtype_name(tensor.dtype)) not in accepted:
            raise Error(f"{what} is {dtype}; cast it to {' or '.join(accepted)}")
        if not backend.has_shape(tensor):
            raise Error(f"TensorRT finds no shape for {what}, the tensor {tensor.name!r}; its log says why")


def _fixed_sizes(model: Model, tensors: Sequence[Any]) -> dict[str, int]:
    """The dynamic axes to which the tensors give a size."""
    sizes: dict[str, int] = {}
    for port, tensor in zip(model.inputs, tensors):
        shape = tuple(tensor.shape)
        wrong = f"input {port.name!r} has shape {shape}; expected {port.shape}"
        if len(shape) != len(port.shape) or 0 in shape:
            raise Error(wrong)
        for wanted, found in zip(port.shape, shape):
            known = wanted if isinstance(wanted, int) or found < 0 else sizes.setdefault(str(wanted), found)
            if found not in (known, -1):
                raise Error(
                    wrong if isinstance(wanted, int) else f"{wrong}, and an earlier axis has {wanted} = {known}"
                )
    for condition in model.all_conditions():
        if condition.holds(sizes) is False:
            raise Error(f"the inputs have sizes {sizes}, but the model needs {condition}")
    return sizes


def _receive(net: Network, port: Port, tensor: Any) -> Value:
    value = net.receive(tensor, port.type)
    if -1 in tuple(tensor.shape):  # a reshape has TensorRT check the sizes that are not known yet
        value = value.apply(ops.Reshape(shape=port.shape))
    stays = value.kind != "float" or (net.uses_fp16 and net.dtype(value) == "float16")
    return value if stays else net.retyped(value, "float32")


def _add_assertion(net: Network, condition: Condition) -> None:
    """No runner of ours stands between the caller and this network, so TensorRT must refuse the sizes."""
    difference = net.operand(condition.left - condition.right)
    holds = difference > -1 if condition.relation == ">=" else difference.equal(0)
    message = f"the model needs {condition}".encode("ascii", "replace").decode()
    net.definition.add_assertion(net.tensor(~holds if condition.relation == "!=" else holds), message)
