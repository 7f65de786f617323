"""How a live model is called: its arguments, and the part of it that is wanted."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...._errors import Error, Unsupported
from ....schema.host_arrays import to_numpy
from ...examples import holds_arrays
from ..cutting import is_text_front
from ..layer import Layer, Saved
from .framework import Keras, flattened, mapped, own_base, runs_as
from .graphs import LiveCall, LiveGraph, Named, declared_by, saved_of


def call_of(
    model: Any,
    examples: tuple[Any, ...] | None,
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
    constants: Mapping[str, Any] | None,
) -> LiveCall:
    names = [*(inputs or ()), *(outputs or ())]
    if is_cut_inside(model, names) or (names and constants):
        return _inner_part(model, examples, inputs or (), outputs or (), constants)
    graph = None if constants else _graph_of(model)
    if graph and (inputs or outputs or _text_layers(model) or own_base(model, "Sequential")):
        return graph.part(inputs or (), outputs, has_incidental_shape=not has_input(model))
    return _whole(model, examples, constants)


def is_cut_inside(model: Any, names: Sequence[str]) -> bool:
    """Whether a layer with one of these names, or a text layer, lies deeper than the model's own graph of layers."""
    wanted = [*names, *_text_layers(model)]
    if not wanted or (graph := _graph_of(model)) is None:
        return bool(wanted)
    deeper = {layer.name for layer in model._flatten_layers()} - {*graph.names(), *(name for name, _ in graph.outputs)}
    deeper -= {ref.layer for _, ref, _ in graph.inputs}
    return not deeper.isdisjoint(wanted)


def _graph_of(model: Any) -> LiveGraph | None:
    is_graph = runs_as(model, own_base(model, "Sequential", "Functional")) and getattr(model, "inputs", None)
    return LiveGraph.of_live(model) if is_graph else None


def _text_layers(model: Any) -> list[str]:
    found = [layer for layer in model._flatten_layers() if is_text_front(Layer(saved=saved_of(layer)))]
    held = {id(part) for layer in found for part in layer._flatten_layers(include_self=False)}
    return [layer.name for layer in found if id(layer) not in held]


def _inner_part(
    model: Any,
    examples: tuple[Any, ...] | None,
    inputs: Sequence[str],
    outputs: Sequence[str],
    constants: Mapping[str, Any] | None,
) -> LiveCall:
    if (backend := Keras.of(model).backend) != "tensorflow":
        if not (inputs or outputs):
            return _whole(model, examples, constants)
        raise Unsupported(
            f"a subclassed or nested model is cut at its layers on the tensorflow backend only, and this is {backend}; "
            "give a model that calls only the layers that you want"
        )
    from .inner_cuts import cut_inside

    def as_strings(call: LiveCall) -> LiveCall:
        return replace(call, inputs=[each.model_copy(update={"dtype": "string"}) for each in call.inputs])

    # The examples are those of the part, which may or may not have the inputs of the whole.
    wholes = []
    for own in [None] if examples is None else [None, examples] if inputs else [examples, None]:
        with suppress(Error):
            wholes.append(_whole(model, own, constants))
    wholes = wholes or [_whole(model, examples, constants)]
    failures = []
    for whole in [*wholes, *(map(as_strings, wholes[-1:]) if _text_layers(model) else ())]:
        try:
            return cut_inside(model, whole, inputs, outputs)
        except Error as error:
            failures.append(error)
    raise failures[0]


def _whole(model: Any, examples: tuple[Any, ...] | None, constants: Mapping[str, Any] | None) -> LiveCall:
    base = own_base(model, "Sequential", "Functional")
    has_graph = base is not None and bool(getattr(model, "inputs", None))
    keywords = {"training": False, **(constants or {})}
    arguments = [_declared_nest(model)] if has_graph else _arguments(model, examples, keywords)
    declared = [each for each in flattened(arguments) if isinstance(each, Saved)]

    def call(tensors: Sequence[Any]) -> Named:
        remaining = iter(tensors)
        given = mapped(lambda each: next(remaining) if isinstance(each, Saved) else each, arguments)
        results = _named(model(*given, **keywords), "output")
        if has_graph and runs_as(model, base) and not isinstance(_output_nest(model), dict):
            return [(own._keras_history[0].name, y) for own, (_, y) in zip(flattened(_output_nest(model)), results)]
        return results

    return LiveCall(declared, call, not has_graph or not has_input(model))


