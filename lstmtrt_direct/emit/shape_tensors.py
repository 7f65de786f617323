"""Size expressions as TensorRT shape tensors, computed from the shapes of the network's inputs."""

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..schema import dims
from ..schema.dims import Dim, Shape

if TYPE_CHECKING:
    from .network import Network


class ShapeTensors:
    def __init__(self, net: "Network") -> None:
        self._net: Network = weakref.proxy(net)  # a cycle would keep the network's weights until a collection
        self._axes: dict[str, tuple[Any, int]] = {}
        self._known: dict[Shape, Any] = {}

    def note_input(self, tensor: Any, shape: Shape) -> None:
        for axis, size in enumerate(shape):
            if isinstance(size, dims.Symbolic) and size.name:
                self._axes.setdefault(size.name, (tensor, axis))

    def of(self, *shape: Dim) -> Any:
        net = self._net
        if shape not in self._known:
            if all(isinstance(size, int) for size in shape):
                tensor = net.constant_tensor(np.array(shape), net.backend.size_type)
            elif len(shape) > 1:
                tensor = net.output(net.definition.add_concatenation([self.of(size) for size in shape]))
            else:
                tensor = dims.fold(shape[0], self._axis_size, self._fixed_size, _Size.__floordiv__, _Size.min).tensor
            self._known[shape] = tensor
        return self._known[shape]

    def _fixed_size(self, size: int) -> "_Size":
        return _Size(self._net, self.of(size))

    def _axis_size(self, name: str) -> "_Size":
        net, key = self._net, (dims.symbol(name),)
        if key not in self._known:
            tensor, axis = self._axes[name]
            shape = net.output(net.definition.add_shape(tensor))
            self._known[key] = net.output(net.definition.add_slice(shape, (axis,), (1,), (1,)))
        return _Size(net, self._known[key])


@dataclass(frozen=True)
class _Size:
    """A shape tensor of one entry."""

    net: "Network"
    tensor: Any

    def __add__(self, other: "_Size") -> "_Size":
        return self._combined(self.net.trt.ElementWiseOperation.SUM, other)

    def __mul__(self, other: "_Size") -> "_Size":
        return self._combined(self.net.trt.ElementWiseOperation.PROD, other)

    def __floordiv__(self, other: "_Size") -> "_Size":
        return self._combined(self.net.trt.ElementWiseOperation.FLOOR_DIV, other)

    def min(self, other: "_Size") -> "_Size":
        return self._combined(self.net.trt.ElementWiseOperation.MIN, other)

    def _combined(self, operation: Any, other: "_Size") -> "_Size":
        layer = self.net.definition.add_elementwise(self.tensor, other.tensor, operation)
        return _Size(self.net, self.net.output(layer))
