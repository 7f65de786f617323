"""The calls of a live Sequential or functional model, so that a part of it can be run on the framework's tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..config import Ref, is_keras_own
from ..cutting import TEXT_LAYERS, Key, LayerGraph, chained, chosen, given, is_text_front, source_name, warnings_at
from ..layer import Layer, Saved
from ..layers.networks import InputLayer, Node, run_nodes
from .framework import flattened, mapped, mask_of, own_base, runs_as

Named: TypeAlias = list[tuple[str, Any]]


@dataclass(frozen=True)
class LiveCall:
    """A live model, or the part of it that is wanted, as a function of a flat list of tensors."""

    inputs: list[Saved]
    function: Callable[[Sequence[Any]], Named]
    has_incidental_shape: bool = False  # the inputs' shapes are only those of one call
    warnings: Sequence[str] = ()


class LiveNode(Layer):
    """One call of a live layer."""

    apply: Callable[[list[Any]], Any]  # takes the call's tensors, flat
    made: list[Any]  # Keras's symbolic tensors for its outputs

    def __call__(self, context: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> list[Any]:
        return flattened(self.apply(list(args)))


@dataclass(frozen=True)
class LiveGraph(LayerGraph):
    @classmethod
    def of_live(cls, model: Any) -> "LiveGraph":
        keys = {id(tensor): key for key, tensor in _entries(getattr(model, "input", None))}
        inputs = []
        for tensor in model.inputs:
            name = keys.get(id(tensor)) or tensor._keras_history[0].name
            inputs.append((name, _ref(tensor), InputLayer(saved=declared_by(name, tensor))))
        if own_base(model, "Sequential"):
            links = [_link(layer) for layer in _flat(model)]
            return cls(list(inputs), *chained(links, [ref for _, ref, _ in inputs]))
        nodes: dict[Key, Node] = {}
        pending, entries = list(model.outputs), {ref for _, ref, _ in inputs}
        while pending:
            tensor = pending.pop()
            if (ref := _ref(tensor)) not in entries and (ref.layer, ref.call) not in nodes:
                nodes[ref.layer, ref.call], tensors = _node(*tensor._keras_history[:2])
                pending += tensors
        named = _entries(model.output) or [(each._keras_history[0].name, each) for each in model.outputs]
        return cls(list(inputs), dict(reversed(nodes.items())), [(name, _ref(tensor)) for name, tensor in named])

    def part(self, inputs: Sequence[str], outputs: Sequence[str] | None, *, has_incidental_shape: bool) -> LiveCall:
        nodes, entering = self.needed(inputs, outputs)
        own = {ref: layer.saved for _, ref, layer in self.inputs if layer}
        declared, warnings = [], []
        for ref in entering:
            if ref in own:
                declared.append(own[ref])
                continue
            layer = self.nodes[ref.layer, ref.call].layer
            assert isinstance(layer, LiveNode)
            made = layer.made[ref.output] if layer.made else None
            if is_text_front(layer) or made is None:
                declared.append(self.declared_without_shape(ref))
            else:
                declared.append(declared_by(source_name(ref), made))
            warnings += warnings_at(layer, has_mask=mask_of(made) is not None)

        def function(tensors: Sequence[Any]) -> Named:
            return chosen(run_nodes(None, nodes, given(entering, tensors)), self.targets(outputs))  # type: ignore[arg-type]

        return LiveCall(declared, function, has_incidental_shape, warnings)


def declared_by(name: str, tensor: Any) -> Saved:
    return Saved(
        kind="InputLayer", name=name, input_shape=list(tensor.shape), dtype=getattr(tensor.dtype, "name", tensor.dtype)
    )


def _entries(nest: Any) -> list[tuple[str, Any]]:
    return [(key, tensor) for key, part in nest.items() for tensor in flattened(part)] if isinstance(nest, dict) else []


def _ref(tensor: Any) -> Ref:
    layer, call, output = tensor._keras_history
    return Ref(layer.name, call, output)


def _is_symbolic(item: Any) -> bool:
    return hasattr(item, "_keras_history")


def _node(layer: Any, index: int) -> tuple[Node, list[Any]]:
    """A call, and the symbolic tensors that it takes."""
    call = layer._inbound_nodes[index]
    is_keras_3 = hasattr(call, "arguments")
    args, kwargs = (call.arguments.args, call.arguments.kwargs) if is_keras_3 else (call.call_args, call.call_kwargs)
    tensors = list(filter(_is_symbolic, flattened([args, kwargs])))

    def apply(real: list[Any]) -> Any:
        remaining = iter(real)
        own_args, own_kwargs = mapped(lambda each: next(remaining) if _is_symbolic(each) else each, [args, kwargs])
        return _infer(layer, *own_args, **own_kwargs)

    made = LiveNode(saved=saved_of(layer), apply=apply, made=flattened(call.outputs))
    return Node(made, list(map(_ref, tensors)), {}), tensors


def _link(layer: Any) -> LiveNode:
    calls = layer._inbound_nodes
    made = flattened(calls[-1].outputs) if calls else []
    return LiveNode(saved=saved_of(layer), apply=lambda real: _infer(layer, real[0]), made=made)


def _infer(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An operation of Keras 3 is not a layer, and knows nothing of training."""
    if hasattr(layer, "trainable_weights") and not kwargs.get("training") and len(args) == 1:
        kwargs["training"] = False
    return layer(*args, **kwargs)


def saved_of(layer: Any) -> Saved:
    is_text = type(layer).__name__ in TEXT_LAYERS and is_keras_own(type(layer).__module__)
    return Saved(kind=type(layer).__name__, name=layer.name, entry={"config": layer.get_config() if is_text else {}})


def _flat(model: Any) -> list[Any]:
    """As `cutting` flattens a Sequential."""
    found = []
    for layer in model.layers:
        is_chain = runs_as(layer, own_base(layer, "Sequential"))
        has_text = is_chain and any(type(each).__name__ in TEXT_LAYERS for each in layer._flatten_layers())
        found += _flat(layer) if has_text else [layer]
    return found
