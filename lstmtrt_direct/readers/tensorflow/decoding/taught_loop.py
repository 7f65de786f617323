"""The teacher-forced loop of tf.contrib.seq2seq."""

from collections.abc import Collection
from dataclasses import dataclass

from ...._errors import Unsupported
from ....schema import Dim, Value
from ..control_flow import LoopVariable
from ..declared import type_name
from ..graph import TensorRef, TfGraph, entry_inputs, reads_entries
from ..loops.body import Body
from ..scope import Scope
from .head import STEPWISE_OPS, head_after
from .layout import Decoder, collected, lookup_before, teacher_read
from .step import Step, imputed
from .teacher import Again, Enter, Teacher


@dataclass(frozen=True)
class TaughtLoop(Teacher):
    decoder: Decoder
    inputs: LoopVariable
    embedded: TensorRef  # time-major, as it fills the TensorArray
    outputs: LoopVariable

    @property
    def roots(self) -> list[TensorRef]:
        return [*super().roots, self.embedded]

    @property
    def stops(self) -> list[TensorRef]:
        merges = (self.inputs.merge, self.decoder.finished.merge)
        return [self.tokens, *map(TensorRef, merges), self.decoder.frame.condition]

    def traced(self, scope: Scope, rows: Dim | None, enter: Enter) -> tuple[Body, Step]:
        def embed(tokens: Value) -> Value:
            """As a sequence of one step."""
            return Again(scope, self.tokens, tokens.unsqueeze(1)).value(self.embedded).reshape(*tokens.shape, -1)

        body = Body(scope, self.decoder.frame, enter)
        any_tokens = scope.reading.unknown("int", [rows], "the decoder's step reads its tokens out of turn")
        inputs = body.stand_in(self.inputs, embed(any_tokens))
        finished = body.stand_in(self.decoder.finished, any_tokens > 0)
        written = body.written(self.outputs)
        if written is None or written.element.rank != 2:
            raise Unsupported("the decoder's output must be one vector for each step and row")
        output = imputed(written.element, finished)[0]
        last = Again(scope, self.stacked, output.unsqueeze(0)).value(self.head.last)

        def update(old: Value) -> Value:
            return imputed(body.updated(body.variables[old]), finished)[0]

        body.states([last], lambda old: None if old in (inputs, finished) else update(old))  # settles the batch axis
        return body, Step(inputs, embed, self.projected(scope, last, output.shape[0]), update)


def taught_loop(graph: TfGraph, decoder: Decoder, fed: Collection[TensorRef]) -> TaughtLoop:
    variables, place = decoder.frame.variables, decoder.frame.name
    reads = {variable: read for variable in variables if (read := teacher_read(graph, variable))}
    arrays = {variable: stacked for variable in variables if (stacked := collected(graph, variable))}
    outputs = next((each for each, stacked in arrays.items() if "float" in (type_name(graph, stacked) or "")), None)
    if len(reads) != 1 or outputs is None:
        raise Unsupported(f"{place}: a teacher-forced decoder needs one input sequence and an output")
    ((inputs, read),) = reads.items()
    embedded = graph.behind(read.input(2), ("Switch", "Identity")).input(2)
    lookup, tokens = lookup_before(graph, embedded)
    between = graph.downstream([lookup.name], reads_entries) & {
        each.node for each in graph.upstream([embedded], entry_inputs, [tokens])
    }
    if odd := sorted(graph[name].op for name in between - {lookup.name} if graph[name].op not in STEPWISE_OPS):
        raise Unsupported(f"{place}: the decoder's embedded tokens go through {odd[0]} before the loop")
    head = head_after(graph, arrays[outputs], fed)
    return TaughtLoop(place, lookup, tokens, arrays[outputs], head, decoder, inputs, embedded, outputs)
