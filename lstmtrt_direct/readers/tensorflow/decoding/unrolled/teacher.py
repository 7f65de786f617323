"""An unrolled decoder as a teacher, and the choice among its buckets."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ....._errors import Error
from .....schema import Dim, Value
from ...control_flow import PASS_THROUGH, Frame, LoopVariable, scope_of
from ...graph import SOURCES, TensorRef, TfGraph, TfNode, entry_inputs
from ...loops.body import Body
from ...ops import Result
from ...scope import Scope
from ..step import Step
from ..teacher import Again, Enter, Teacher
from .chains import Chain, last_chains
from .matching import Template, template_of
from .outputs import StepOutputs, step_outputs


@dataclass(frozen=True)
class Unrolled(Teacher):
    embedded: TensorRef  # these two are of the second step
    output: TensorRef
    join: TfNode | None
    template: Template
    length: int
    flags: tuple[TensorRef, ...]  # that choose between this decoder and a copy of it

    @property
    def roots(self) -> list[TensorRef]:
        ends = [end for state in self.template.states.values() for end in (state.initial, state.next)]
        return [*super().roots, self.output, TensorRef(self.lookup.name), *ends]

    @property
    def stops(self) -> list[TensorRef]:
        embedded = [] if self.embedded.node == self.lookup.name else [self.embedded]
        return [self.tokens, *embedded, *self.flags, *self.template.states, *([self.stacked] if self.join else [])]

    @property
    def steps(self) -> int:
        return self.length

    def traced(self, scope: Scope, rows: Dim | None, enter: Enter) -> tuple[Body, Step]:
        def embed(tokens: Value) -> Value:
            return Again(scope, self.tokens, tokens).value(TensorRef(self.lookup.name))

        def update(old: Value) -> Value:
            return body.updated(body.variables[old])

        body = _StepBody(scope, self, enter)
        any_tokens = scope.reading.unknown("int", [rows], "the decoder's step reads its tokens out of turn")
        fed_back = LoopVariable(str(self.embedded), self.embedded, self.embedded, ())
        inputs = body.given[self.embedded] = body.stand_in(fed_back, embed(any_tokens))
        for tensor, state in self.template.states.items():
            body.given[tensor] = body.stand_in(state, body.initial(state))
        last = output = body.value(self.output)
        if self.join:
            joined = output.unsqueeze(self.join.attr("axis", 0)) if self.join.op == "Pack" else output
            last = Again(scope, self.stacked, joined).value(self.head.last)
        body.states([last], lambda old: None if old is inputs else update(old))  # settles the batch axis
        return body, Step(inputs, embed, self.projected(scope, last, output.shape[0]), update)


class _StepBody(Body):
    """The second step as the body of a loop. What all steps share comes from outside."""

    def __init__(self, outer: Scope, teacher: Unrolled, enter: Enter) -> None:
        super().__init__(outer, Frame(teacher.place, teacher.output, ()), enter)
        self._own, self._entering = teacher.template.nodes, enter

    def needs(self, node: TfNode) -> Sequence[TensorRef]:
        return super().needs(node) if self._is_own(node) else ()

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        if self._is_own(node):
            return super().evaluate(node)
        return [self._entering(each) if isinstance(each, Value) else each for each in self.outer.results_of(node)]

    def _is_own(self, node: TfNode) -> bool:
        return node.name in self._own or node.op in PASS_THROUGH


@dataclass(frozen=True)
class Bucket:
    chain: Chain
    outputs: StepOutputs
    sources: frozenset[TensorRef]  # the encoder's

    def __str__(self) -> str:
        return f"{len(self.sources)} inputs and {len(self.chain.entries)} steps"

    def teacher(self, graph: TfGraph) -> Unrolled:
        entry, outputs = self.chain.entries[1], self.outputs
        stacked = TensorRef(outputs.join.name) if outputs.join else outputs.tensors[1]
        return Unrolled(
            place=scope_of(self.chain.entries[0].lookup.name),
            lookup=entry.lookup,
            tokens=entry.tokens,
            stacked=stacked,
            head=outputs.head,
            embedded=entry.tensor,
            output=outputs.tensors[1],
            join=outputs.join,
            template=template_of(graph, self.chain, outputs.tensors),
            length=len(self.chain.entries),
            flags=_flags_of(graph, self.chain),
        )


def _flags_of(graph: TfGraph, chain: Chain) -> tuple[TensorRef, ...]:
    """The predicates of the conditionals that the whole decoder is in."""
    table = chain.entries[0].lookup.input(0)
    path = graph.upstream([table], lambda node: node.inputs[:1] if node.op in PASS_THROUGH else ())
    return tuple(graph[each].input(1) for each in path if graph[each].op == "Switch")


def has_unrolled_decoder(graph: TfGraph) -> bool:
    return any(chain.follows_another for chain in last_chains(graph))


def buckets_of(graph: TfGraph, cuts: Collection[TensorRef], fed: Collection[TensorRef]) -> list[Bucket]:
    """From the smallest. Where a flag chooses between two copies of a decoder, the first stands for both."""
    found: dict[tuple[int, int], Bucket] = {}
    chains = last_chains(graph)
    for chain in [each for each in chains if each.follows_another] or chains:
        outputs = step_outputs(graph, chain, fed)
        first, flags = chain.entries[0].tensor, _flags_of(graph, chain)
        reached = graph.upstream(outputs.tensors[:1], entry_inputs, {*cuts, first, *flags})
        sources = frozenset(each for each in reached if graph[each].op in SOURCES or each in cuts) - {*fed, *flags}
        found.setdefault((len(sources), len(chain.entries)), Bucket(chain, outputs, sources))
    return [found[size] for size in sorted(found)]


def chosen_bucket(buckets: Sequence[Bucket], stated: int | None, input_count: int | None) -> int | None:
    """By its number, or by how many inputs were given. None if neither settles it."""
    if stated is not None and stated >= len(buckets):
        raise Error(f"the fact bucket is {stated}, but the graph has only {described(buckets)}")
    fitting = [number for number, bucket in enumerate(buckets) if len(bucket.sources) == input_count]
    return stated if stated is not None else 0 if len(buckets) == 1 else fitting[-1] if fitting else None


def described(buckets: Sequence[Bucket]) -> str:
    return "; ".join(f"bucket {number}, with {bucket}" for number, bucket in enumerate(buckets))
