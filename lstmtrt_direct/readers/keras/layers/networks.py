"""Sequential and functional models, at the top or nested."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

from pydantic import Field

from ...._errors import Error
from ....schema import Value
from ....schema.base import kind_of
from ..call import Call, Context, MaskedValue
from ..config import Ref, as_ref, with_refs
from ..layer import Child, Layer, Simple
from ..nests import leaves, map_leaves
from ..table import translates
from ..version import Version
from .recurrent import Recurrence

T = TypeVar("T")
EVERY_OUTPUT = -1  # in a Ref
Results: TypeAlias = dict[tuple[str, int], list[Any]]  # by the name of a layer and the number of its call


@translates("Models", "InputLayer")
class InputLayer(Simple):
    """Inside a nested model, it fits what it is given to what it declares."""

    keeps_mask = True
    sparse: Literal[False, None] = False
    ragged: Literal[False, None] = False
    optional: Literal[False, None] = False

    def compute(self, x: Value, context: Context) -> Value:
        shape = self.saved.input_shape or []
        if x.rank == len(shape) + 1 and x.shape[-1] == 1:
            x = x.squeeze(-1)
        elif x.rank == len(shape) - 1 and shape[-1] == 1:
            x = x.unsqueeze(-1)
        return x.cast(kind_of(self.port_type))


class Network(Layer):
    runs_code: ClassVar[bool] = False
    layers: list[Child] = Field(min_length=1)

    def inputs(self) -> list[tuple[str, Layer | None]]:
        """Each input's name, and the layer that declares its shape and type."""
        raise NotImplementedError

    def run(self, context: Context, inputs: Sequence[MaskedValue]) -> list[MaskedValue]:
        raise NotImplementedError

    def named_outputs(self, outputs: Sequence[MaskedValue]) -> list[tuple[str, Value]]:
        raise NotImplementedError

    def has_incidental_shape(self, version: Version) -> bool:
        """Whether the batch size and the length of its inputs are only those of its first call."""
        return False

    def is_stateful(self) -> bool:
        return any(isinstance(layer, Recurrence) and layer.stateful for layer in self.walk())

    def is_time_major(self) -> bool:
        return any(isinstance(layer, Recurrence) and layer.time_major for layer in self.walk())

    def parts(self) -> Mapping[str, Sequence[Layer]]:
        return {"layers": self.layers}

    def place(self, context: Context) -> str:
        return ""  # the places of its layers hold its name

    def translate(self, call: Call) -> list[MaskedValue]:
        names = [name for name, _ in self.inputs()]
        match call.args:
            case [dict(by_name)] if set(by_name) == set(names):
                call.args = [[by_name[name] for name in names]]
        return self.run(call.context, call.tensors)


@translates("Models", "Sequential")
class Sequential(Network):
    def input_layer(self) -> Layer | None:
        return self.layers[0].input_layer() or super().input_layer()

    def inputs(self) -> list[tuple[str, Layer | None]]:
        first = self.layers[0]
        if isinstance(first, Functional):
            return first.inputs()
        return [(first.saved.name + ("" if first.saved.kind == "InputLayer" else "_input"), self.input_layer())]

    def has_incidental_shape(self, version: Version) -> bool:
        """Keras gives a Sequential with no Input one like its first batch, and runs it on any other all the same."""
        first, *others = self.layers
        if isinstance(first, Network):
            return False
        if "has_input" in self.saved.entry:  # a live model knows
            return not self.saved.entry["has_input"]
        if not isinstance(first, InputLayer):
            return first.input_layer() is None and self.input_layer() is not None
        if version.major == 3:
            return bool(first.saved.input_shape and first.saved.input_shape[0])
        return bool(others) and first.saved.name == f"{others[0].saved.name}_input" and not others[0].input_layer()

    def run(self, context: Context, inputs: Sequence[MaskedValue]) -> list[MaskedValue]:
        tensors = list(inputs)
        for layer in self.layers:
            tensors = layer(context, [tensors[0] if len(tensors) == 1 else tensors])
        return tensors

    def named_outputs(self, outputs: Sequence[MaskedValue]) -> list[tuple[str, Value]]:
        return [(self.layers[-1].saved.name, output.value) for output in outputs]


@dataclass(frozen=True)
class Node:
    """One call of a layer, with Refs in place of tensors."""

    layer: Layer
    args: list[Any]
    kwargs: dict[str, Any]

    def refs(self) -> list[Ref]:
        return [each for each in leaves([self.args, self.kwargs]) if isinstance(each, Ref)]


