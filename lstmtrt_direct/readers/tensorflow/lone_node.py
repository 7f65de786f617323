"""Translates one node outside any graph, as the Keras of TensorFlow 1.14 to 2.3 saves it in a layer's JSON."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from ..._errors import Unsupported
from ...schema import Value
from ...schema.rewriter import substitute
from .declared import TYPE_NAMES
from .facts import GraphFacts
from .graph import TfGraph, TfNode
from .ops import TRANSLATORS, Call
from .pending import lowering
from .reading import Reading
from .variables import Variables

_TYPE_NUMBERS = {f"DT_{name.upper()}": number for number, name in TYPE_NAMES.items()}
_TYPE_NUMBERS |= {"DT_FLOAT": 1, "DT_DOUBLE": 2, "DT_HALF": 19}


class _JsonNode(TfNode):
    def attr(self, name: str, *default: Any) -> Any:
        if not self.attributes.get(name):
            return TfNode(self.name, self.op, (), (), 0, {}).attr(name, *default)
        ((field, value),) = self.attributes[name].items()
        if field == "list":
            return [_decoded(kind, each) for kind, entries in value.items() for each in entries]
        return _decoded(field, value)


def translate_node(op: str, attributes: Mapping[str, Any], inputs: Sequence[Value]) -> list[Value]:
    """The outputs of an op in the table, whose attributes are in protobuf's JSON form."""
    graph = TfGraph([SimpleNamespace(name=op, op=op, input=(), attr={})], "node")
    node = graph.nodes[op] = _JsonNode(op, op, (), (), 0, attributes)
    reading = Reading(graph, Variables(graph, None, ExitStack()), GraphFacts(), {op}, builder=inputs[0].builder)
    translator, call = TRANSLATORS[op], Call(node, reading)
    translator.check_inputs(call, inputs)
    made = translator.function(call, *inputs)
    results = made if isinstance(made, Sequence) else [made]
    tensors = [each for each in results if isinstance(each, Value)]
    if len(tensors) < len(results):
        raise Unsupported(f"{op} is translated only as a part of a TensorFlow graph")
    return substitute(tensors, lowering)


def _decoded(field: str, value: Any) -> Any:
    if field == "s":
        return base64.b64decode(value).decode(errors="replace")
    return int(value) if field == "i" else _TYPE_NUMBERS.get(value) if field == "type" else value
