"""Folds dropout away. Its noise is followed as an interval, until a comparison or a floor makes it certain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...._errors import Unsupported
from ....schema import Dim, Value, compose
from ....schema.matching import uniform
from ..declared import shape_of
from ..graph import SOURCES, TensorRef, all_inputs, is_gradient
from ..shapes import sizes_in
from .table import Call, Result, Special, translates


@dataclass(frozen=True)
class Noise(Special):
    """Random entries in [low, high)."""

    shape: tuple[Dim, ...]
    low: float = 0.0
    high: float = 1.0

    def refusal(self, call: Call) -> str:
        graph = call.reading.graph
        sources = graph.upstream(
            [TensorRef(call.node.name)], lambda node: (*all_inputs(node), *map(TensorRef, node.controls))
        )
        switches = [
            f"{str(tensor)!r}: ..."
            for tensor in sources
            if graph[tensor].op in (*SOURCES, "PlaceholderWithDefault") and not shape_of(graph, tensor)
        ]
        if not switches:
            return "dropout or other noise is switched on, at a constant rate. Turn dropout off with dropout=False"
        feeds = ", ".join(switches)
        return (
            f"dropout or other noise is switched on. Turn it off with the fact feeds={{{feeds}}} (a keep probability "
            "of 1.0, a rate of 0.0, a training flag of False) or, if its rate is a constant, with dropout=False"
        )

    def through(self, call: Call, inputs: Sequence[Result]) -> Result:
        number = next((uniform(each) for each in inputs if isinstance(each, Value) and not each.rank), None)
        op = call.node.op
        if op == "Floor" and self.high <= math.floor(self.low) + 1:
            return _mask(call, self, float(math.floor(self.low)))
        if number is not None:
            if op in ("Add", "AddV2"):
                return replace(self, low=self.low + number, high=self.high + number)
            if op == "Mul" and number > 0:
                return replace(self, low=self.low * number, high=self.high * number)
            if inputs[0] is self and (
                (op == "GreaterEqual" and self.low >= number) or (op == "Less" and self.high <= number)
            ):
                return _mask(call, self, True)
        raise Unsupported(self.refusal(call))


@translates("RandomUniform")
def random_uniform(call: Call, shape: Value) -> Noise:
    return Noise(tuple(sizes_in(shape, "the shape of the noise")))


def _mask(call: Call, noise: Noise, entry: float) -> Value:
    graph = call.reading.graph
    copies = graph.downstream([call.node.name], lambda node: node.op == "Cast")
    readers = (node for name in copies for node in graph.consumers[name] if not is_gradient(node))
    if all(node.op in ("Cast", "Mul") for node in readers):
        return call.builder.constant(entry)  # its shape may hold a batch size that a beam search does not keep
    return compose.full(call.builder, [*map(call.reading.loosened, noise.shape[:1]), *noise.shape[1:]], entry)
