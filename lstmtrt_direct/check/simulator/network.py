"""Reading an INetworkDefinition into plain objects."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ..._errors import Error, located
from . import layout, pointwise, reductions, rnn_v2, sources, windows  # noqa: F401  (they fill LAYER_KINDS)
from .kernels import LAYER_KINDS, numbered_inputs
from .steps import Iterator, Layer, Loop, Recurrence, Scan
from .tensors import NetworkTensor, read_tensor


@dataclass(frozen=True)
class Network:
    inputs: list[NetworkTensor]
    outputs: list[NetworkTensor]
    layers: list[Layer]
    loops: list[Loop]


def _add_trip_limit(loop: Loop, layer: Any, inputs: list[NetworkTensor], outputs: list[NetworkTensor]) -> None:
    if layer.kind.name in loop.limits:
        raise Error(f"loop {loop.name!r} has two {layer.kind.name} limits; do two loops share that name?")
    loop.limits[layer.kind.name] = inputs[0]


def _add_iterator(loop: Loop, layer: Any, inputs: list[NetworkTensor], outputs: list[NetworkTensor]) -> None:
    loop.iterators.append(Iterator(layer.name, inputs[0], outputs[0], layer.axis, layer.reverse))


def _add_recurrence(loop: Loop, layer: Any, inputs: list[NetworkTensor], outputs: list[NetworkTensor]) -> None:
    if len(inputs) != 2:
        raise Error("a recurrence needs its next value as input 1")
    loop.recurrences.append(Recurrence(layer.name, inputs[0], inputs[1], outputs[0]))


def _add_loop_output(loop: Loop, layer: Any, inputs: list[NetworkTensor], outputs: list[NetworkTensor]) -> None:
    kind = layer.kind.name
    if kind == "LAST_VALUE":
        if not any(recurrence.current is inputs[0] for recurrence in loop.recurrences):
            raise Error("LAST_VALUE must read the output of one of its loop's recurrence layers")
        loop.last_values[outputs[0]] = inputs[0]
    elif len(inputs) != 2:
        raise Error(f"{kind} needs a length as input 1")
    else:
        loop.scans.append(Scan(layer.name, inputs[0], inputs[1], outputs[0], layer.axis, kind == "REVERSE"))


_BOUNDARIES: dict[str, tuple[str, Callable[[Loop, Any, list[NetworkTensor], list[NetworkTensor]], None]]] = {
    "TRIP_LIMIT": ("ITripLimitLayer", _add_trip_limit),
    "ITERATOR": ("IIteratorLayer", _add_iterator),
    "RECURRENCE": ("IRecurrenceLayer", _add_recurrence),
    "LOOP_OUTPUT": ("ILoopOutputLayer", _add_loop_output),
}


class _Reader:
    def __init__(self, trt: ModuleType) -> None:
        self._trt = trt
        self._tensors: dict[str, NetworkTensor] = {}
        self.layers: list[Layer] = []
        self.loops: dict[str, Loop] = {}  # By name, because each look at a loop gives a new Python object.

    def tensor(self, tensor: Any) -> NetworkTensor:
        if tensor.name not in self._tensors:
            self._tensors[tensor.name] = read_tensor(tensor)
        return self._tensors[tensor.name]

    def add(self, layer: Any) -> None:
        kind = self._trt.ILayer.type.fget(layer).name  # Activation and pooling layers give `.type` another meaning.
        if kind not in _BOUNDARIES and kind not in LAYER_KINDS:
            raise Error(f"the simulator does not know {kind} layers; run this network on a GPU")
        outputs = [self.tensor(layer.get_output(i)) for i in range(layer.num_outputs)]
        # get_layer gives a bare ILayer, and setting its class is the only downcast that the bindings offer.
        if kind in _BOUNDARIES:
            trt_class, add_to = _BOUNDARIES[kind]
            layer.__class__ = getattr(self._trt, trt_class)
            loop = self.loops.setdefault(layer.loop.name, Loop(layer.loop.name))
            add_to(loop, layer, [self.tensor(each) for each in numbered_inputs(layer) if each is not None], outputs)
        else:
            known = LAYER_KINDS[kind]
            layer.__class__ = getattr(self._trt, known.trt_class)
            inputs = tuple(None if each is None else self.tensor(each) for each in known.read_inputs(layer))
            self.layers.append(Layer(layer.name, known.make_kernel(layer), inputs, tuple(outputs)))


def read_network(trt: ModuleType, network: Any) -> Network:
    reader = _Reader(trt)
    inputs = [reader.tensor(network.get_input(i)) for i in range(network.num_inputs)]
    for i in range(network.num_layers):
        layer = network.get_layer(i)
        with located(f"layer {layer.name!r}"):
            reader.add(layer)
    outputs = [reader.tensor(network.get_output(i)) for i in range(network.num_outputs)]
    return Network(inputs, outputs, reader.layers, list(reader.loops.values()))
