"""Finds what each step of an unrolled decoder gives, and the way from there to its logits."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ....._errors import Unsupported
from ...control_flow import PASS_THROUGH
from ...graph import TensorRef, TfGraph, TfNode, is_gradient, made_by, reads_entries
from ..head import LAYOUT_OPS, SCORING_OPS, Head, head_after, sampled_head
from .chains import Chain

FEWEST_STEPS = 3  # the first has the initial state, and the third has the state that the second leaves
_AFTER_LOGITS = PASS_THROUGH | LAYOUT_OPS | {"Softmax", "LogSoftmax", "ExpandDims"}


@dataclass(frozen=True)
class StepOutputs:
    tensors: tuple[TensorRef, ...]  # by step
    join: TfNode | None  # the op that puts them together, if the head comes after that
    head: Head  # of the second step, if there is no join


def step_outputs(graph: TfGraph, chain: Chain, fed: Collection[TensorRef]) -> StepOutputs:
    """What leaves the steps: for a loss or an ArgMax, else to be joined, else for a sampled softmax, else unread."""
    inside = _inside(graph, chain)
    scored: list[TensorRef] = []
    sampled: list[TensorRef] = []
    unread: list[TensorRef] = []
    joined: dict[TfNode, list[TensorRef]] = defaultdict(list)
    for name in sorted(inside, key=lambda name: graph[name].position):
        readers = [node for node in graph.consumers[name] if reads_entries(node) and not is_gradient(node)]
        if not readers:
            (scored if graph[name].op in SCORING_OPS else unread).append(TensorRef(name))
        for reader in (node for node in readers if node.name not in inside):
            tensors = [each for each in reader.inputs if each.node == name]
            if reader.op in ("Pack", "ConcatV2"):
                joined[reader] += tensors
            elif reader.op == "Merge":  # with the copy of the decoder that feed_previous chooses instead
                sampled += tensors
                unread += tensors
            else:
                (scored if reader.op in SCORING_OPS else sampled).extend(tensors)
    if tensors_by_step := _one_per_step(graph, chain, scored):
        return StepOutputs(tensors_by_step, None, Head(tensors_by_step[1], True))
    for join in sorted(joined, key=lambda node: -node.position):
        if by_step := _one_per_step(graph, chain, joined[join], ()):
            return StepOutputs(by_step, join, head_after(graph, TensorRef(join.name), fed))
    if by_step := _one_per_step(graph, chain, sampled):
        copies = graph.downstream([by_step[1].node], lambda node: node.op in (*PASS_THROUGH, "Cast", "Merge"))
        if head := sampled_head(graph, sorted(copies)):
            return StepOutputs(by_step, None, Head(by_step[1], True, head.projection))
    if by_step := _one_per_step(graph, chain, unread):
        return StepOutputs(by_step, None, Head(by_step[1], False))
    raise Unsupported(
        f"the {len(chain.entries)} steps of the unrolled decoder give no logits that can be found. It needs at least "
        f"{FEWEST_STEPS} steps, and an output projection or a sampled softmax in the graph"
    )


def _inside(graph: TfGraph, chain: Chain) -> set[str]:
    """The nodes of the steps themselves, without losses, choices of tokens, and whatever spans the steps."""
    samplers = [node.name for node in graph.nodes.values() if node.op.endswith("CandidateSampler")]
    sampled = graph.downstream(samplers, reads_entries)

    def is_inside(node: TfNode) -> bool:
        if node.op == "ArgMax" or "CrossEntropy" in node.op or node.name in sampled:
            return False
        steps = {chain.step_of(each) for each in node.inputs}
        is_join = len(steps - {-1}) >= FEWEST_STEPS or (node.op == "Merge" and -1 in steps)
        return reads_entries(node) and not is_join and not is_gradient(node)

    starts = {entry.tensor.node for entry in chain.entries}
    candidates = graph.downstream(starts, is_inside)
    ends = {node.name for name in candidates for node in graph.consumers[name] if reads_entries(node)} - candidates
    return candidates - graph.downstream(ends, lambda node: node.name not in starts and reads_entries(node))


def _one_per_step(
    graph: TfGraph, chain: Chain, tensors: list[TensorRef], through: Collection[str] = _AFTER_LOGITS
) -> tuple[TensorRef, ...]:
    """The last of the tensors in each step, if they are alike. A decoder makes no choice in its own last step."""
    by_step: dict[int, list[TensorRef]] = defaultdict(list)
    for tensor in (made_by(graph, each, through) for each in tensors):
        by_step[chain.step_of(tensor)].append(tensor)
    found: list[TensorRef] = []
    for step in range(len(chain.entries)):
        alike = [each for each in by_step[step] if not found or graph[each].op == graph[found[0]].op]
        if not alike:
            break
        found.append(max(alike, key=lambda each: graph[each].position))
    return tuple(found) if len(found) >= max(FEWEST_STEPS, len(chain.entries) - 1) else ()
