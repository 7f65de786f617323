"""A model with the inputs that it is tried on."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..._errors import Error
from ...runtime.overflow import Overflow
from ...runtime.signature import Signature, concrete_shape
from ...schema import Model, ops
from ...schema.base import NDArray, with_sizes
from ...schema.host_arrays import to_numpy
from ..reference import all_values
from .layers import find_layers, time_axes

# One array for each input or output. Its first axis counts the calls, of which only a stateful model gets several.
Stacked: TypeAlias = Sequence[NDArray]


class Trial:
    def __init__(self, model: Model, inputs: Stacked) -> None:
        self.model, self.signature, self.given = model, Signature.of(model), inputs
        if len({len(x) for x in inputs}) != 1 or not len(inputs[0]):
            raise Error(f"the inputs hold {[len(x) for x in inputs]} chunks; give each the same number, 1 or more")
        checked = [self.signature.host_inputs(call) for call in zip(*inputs)]
        self.calls, self.sizes = [arrays for arrays, _ in checked], checked[0][1]
        self.graph = with_sizes(model.graph, self.sizes)
        self.names = [port.name for port in self.signature.user_outputs]
        self.time_axes = time_axes(model)[: len(self.names)]
        self.layers = find_layers(self.graph)
        self.sites = [site for layer in self.layers for site in layer]

    def zero_state(self) -> list[NDArray]:
        return [np.zeros(concrete_shape(port, self.sizes), port.dtype) for port in self.signature.state_inputs]

    @cached_property
    def values(self) -> dict[int, NDArray]:
        """Every value of the first call, by the reference."""
        return all_values(self.graph, [*self.calls[0], *self.zero_state()])

    @cached_property
    def reference(self) -> Stacked:
        results = [[self.values[value] for value in self.graph.outputs]]
        for call in self.calls[1:]:
            values = all_values(self.graph, [*call, *results[-1][len(self.names) :]])
            results.append([values[value] for value in self.graph.outputs])
        return stacked(results)[: len(self.names)]

    def run(self, runner: Callable[..., Any]) -> Stacked:
        results = (_outputs(runner, call) for call in self.calls)
        return stacked([list(result) if isinstance(result, tuple) else [result] for result in results])

    @cached_property
    def fewest_steps(self) -> int | None:
        """The steps that matter, where the data decides that: the source may stop there, while we pad."""
        longest: dict[type, list[int]] = {ops.Decode: [], ops.Recurrent: []}
        for node in self.graph.nodes:
            if isinstance(node.op, ops.Decode):
                longest[ops.Decode].append(int(self.values[node.outputs[1]].max()))
            elif isinstance(node.op, ops.Recurrent) and node.op.padding == "lengths":
                longest[ops.Recurrent].append(int(self.values[node.inputs[1]].max()))
        return min(longest[ops.Decode] or longest[ops.Recurrent], default=None)

    def unpadded(self, ours: Stacked, theirs: Stacked, *, only_padding: bool = True) -> Stacked:
        """Our outputs, without the steps at the end that theirs may leave out."""
        if self.fewest_steps is None or len(ours) != len(theirs):
            return ours
        fewest = self.fewest_steps if only_padding else 1
        return [_cut(y, want.shape, axis, fewest) for y, want, axis in zip(ours, theirs, self.time_axes)]


def _cut(y: NDArray, shape: tuple[int, ...], time_axis: int | None, fewest: int) -> NDArray:
    if time_axis is None or y.ndim != len(shape) or shape[time_axis + 1] < fewest:
        return y
    return y[(slice(None),) * (time_axis + 1) + (slice(shape[time_axis + 1]),)]


def _outputs(runner: Callable[..., Any], inputs: Sequence[NDArray]) -> Any:
    try:
        return runner(*inputs)
    except Overflow as overflow:
        return overflow.outputs


def stacked(calls: Sequence[Sequence[Any]]) -> Stacked:
    return [np.stack([to_numpy(y, "an output") for y in outputs]) for outputs in zip(*calls)]
