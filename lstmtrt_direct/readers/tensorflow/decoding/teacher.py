"""Makes a search out of a decoder that a training graph feeds the right answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ...._errors import Error, Unsupported
from ....passes.decoding.search import ended_beams
from ....schema import Dim, Value, compose, dims
from ..facts import GraphFacts
from ..graph import TensorRef, TfGraph, TfNode, entry_inputs
from ..loops.body import Body
from ..ops import Result
from ..scope import Scope
from ..shapes import known, number_in
from .head import Head
from .layout import tables_of
from .step import Search, Step, decode

OUTPUTS = ("ids", "lengths", "logits", "scores")
Enter = Callable[[Value], Value]


@dataclass(frozen=True)
class Teacher(ABC):
    """Where tokens enter a decoder, and where logits leave it."""

    place: str
    lookup: TfNode
    tokens: TensorRef
    stacked: TensorRef  # the decoder's outputs, at which its head begins
    head: Head

    @property
    def roots(self) -> list[TensorRef]:
        """The tensors that the search is made from."""
        return [self.head.last, *self.head.projection]

    @property
    def stops(self) -> list[TensorRef]:
        """Those that depend on the right answers, and that the search replaces."""
        return [self.tokens]

    @property
    def steps(self) -> int | None:
        """How many the graph takes, if that is fixed."""
        return None

    @abstractmethod
    def traced(self, scope: Scope, rows: Dim | None, enter: Enter) -> tuple[Body, Step]:
        """One step. Whatever comes from outside the decoder goes through `enter`."""

    def encoder_tensors(self, graph: TfGraph, cuts: Collection[TensorRef]) -> list[TensorRef]:
        """All that the logits are made from, apart from the targets."""
        stops = set(self.stops)
        return [each for each in graph.upstream(self.roots, entry_inputs, {*cuts, *stops}) if each not in stops]

    def projected(self, scope: Scope, last: Value, rows: Dim) -> Value:
        """The logits (rows, vocabulary), from the head's last tensor."""
        logits = last.reshape(rows, last.shape[-1])
        if not self.head.projection:
            return logits
        weights, bias = map(scope.value, self.head.projection)
        return logits @ weights.swap(0, 1) + bias

    def max_length(self, facts: GraphFacts) -> int:
        """Checks that the facts of the search are stated."""
        stated = {
            "start_token": facts.start_token,
            "end_token": facts.end_token,
            "max_length": facts.max_length or self.steps,
        }
        if missing := [name for name, value in stated.items() if value is None]:
            raise Error(
                "this is a training graph, whose decoder is fed the right answers and so does not record how to "
                f"decode. State {', '.join(missing)} as facts, and beam_width for a beam search"
            )
        return stated["max_length"] or 0


def decode_taught(scope: Scope, teacher: Teacher) -> dict[str, Value]:
    """The decoder's outputs by name."""
    facts = scope.reading.facts
    max_length = teacher.max_length(facts)
    assert facts.start_token is not None and facts.end_token is not None
    if facts.length_penalty and not facts.beam_width:
        raise Error("the fact length_penalty is for a beam search; state beam_width too")
    body, step = teacher.traced(scope, None, lambda value: value)
    batch = step.logits.shape[0]
    if facts.beam_width:
        body, step = teacher.traced(scope, batch * facts.beam_width, _tiler(batch, facts.beam_width))
    _check_vocabulary(scope, teacher, dims.fixed(step.logits.shape[1]), facts.start_token)
    start, limit = (scope.builder.constant(number) for number in (facts.start_token, max_length))
    search = Search(
        start.broadcast(batch),
        limit,
        facts.end_token,
        max_length,
        facts.beam_width or None,
        facts.length_penalty or 0.0,
    )
    ids, lengths, floats, *_ = decode(body, step, search)
    if facts.beam_width:
        ids, lengths = ended_beams(ids, facts.end_token)
    return {"ids": ids, "lengths": lengths, "scores" if facts.beam_width else "logits": floats}


class Again(Scope):
    """Evaluates what follows one tensor a second time, with another value in its place."""

    def __init__(self, outer: Scope, tensor: TensorRef, value: Value) -> None:
        super().__init__(outer.reading, outer.translate_loop)
        self._outer, self._own = outer, outer.graph.downstream([tensor.node])
        self.given[tensor] = value

    def needs(self, node: TfNode) -> Sequence[TensorRef]:
        return super().needs(node) if node.name in self._own else ()

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        return super().evaluate(node) if node.name in self._own else self._outer.results_of(node)


def _tiler(batch: Dim, width: int) -> Enter:
    """What tile_batch does, for whatever enters the loop with a row for each sentence."""
    tiled: dict[Value, Value] = {}

    def tile(value: Value) -> Value:
        if value.shape[:1] != (batch,) or value.array is not None or known(value) is not None:
            return value
        if value not in tiled:
            tiled[value] = compose.repeat(value, 0, width)
        return tiled[value]

    return tile


def _check_vocabulary(scope: Scope, teacher: Teacher, vocabulary: int, start_token: int) -> None:
    if teacher.lookup.op == "OneHot":
        embeddable = number_in(scope.value(teacher.lookup.input(1)), "the depth")
    else:
        embeddable = sum(dims.fixed(scope.value(each).shape[0]) for each in tables_of(scope.graph, teacher.lookup))
    if start_token >= embeddable:
        raise Error(f"the fact start_token is {start_token}, but the decoder's embedding has ids 0 to {embeddable - 1}")
    if vocabulary > embeddable or (vocabulary != embeddable and not teacher.head.is_scored):
        raise Unsupported(
            f"the decoder's last output, {teacher.head.last}, has {vocabulary} entries, but its embedding has "
            f"{embeddable} tokens. The graph must hold the output projection, or a sampled softmax"
        )