@translates("Models", "Functional", "Model")
class Functional(Network):
    input_layers: list[Any] | dict[str, Any]
    output_layers: list[Any] | dict[str, Any]

    def inputs(self) -> list[tuple[str, Layer | None]]:
        by_name = {layer.saved.name: layer for layer in self.layers}
        ends = sorted(_ends(self.input_layers, "input"), key=lambda end: end[0])
        if not all(ref.layer in by_name and by_name[ref.layer].saved.kind == "InputLayer" for _, _, ref in ends):
            raise Error(f"the inputs of {self} are not all input layers")
        return [(name, by_name[ref.layer]) for _, name, ref in ends]

    def named_outputs(self, outputs: Sequence[MaskedValue]) -> list[tuple[str, Value]]:
        return self.named([output.value for output in outputs])

    def named(self, outputs: Sequence[T]) -> list[tuple[str, T]]:
        """A dict's entries come as they were written, which is how predict gives them."""
        ends = list(_ends(self.output_layers, "output"))
        by_path = dict(zip(sorted(path for path, _, _ in ends), outputs))
        return [(name, by_path[path]) for path, name, _ in ends]

    def run(self, context: Context, inputs: Sequence[MaskedValue]) -> list[MaskedValue]:
        declared = [layer for _, layer in self.inputs() if layer]
        if len(inputs) != len(declared):
            raise Error(f"{self} takes {len(declared)} input(s), but is given {len(inputs)}")
        results = {(layer.saved.name, 0): layer(context, [x]) for layer, x in zip(declared, inputs)}
        nodes, outputs = self.graph(context.version.major)
        results = run_nodes(context, nodes, results)
        found = [_looked_up(results, ref) for ref in outputs]
        if not all(isinstance(each, MaskedValue) for each in found):
            raise Error(f"an output of {self} is a shape, not a tensor")
        return found

    def graph(self, major: int) -> tuple[dict[tuple[str, int], Node], list[Ref]]:
        """The calls, by layer name and the number that Refs give them, and the model's outputs."""
        if len({layer.saved.name for layer in self.layers}) < len(self.layers):
            raise Error(f"two layers of {self} have the same name")
        calls = {layer.saved.name: _nodes(layer) for layer in self.layers}
        outputs = [ref for _, _, ref in sorted(_ends(self.output_layers, "output"), key=lambda end: end[0])]
        # Most nested models count their own construction as call 0: in Keras 3 only in the list of outputs.
        first = dict.fromkeys(calls, 0)
        if major == 3:
            nested = {layer.saved.name for layer in self.layers if isinstance(layer, Functional)}
            outputs = [replace(ref, call=ref.call - 1) if ref.layer in nested else ref for ref in outputs]
        else:
            refs = [*outputs, *(ref for nodes in calls.values() for node in nodes for ref in node.refs())]
            from_zero = {ref.layer for ref in refs if ref.call == 0}
            first.update({name: 1 for name in calls if name not in from_zero})
        return {(name, n): node for name in calls for n, node in enumerate(calls[name], first[name])}, outputs


def run_nodes(context: Context, nodes: Mapping[tuple[str, int], Node], given: Results) -> Results:
    """The outputs of every call, starting from those that are given."""
    results = dict(given)
    for key in _in_order(nodes):
        node = nodes[key]
        args, kwargs = map_leaves(partial(_looked_up, results), [node.args, node.kwargs])
        results[key] = node.layer(context, args, kwargs)
    return results


def _looked_up(results: Results, item: Any) -> Any:
    if not isinstance(item, Ref):
        return item
    found = results.get((item.layer, item.call), [])
    if item.output == EVERY_OUTPUT and found:
        return found[0] if len(found) == 1 else found
    if not 0 <= item.output < len(found):
        raise Error(f"the architecture uses output {item.output} of layer {item.layer!r}, which it never makes")
    return found[item.output]


def _ends(nest: Any, side: str) -> Iterator[tuple[tuple[Any, ...], str, Ref]]:
    """The inputs or outputs as written: each one's path in the nest, its name and its tensor."""
    if ref := as_ref(nest):
        yield (), ref.layer, ref
    elif isinstance(nest, dict | list) and nest:
        for key, part in nest.items() if isinstance(nest, dict) else enumerate(nest):
            for path, name, ref in _ends(part, side):
                yield (key, *path), key if isinstance(key, str) and not path else name, ref
    else:
        raise Error(f"the architecture gives {repr(nest)[:60]} as an {side}; expected [layer, call, output]")


def _nodes(layer: Layer) -> list[Node]:
    inbound = layer.saved.entry.get("inbound_nodes", [])
    if not isinstance(inbound, list):
        raise Error(f"the inbound_nodes of {layer} are not a list")
    return [_node(layer, node) for node in inbound if node]


def _node(layer: Layer, node: Any) -> Node:
    match node:
        case {"args": list(args), "kwargs": dict(kwargs)}:
            return Node(layer, args, kwargs)
    # Keras 2 gives the first argument, and repeats the keyword arguments in each of its tensors.
    keywords: dict[str, Any] = {}

    def first_argument(item: Any) -> Any:
        match item:
            case [str(name), int(), value, *rest]:
                keywords.update(with_refs(rest[0]) if rest and isinstance(rest[0], dict) else {})
                return value if name == "_CONSTANT_VALUE" else as_ref(item)
            case dict():
                return {key: first_argument(part) for key, part in item.items()}
        return [first_argument(part) for part in item] if isinstance(item, list) else item

    return Node(layer, [first_argument(node)], keywords)


def _in_order(nodes: Mapping[tuple[str, int], Node]) -> Iterator[tuple[str, int]]:
    """Each call after those that it needs, and otherwise as listed, which is the order in which Keras runs them."""
    position = {key: index for index, key in enumerate(nodes)}
    sorter = TopologicalSorter(
        {key: {(ref.layer, ref.call) for ref in node.refs()} & nodes.keys() for key, node in nodes.items()}
    )
    try:
        sorter.prepare()
    except CycleError as error:
        raise Error(f"layer {error.args[1][0][0]!r} depends on its own output") from None
    ready: list[tuple[int, tuple[str, int]]] = []
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, (position[key], key))
        _, key = heapq.heappop(ready)
        yield key
        sorter.done(key)
