"""Makes a decoder out of the teacher-forced loop of a training graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ...._errors import Error, Unsupported
from ....passes.decoding.search import ended_beams
from ....schema import Dim, Value, compose, dims
from ..control_flow import LoopVariable
from ..declared import type_name
from ..graph import TensorRef, TfGraph, TfNode, entry_inputs, reads_entries
from ..loops.body import Body
from ..ops import Result
from ..scope import Scope
from ..shapes import known, number_in
from .head import STEPWISE_OPS, logits_after
from .layout import Decoder, collected, lookup_before, teacher_read
from .step import Search, Step, decode, imputed

OUTPUTS = ("ids", "lengths", "logits", "scores")


@dataclass(frozen=True)
class Teacher:
    """Where tokens enter the loop, and where logits leave it."""

    decoder: Decoder
    inputs: LoopVariable
    tokens: TensorRef
    lookup: TfNode
    embedded: TensorRef  # time-major, as it fills the TensorArray
    outputs: LoopVariable
    stacked: TensorRef
    logits: TensorRef
    is_scored: bool  # a softmax reads the logits, so there is no doubt that they are


def teacher_of(graph: TfGraph, decoder: Decoder, fed: Collection[TensorRef]) -> Teacher:
    variables = decoder.frame.variables
    reads = {variable: read for variable in variables if (read := teacher_read(graph, variable))}
    arrays = {variable: stacked for variable in variables if (stacked := collected(graph, variable))}
    outputs = next((each for each, stacked in arrays.items() if "float" in (type_name(graph, stacked) or "")), None)
    if len(reads) != 1 or outputs is None:
        raise Unsupported(f"{decoder.frame.name}: a teacher-forced decoder needs one input sequence and an output")
    ((inputs, read),) = reads.items()
    embedded = graph.behind(read.input(2), ("Switch", "Identity")).input(2)
    lookup, tokens = lookup_before(graph, embedded)
    between = graph.downstream([lookup.name], reads_entries) & {
        each.node for each in graph.upstream([embedded], entry_inputs, [tokens])
    }
    if odd := sorted(graph[name].op for name in between - {lookup.name} if graph[name].op not in STEPWISE_OPS):
        raise Unsupported(f"{decoder.frame.name}: the decoder's embedded tokens go through {odd[0]} before the loop")
    logits, is_scored = logits_after(graph, arrays[outputs], fed)
    return Teacher(decoder, inputs, tokens, lookup, embedded, outputs, arrays[outputs], logits, is_scored)


def encoder_tensors(graph: TfGraph, teacher: Teacher, cuts: Collection[TensorRef]) -> list[TensorRef]:
    """All that the logits are made from, apart from the targets."""
    frame = teacher.decoder.frame
    stops = [
        *cuts,
        teacher.tokens,
        TensorRef(teacher.inputs.merge),
        TensorRef(teacher.decoder.finished.merge),
        frame.condition,
    ]
    return [
        each
        for each in graph.upstream([teacher.logits, teacher.embedded], entry_inputs, stops)
        if each != teacher.tokens
    ]


def decode_taught(scope: Scope, teacher: Teacher) -> dict[str, Value]:
    """The decoder's outputs by name."""
    facts = scope.reading.facts
    if facts.start_token is None or facts.end_token is None or facts.max_length is None:
        missing = [name for name in ("start_token", "end_token", "max_length") if getattr(facts, name) is None]
        raise Error(
            "this is a training graph, whose decoder is fed the right answers and so does not record how to decode. "
            f"State {', '.join(missing)} as facts, and beam_width for a beam search"
        )
    if facts.length_penalty and not facts.beam_width:
        raise Error("the fact length_penalty is for a beam search; state beam_width too")
    body, step = _traced(scope, teacher, None, lambda value: value)
    batch = step.logits.shape[0]
    if facts.beam_width:
        body, step = _traced(scope, teacher, batch * facts.beam_width, _tiler(batch, facts.beam_width))
    _check_vocabulary(scope, teacher, dims.fixed(step.logits.shape[1]), facts.start_token)
    start, limit = (scope.builder.constant(number) for number in (facts.start_token, facts.max_length))
    search = Search(
        start.broadcast(batch),
        limit,
        facts.end_token,
        facts.max_length,
        facts.beam_width or None,
        facts.length_penalty or 0.0,
    )
    ids, lengths, floats, *_ = decode(body, step, search)
    if facts.beam_width:
        ids, lengths = ended_beams(ids, facts.end_token)
    return {"ids": ids, "lengths": lengths, "scores" if facts.beam_width else "logits": floats}


class _Again(Scope):
    """Evaluates what follows one tensor a second time, with another value in its place."""

    def __init__(self, outer: Scope, tensor: TensorRef, value: Value) -> None:
        super().__init__(outer.reading, outer.translate_loop)
        self._outer, self._own = outer, outer.graph.downstream([tensor.node])
        self.given[tensor] = value

    def needs(self, node: TfNode) -> Sequence[TensorRef]:
        return super().needs(node) if node.name in self._own else ()

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        return super().evaluate(node) if node.name in self._own else self._outer.results_of(node)


def _traced(scope: Scope, teacher: Teacher, rows: Dim | None, enter: Callable[[Value], Value]) -> tuple[Body, Step]:
    def embed(tokens: Value) -> Value:
        """As a sequence of one step."""
        return _Again(scope, teacher.tokens, tokens.unsqueeze(1)).value(teacher.embedded).reshape(*tokens.shape, -1)

    body = Body(scope, teacher.decoder.frame, enter)
    any_tokens = scope.reading.unknown("int", [rows], "the decoder's step reads its tokens out of turn")
    inputs = body.stand_in(teacher.inputs, embed(any_tokens))
    finished = body.stand_in(teacher.decoder.finished, any_tokens > 0)
    written = body.written(teacher.outputs)
    if written is None or written.element.rank != 2:
        raise Unsupported("the decoder's output must be one vector for each step and row")
    output = imputed(written.element, finished)[0]
    logits = _Again(scope, teacher.stacked, output.unsqueeze(0)).value(teacher.logits)

    def update(old: Value) -> Value:
        return imputed(body.updated(body.variables[old]), finished)[0]

    body.states([logits], lambda old: None if old in (inputs, finished) else update(old))  # settles the batch axis
    return body, Step(inputs, embed, logits.reshape(output.shape[0], logits.shape[-1]), update)


def _tiler(batch: Dim, width: int) -> Callable[[Value], Value]:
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
        embeddable = dims.fixed(scope.value(teacher.lookup.input(0)).shape[0])
    if start_token >= embeddable:
        raise Error(f"the fact start_token is {start_token}, but the decoder's embedding has ids 0 to {embeddable - 1}")
    if vocabulary > embeddable or (vocabulary != embeddable and not teacher.is_scored):
        raise Unsupported(
            f"the decoder's last output, {teacher.logits}, has {vocabulary} entries, but its embedding has "
            f"{embeddable} tokens. The graph must hold the whole output projection, which a sampled softmax leaves out"
        )
