"""Cuts a model at layers: those that the user names, and those that turn text into ids."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..._errors import Error
from ...schema import Builder, Value
from ...schema.base import STORED_TYPE
from .call import Context, MaskedValue
from .config import Ref
from .layer import Layer, Saved
from .layers.networks import EVERY_OUTPUT, Functional, InputLayer, Network, Node, Results, Sequential, run_nodes
from .version import Version

TEXT_LAYERS = ("TextVectorization", "StringLookup")
Key: TypeAlias = tuple[str, int]  # a layer's name, and which of its calls
Target: TypeAlias = tuple[str, Ref]  # an output's name and its tensor


@dataclass(frozen=True)
class LayerGraph:
    """A Sequential or functional model as calls of layers."""

    inputs: list[tuple[str, Ref, Layer | None]]  # each one's name, its tensor and the layer that declares it
    nodes: dict[Key, Node]
    outputs: list[Target]

    @staticmethod
    def of(model: Network, version: Version) -> "LayerGraph":
        if isinstance(model, Functional):
            nodes, outputs = model.graph(version.major)
            declared = [(name, Ref(layer.saved.name, 0, 0), layer) for name, layer in model.inputs() if layer]
            return LayerGraph(list(declared), nodes, model.named(outputs))
        inputs = [(name, Ref(name, 0, 0), layer) for name, layer in model.inputs()]
        return LayerGraph(inputs, *chained(_flat(model), [ref for _, ref, _ in inputs]))

    def needed(self, inputs: Sequence[str], outputs: Sequence[str] | None) -> tuple[dict[Key, Node], list[Ref]]:
        """The calls that the outputs depend on, short of the inputs, and the tensors that enter those calls."""
        named = list(map(self._key, inputs))
        stops = {*named, *(key for key, node in self.nodes.items() if is_text_front(node.layer))}
        pending, kept, entering = [ref for _, ref in self.targets(outputs)], set(), set()
        while pending:
            ref = pending.pop()
            key = (ref.layer, ref.call)
            if key in stops or key not in self.nodes:
                entering.add(Ref(*key, max(ref.output, 0)))
            elif key not in kept:
                kept.add(key)
                pending += self.nodes[key].refs()
        order = [*named, *((ref.layer, ref.call) for _, ref, _ in self.inputs)]
        for name, key in zip(inputs, named):
            if not any((ref.layer, ref.call) == key for ref in entering):
                raise Error(f"the outputs do not depend on the input {name!r}; leave it out of inputs")
        sources = sorted(entering, key=lambda ref: (self._rank(ref, order), ref.layer, ref.call, ref.output))
        return {key: node for key, node in self.nodes.items() if key in kept}, sources

    def targets(self, names: Sequence[str] | None) -> list[Target]:
        """A name is that of a layer, or a key of the dict that the model returns."""
        keyed = {name: ref for name, ref in self.outputs if name != ref.layer}
        return [(name, keyed.get(name) or Ref(*self._key(name), EVERY_OUTPUT)) for name in names or ()] or self.outputs

    def declared_without_shape(self, ref: Ref) -> Saved:
        """The input at a cut, as far as its layer's settings tell. The example must give the rest."""
        node = self.nodes[ref.layer, ref.call]
        if not is_text_front(node.layer):
            return Saved(kind="InputLayer", name=source_name(ref), dtype="_infer")
        settings = node.layer.saved.entry["config"]
        are_ids = settings.get("output_mode", "int") == "int"
        if node.layer.saved.kind == "TextVectorization":
            shape = [None, settings.get("output_sequence_length") if are_ids else None]
        else:
            sources = [(own.layer, own.call) for own in node.refs()]
            strings = next((each for _, own, each in self.inputs if [(own.layer, own.call)] == sources), None)
            shape = strings.saved.input_shape if strings and are_ids else None  # type: ignore[assignment]
        return Saved(kind="InputLayer", name=ref.layer, input_shape=shape, dtype="int64" if are_ids else "float32")

    def names(self) -> list[str]:
        """Of the inputs and the layers."""
        return list(dict.fromkeys([*(each[0] for each in self.inputs), *(key[0] for key in self.nodes)]))

    def _key(self, name: str) -> Key:
        keys = [(ref.layer, ref.call) for own, ref, _ in self.inputs if name in (own, ref.layer)]
        keys = keys or [key for key in self.nodes if key[0] == name]
        if not keys:
            raise no_such_layer(name, self.names())
        if len(keys) > 1:
            raise Error(f"layer {name!r} is called {len(keys)} times; cut the model at a layer that is called once")
        return keys[0]

    def _rank(self, ref: Ref, order: Sequence[Key]) -> int:
        """Among the inputs, a text layer's ids take the place of the strings that it was given."""
        for _ in range(len(self.nodes) + 1):
            if (key := (ref.layer, ref.call)) in order:
                return order.index(key)
            if key not in self.nodes:
                raise Error(f"the architecture uses an output of layer {ref.layer!r}, which it never makes")
            ref = next(iter(self.nodes[key].refs()), ref)
        return len(order)


