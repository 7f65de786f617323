"""The table from a kind of layer to the NumPy function that computes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..._errors import Error
from .tensors import Array

# Takes a layer's inputs, None for one that is unset, and gives its output, or a tuple where it has several.
Kernel = Callable[..., Any]
# Reads the settings of a TensorRT layer. The kernel that it returns never calls TensorRT.
KernelMaker = Callable[[Any], Kernel]
# Gives a TensorRT layer's input tensors, in the order in which its kernel takes them.
InputReader = Callable[[Any], list[Any]]
T = TypeVar("T")


@dataclass(frozen=True)
class LayerKind:
    trt_class: str
    make_kernel: KernelMaker
    read_inputs: InputReader


LAYER_KINDS: dict[str, LayerKind] = {}


def numbered_inputs(layer: Any) -> list[Any]:
    return [layer.get_input(i) for i in range(layer.num_inputs)]


def simulates(
    layer_type: str, trt_class: str, read_inputs: InputReader = numbered_inputs
) -> Callable[[KernelMaker], KernelMaker]:
    def register(make_kernel: KernelMaker) -> KernelMaker:
        if layer_type in LAYER_KINDS:
            raise ValueError(f"{layer_type} is registered twice")
        LAYER_KINDS[layer_type] = LayerKind(trt_class, make_kernel, read_inputs)
        return make_kernel

    return register


def choose(table: Mapping[str, T], setting: Any) -> T:
    """Look an enum up by name, since the classes and numbers differ between versions of TensorRT."""
    if setting.name not in table:
        raise Error(f"the simulator does not know {setting}; it knows {', '.join(table)}")
    return table[setting.name]


def read_weights(weights: Any) -> Array:
    if not isinstance(weights, np.ndarray):
        raise Error(f"weights of type {weights.dtype.name} cannot be read back; cast a float32 constant instead")
    return weights


def check_same_rank(*operands: Array) -> None:
    """TensorRT broadcasts axes of size 1, but never adds axes."""
    rank = operands[0].ndim
    for operand in operands:
        if operand.ndim != rank:
            raise Error(f"its inputs must have one rank, but have shapes {[x.shape for x in operands]}")


def sizes_of(static: tuple[int, ...] | None, dynamic: Array | None) -> tuple[int, ...]:
    """A setting that is either fixed or given by a shape tensor."""
    if dynamic is not None:
        return tuple(dynamic.tolist())
    if static is None:
        raise Error("a size is set neither on the layer nor by an input")
    return static