def has_input(model: Any) -> bool:
    """False of a Sequential that took its input's shape from its first call."""
    if own_base(model, "Sequential") is None:
        return True
    if hasattr(model, "_has_explicit_input_shape"):
        return bool(model._has_explicit_input_shape)
    # Keras 3 makes an InputLayer on the first call. Only the order in which it met the layers gives that away.
    _, met = model._tracker.config["layers"]
    batch_sizes = [tensor.shape[0] for tensor in getattr(model, "inputs", None) or ()]
    return type(met[0]).__name__ == "InputLayer" or None in batch_sizes  # as after build((None, ...))


def _output_nest(model: Any) -> Any:
    return model.outputs if own_base(model, "Sequential") else model.output


def _declared_nest(model: Any) -> Any:
    """Keras sorts a dict of inputs by its keys."""
    nest = model.inputs[0] if own_base(model, "Sequential") else model.input
    if isinstance(nest, dict):
        return {key: mapped(lambda tensor, key=key: declared_by(key, tensor), nest[key]) for key in sorted(nest)}  # type: ignore[misc]
    return mapped(lambda tensor: declared_by(tensor._keras_history[0].name, tensor), nest)


def _arguments(model: Any, examples: tuple[Any, ...] | None, keywords: Mapping[str, Any]) -> list[Any]:
    """The positional arguments of a subclassed model, with a declaration in the place of each tensor."""
    parameters = inspect.signature(model.call).parameters
    names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names = [name for name in names if name not in ("training", "mask", *keywords)] or ["inputs"]
    recorded = _recorded(model)
    if examples is None:
        if not any(flattened(recorded)):
            raise Error(f"{type(model).__name__} does not record its inputs; give example_inputs")
        # Keras 3 may record the first argument alone.
        required = [
            name for name in names if name in parameters and parameters[name].default is inspect.Parameter.empty
        ]
        arguments = [*recorded, *(Saved(kind="InputLayer", name="", dtype="_infer") for _ in required[len(recorded) :])]
    else:
        arguments = mapped(_declared_example, list(examples), lambda item: not holds_arrays(item) and item != [])
        flat = flattened(arguments)
        if recorded and arguments == flat and len(flattened(recorded[0])) == len(flat):
            remaining = iter(flat)  # they are the parts of the first argument
            arguments = [mapped(lambda _: next(remaining), recorded[0])]
        elif len(arguments) > len(names) == 1:
            arguments = [arguments]
    for name, argument in zip([*names, *["inputs"] * len(arguments)], arguments):
        for own, declared in _named(argument, name):
            declared.name = own
    return arguments


def _declared_example(example: Any) -> Saved | None:
    if example is None:
        return None
    array = to_numpy(example, "an example input")
    dtype = "float32" if array.dtype.kind == "f" else array.dtype.name
    return Saved(kind="InputLayer", name="", input_shape=list(array.shape), dtype=dtype)


def _recorded(model: Any) -> list[Any]:
    """The arguments of the first call. Keras 3 keeps their shapes, but not their types."""
    if hasattr(model, "save_spec"):
        arguments, _ = model.save_spec() or ([], {})
        return list(mapped(lambda spec: None if spec is None else declared_by("", spec), arguments))

    def is_shape(item: Any) -> bool:
        return isinstance(item, tuple | list) and all(size is None or isinstance(size, int) for size in item)

    shapes = list((getattr(model, "_build_shapes_dict", None) or {}).values())
    return [
        mapped(lambda shape: shape and Saved(kind="InputLayer", name="", input_shape=list(shape)), each, is_shape)
        for each in shapes
    ]


def _named(nest: Any, name: str) -> Named:
    """The leaves other than None, each under the key of the dict that holds it, or else under `name`."""

    def walk(item: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(item, dict | list | tuple):
            for key, part in item.items() if isinstance(item, dict) else ((name, part) for part in item):
                yield from walk(part, str(key))
        elif item is not None:
            yield name, item

    return list(walk(nest, name))
