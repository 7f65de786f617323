"""Constants that take the place of tensors."""

from typing import Any

import numpy as np

from ..._errors import Error
from ...schema.base import STORED_TYPE, NDArray, kind_of, stored
from ..request import typed_value
from .control_flow import PASS_THROUGH
from .declared import describe, port_type, shape_of, type_name
from .facts import GraphFacts
from .graph import TensorRef, TfGraph, TfNode, is_gradient

_SCALING_OPS = ("Mul", "Add", "AddV2", "Identity", "Enter")


def feeds_of(graph: TfGraph, facts: GraphFacts) -> dict[TensorRef, NDArray]:
    """Strings are arrays of bytes objects, as TensorFlow gives them."""
    stated = {graph.tensor(name): value for name, value in (facts.feeds or {}).items()}
    values = keeping_everything(graph) if facts.dropout is False else {}
    return values | {tensor: _as_declared(graph, tensor, value) for tensor, value in stated.items()}


def _as_declared(graph: TfGraph, tensor: TensorRef, value: Any) -> NDArray:
    if type_name(graph, tensor) == "string":
        return np.array(np.char.encode(np.asarray(value, str), "utf-8"), object)
    problem = Error(
        f"the fact feeds gives {value!r:.80} for {describe(graph, tensor)}; give numbers of that type and shape"
    )
    try:
        given = stored(typed_value(value) if isinstance(value, str) else value)
    except (Error, ValueError, TypeError):
        raise problem from None
    name, shape = type_name(graph, tensor), shape_of(graph, tensor)
    with np.errstate(invalid="ignore"):
        array = given.astype(STORED_TYPE[kind_of(port_type(name))]) if name else given
    fits = shape is None or (len(shape) == array.ndim and all(a in (None, b) for a, b in zip(shape, array.shape)))
    if not fits or not np.array_equal(array, given):
        raise problem
    return array


def keeping_everything(graph: TfGraph) -> dict[TensorRef, NDArray]:
    """The rate of every dropout as 0, or its keep probability as 1."""
    draws = [node.name for node in graph.nodes.values() if node.op == "RandomUniform"]
    noise = graph.downstream(draws, lambda node: node.op in _SCALING_OPS)
    found = {}
    for name in noise:
        for reader in graph.consumers[name]:
            compares = reader.op == "GreaterEqual"
            others = [each for each in (reader if compares else graph[name]).inputs if each.node not in noise]
            if (compares or reader.op == "Floor") and len(others) == 1:
                setting = graph.behind(others[0], PASS_THROUGH)
                if len(graph.consumers[setting.name]) > 1:  # it must also be what the kept entries are scaled by
                    found[TensorRef(setting.name)] = stored(0.0 if compares else 1.0)
                elif not compares and (divisors := _divisors(graph, reader, setting)):
                    found |= dict.fromkeys([TensorRef(setting.name), *divisors], stored(1.0))
    return found


def _divisors(graph: TfGraph, mask: TfNode, keep: TfNode) -> list[TensorRef]:
    """Variational dropout scales by a second constant with the keep probability."""
    products = (node for node in graph.consumers[mask.name] if node.op == "Mul" and not is_gradient(node))
    scaled = (graph[each] for node in products for each in node.inputs)
    divisors = (graph[node.input(1)] for node in scaled if node.op in ("RealDiv", "Div"))
    return [
        TensorRef(node.name)
        for node in divisors
        if node.op == keep.op == "Const" and node.attr("value") == keep.attr("value")
    ]
