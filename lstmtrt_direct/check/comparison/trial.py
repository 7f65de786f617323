"""A model with the inputs that it is tried on."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..._errors import Error
from ...runtime.overflow import Overflow
from ...runtime.signature import Signature, concrete_shape
from ...schema import Model, Node, ops
from ...schema.base import NDArray, with_sizes
from ...schema.host_arrays import to_numpy
from ..reference import all_values, run_graph
from .layers import Site, find_layers, time_axes

# One array for each input or output. Its first axis counts the calls.
Stacked: TypeAlias = Sequence[NDArray]


class Trial:
    """`earlier` holds the inputs of one call before these. It may have other sizes, and its outputs are not kept."""

    def __init__(
        self, model: Model, inputs: Stacked, signature: Signature | None = None, earlier: Sequence[NDArray] = ()
    ) -> None:
        self.model, self.signature, self.given, self.earlier = model, signature or Signature.of(model), inputs, earlier
        if len({len(x) for x in inputs}) != 1 or not len(inputs[0]):
            raise Error(f"the inputs hold {[len(x) for x in inputs]} chunks; give each the same number, 1 or more")
        checked = [self.signature.host_inputs(call) for call in zip(*inputs)]
        self.calls, self.sizes = [arrays for arrays, _ in checked], checked[0][1]
        self.graph = with_sizes(model.graph, self.sizes)
        self.names = [port.name for port in self.signature.user_outputs]

    def __str__(self) -> str:
        shapes = ", ".join(f"{port.name} {x.shape}" for port, x in zip(self.signature.inputs, self.calls[0]))
        shapes += ", after a call of other sizes" if self.earlier else ""
        return f"{shapes}, {len(self.calls)} calls" if len(self.calls) > 1 else shapes

    @cached_property
    def time_axes(self) -> list[int | None]:
        return time_axes(self.model)[: len(self.names)]

    @cached_property
    def layers(self) -> list[tuple[Site, ...]]:
        return find_layers(self.graph)

    @cached_property
    def sites(self) -> list[Site]:
        return [site for layer in self.layers for site in layer]

    @cached_property
    def first_state(self) -> list[NDArray]:
        if self.earlier and self.signature.state_count:
            before = Trial(self.model, [x[None] for x in self.earlier], self.signature)
            return run_graph(before.graph, [*before.calls[0], *before.first_state])[len(self.names) :]
        return [np.zeros(concrete_shape(port, self.sizes), port.dtype) for port in self.signature.state_inputs]

    @cached_property
    def values(self) -> dict[int, NDArray]:
        """Every value of the first call, by the reference."""
        return all_values(self.graph, [*self.calls[0], *self.first_state])

    @cached_property
    def reference(self) -> Stacked:
        state, results = self.first_state, list[list[NDArray]]()
        for call in self.calls:
            alike = (outputs for other, outputs in zip(self.calls, results) if all(map(np.array_equal, call, other)))
            outputs = (None if state else next(alike, None)) or run_graph(self.graph, [*call, *state])
            state = outputs[len(self.names) :]
            results.append(outputs[: len(self.names)])
        return stacked(results)

    def run(self, runner: Callable[..., Any]) -> Stacked:
        results = (_outputs(runner, call) for call in self.calls)
        return stacked([list(result) if isinstance(result, tuple) else [result] for result in results])

    @cached_property
    def fewest_steps(self) -> int | None:
        """The steps that matter, where the data decides that: the source may stop there, while we pad."""
        decoded = [node.outputs[1] for node in self.graph.nodes if isinstance(node.op, ops.Decode)]
        lengths = decoded or [node.inputs[1] for node in self.nodes_with_lengths]
        return min((int(each.max()) for each in self.evaluate(lengths)), default=None)

    @property
    def nodes_with_lengths(self) -> list[Node]:
        nodes = self.graph.nodes
        return [node for node in nodes if isinstance(node.op, ops.Recurrent) and node.op.padding == "lengths"]

    def evaluate(self, values: Sequence[int]) -> list[NDArray]:
        """Some values of the first call, without computing or keeping the others."""
        graph = self.graph.model_copy(update={"outputs": tuple(values)}).pruned()
        return run_graph(graph, [*self.calls[0], *self.first_state])

    def unpadded(self, ours: Stacked, theirs: Stacked, *, only_padding: bool = True) -> Stacked:
        """Our outputs, without the steps at the end that theirs may leave out."""
        alike = [y.shape for y in ours] == [y.shape for y in theirs]
        if alike or len(ours) != len(theirs) or self.fewest_steps is None:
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
    by_output = [[to_numpy(y, "an output") for y in outputs] for outputs in zip(*calls)]
    return [np.stack(outputs) if len(outputs) > 1 else outputs[0][None] for outputs in by_output]  # spares a copy
