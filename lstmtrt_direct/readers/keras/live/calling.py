"""A live model, or the part of it that is wanted, as a function of a flat list of tensors."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...._errors import Error, Unsupported
from ....schema.host_arrays import to_numpy
from ...examples import holds_arrays
from ..cutting import is_text_front
from ..layer import Saved
from .framework import flattened, mapped, own_base, runs_as
from .graphs import LiveGraph, declared_by

Named = list[tuple[str, Any]]


@dataclass(frozen=True)
class LiveCall:
    inputs: list[Saved]
    function: Callable[[Sequence[Any]], Named]
    has_incidental_shape: bool = False  # the inputs' shapes are only those of one call
    warnings: Sequence[str] = ()


def call_of(
    model: Any,
    examples: tuple[Any, ...] | None,
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
    constants: Mapping[str, Any] | None,
) -> LiveCall:
    base = own_base(model, "Sequential", "Functional")
    has_graph = base is not None and bool(getattr(model, "inputs", None))
    if has_graph and runs_as(model, base) and not constants:
        graph = LiveGraph.of_live(model)
        has_text = any(is_text_front(node.layer) for node in graph.nodes.values())
        if inputs or outputs or has_text or own_base(model, "Sequential"):
            declared, function, warnings = graph.part(inputs or (), outputs)
            return LiveCall(declared, function, not has_input(model), warnings)
    elif inputs or outputs:
        raise Unsupported(
            f"{type(model).__name__} has its own call, so it has no graph of layers to cut; "
            "give a model that calls only the layers that you want"
        )
    keywords = {"training": False, **(constants or {})}
    arguments = [_declared_nest(model)] if has_graph else _arguments(model, examples, keywords)
    declared = [each for each in flattened(arguments) if isinstance(each, Saved)]

    def call(tensors: Sequence[Any]) -> Named:
        remaining = iter(tensors)
        given = mapped(lambda each: next(remaining) if isinstance(each, Saved) else each, arguments)
        results = _named(model(*given, **keywords), "output")
        if has_graph and runs_as(model, base) and not isinstance(model.output, dict):
            return [(own._keras_history[0].name, y) for own, (_, y) in zip(flattened(model.output), results)]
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
        arguments = recorded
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