class Cut(Network):
    """The calls between some tensors of a model and some others."""

    whole: Network
    sources: list[tuple[str, Layer | None]]
    entering: list[Ref]
    nodes: dict[Key, Any]
    targets: list[Target]
    warnings: list[str]
    _names: list[str]  # of the outputs, once a run has shown how many each layer has

    @classmethod
    def of(cls, model: Network, version: Version, inputs: Sequence[str], outputs: Sequence[str] | None) -> "Cut":
        """The layers need their weights, since the shape at a cut is found by translating what comes before it."""
        graph = LayerGraph.of(model, version)
        nodes, entering = graph.needed(inputs, outputs)
        own = {ref: (name, layer) for name, ref, layer in graph.inputs}
        sources, warnings = [], []
        for ref in entering:
            if ref in own:
                sources.append(own[ref])
                continue
            layer = graph.nodes[ref.layer, ref.call].layer
            made = None if is_text_front(layer) else _made(model, version, ref)
            saved = _declared(ref, made.value) if made else graph.declared_without_shape(ref)
            sources.append((saved.name, InputLayer(saved=saved)))
            warnings += warnings_at(layer, has_mask=bool(made and made.mask is not None))
        layers = [*(layer for _, layer in sources if layer), *(node.layer for node in nodes.values())]
        return cls.model_construct(
            saved=model.saved, layers=layers, whole=model, sources=sources, entering=entering, nodes=nodes,
            targets=graph.targets(outputs), warnings=warnings,
        )  # fmt: skip

    def inputs(self) -> list[tuple[str, Layer | None]]:
        return self.sources

    def has_incidental_shape(self, version: Version) -> bool:
        return self.whole.has_incidental_shape(version)

    def run(self, context: Context, inputs: Sequence[MaskedValue]) -> list[MaskedValue]:
        for warning in self.warnings:
            context.warn(warning)
        named = chosen(run_nodes(context, self.nodes, given(self.entering, inputs)), self.targets)
        for name, output in named:
            if not isinstance(output, MaskedValue):
                raise Error(f"the output of layer {name!r} is not a tensor of real numbers")
        self._names = [name for name, _ in named]
        return [output for _, output in named]

    def named_outputs(self, outputs: Sequence[MaskedValue]) -> list[tuple[str, Value]]:
        return [(name, output.value) for name, output in zip(self._names, outputs)]


def chained(layers: Sequence[Layer], inputs: Sequence[Ref]) -> tuple[dict[Key, Node], list[Target]]:
    """A Sequential's calls and its output."""
    nodes: dict[Key, Node] = {}
    previous = list(inputs)
    for layer in layers:
        key = (layer.saved.name, sum(name == layer.saved.name for name, _ in nodes))
        nodes[key] = Node(layer, [previous[0] if len(previous) == 1 else previous], {})
        previous = [Ref(*key, EVERY_OUTPUT)]
    return nodes, [(ref.layer, ref) for ref in previous]


def given(entering: Sequence[Ref], tensors: Sequence[Any]) -> Results:
    results: Results = {}
    for ref, tensor in sorted(zip(entering, tensors), key=lambda pair: pair[0].output):
        known = results.setdefault((ref.layer, ref.call), [])
        known += [None] * (ref.output - len(known)) + [tensor]
    return results


def chosen(results: Mapping[Key, Sequence[Any]], targets: Collection[Target]) -> list[tuple[str, Any]]:
    return [
        (name, tensor)
        for name, ref in targets
        for index, tensor in enumerate(results[ref.layer, ref.call])
        if ref.output in (index, EVERY_OUTPUT)
    ]


def no_such_layer(name: str, names: Sequence[str]) -> Error:
    shown = names if len(names) <= 40 else [*names[:20], "...", *names[-20:]]
    return Error(f"the model has no layer {name!r} to be cut at; it has {', '.join(shown)}")


def source_name(ref: Ref) -> str:
    return f"{ref.layer}_{ref.output}" if ref.output else ref.layer


def is_text_front(layer: Layer) -> bool:
    return layer.saved.kind in TEXT_LAYERS and not layer.saved.entry["config"].get("invert")


def warnings_at(layer: Layer, *, has_mask: bool) -> list[str]:
    """For a layer whose output becomes an input."""
    name = layer.saved.name
    if is_text_front(layer):
        return [
            f"the text layer {name!r} ({layer.saved.kind}) and all before it are cut off, since an engine holds no "
            f"strings, so the input {name!r} takes its output. Call that layer in Keras to compute it; "
            "its get_vocabulary() lists the tokens in the order of their ids"
        ]
    return [f"the mask that layer {name!r} gives ends at the cut, so padded steps are not skipped"] * has_mask


def _made(model: Network, version: Version, ref: Ref) -> MaskedValue | None:
    """The tensor at a cut, if what comes before it can be translated."""
    builder = Builder()
    try:
        front = Cut.of(model, version, (), [ref.layer]).model_copy(update={"warnings": []})
        shapes = [(layer.port_type, layer.saved.input_shape) for _, layer in front.sources if layer]
        inputs = [MaskedValue(builder.input("x", dtype, shape)) for dtype, shape in shapes if shape]
        return front.run(Context(builder, version), inputs)[ref.output] if len(inputs) == len(front.sources) else None
    except (Error, IndexError):  # the example then gives the shape
        return None


def _declared(ref: Ref, value: Value) -> Saved:
    shape = [size if isinstance(size, int) else None for size in value.shape]
    return Saved(kind="InputLayer", name=source_name(ref), input_shape=shape, dtype=STORED_TYPE[value.kind])


def _flat(model: Layer) -> list[Layer]:
    """A Sequential's layers, with those of Sequentials in it that hold a text layer, so that it can be cut there."""
    found = []
    for layer in model.children():
        if isinstance(layer, Sequential) and any(map(is_text_front, layer.walk())):
            found += _flat(layer)
        elif layer.saved.kind != "InputLayer":
            found.append(layer)
    return found
