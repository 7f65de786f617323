"""Finds the runs of steps in a graph, from which embedded tokens each node depends on.

Name scopes are of no use for this: the ops of a cell are named after the place of its first call.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

from ...control_flow import PASS_THROUGH
from ...declared import shape_of
from ...graph import SOURCES, TensorRef, TfGraph, TfNode, entry_inputs, is_gradient, made_by, reads_entries
from ..head import LAYOUT_OPS, is_sampled
from ..layout import LOOKUPS

_DROPOUT = re.compile(r"(^|/)dropout(_\d+)?/(cond/)?[^/]+$")
_COPYING = PASS_THROUGH | LAYOUT_OPS | {"Cast"}
_MOVING_TOKENS = _COPYING | {"Unpack", "Squeeze", "StridedSlice", "Slice", "SplitV"}


@dataclass(frozen=True)
class Entry:
    """The embedded tokens of one step."""

    tensor: TensorRef
    lookup: TfNode

    @property
    def tokens(self) -> TensorRef:
        return self.lookup.input(0 if self.lookup.op == "OneHot" else 1)

    def table(self, graph: TfGraph) -> str:
        return "" if self.lookup.op == "OneHot" else graph.behind(self.lookup.input(0), PASS_THROUGH).name


@dataclass(frozen=True)
class Chain:
    entries: tuple[Entry, ...]
    follows_another: bool  # as a decoder follows its encoder
    _bits: Mapping[int, int]  # the number of an entry among all -> its step
    _masks: Mapping[TensorRef | str, int]

    def step_of(self, tensor: TensorRef) -> int:
        """The last step whose tokens the tensor's entries depend on, or -1."""
        mask = self._masks.get(tensor) or self._masks.get(tensor.node, 0)
        return next((step for bit, step in reversed(list(self._bits.items())) if mask >> bit & 1), -1) if mask else -1


def last_chains(graph: TfGraph) -> list[Chain]:
    """The runs of steps that no other run builds on."""
    entries = sorted(_entries(graph), key=lambda entry: (graph[entry.tensor].position, entry.tensor.port))
    masks = _dependencies(graph, entries)
    groups = _groups(graph, entries, masks)
    before: dict[int, int] = {}
    context: dict[int, int] = {}  # for each entry, all that is known where it first meets the entry before it
    for mask in dict.fromkeys(masks.values()):
        for group in set(groups):
            last = (mask & group).bit_length() - 1
            if last > 0 and last not in before and (earlier := mask & group ^ 1 << last):
                before[last], context[last] = earlier.bit_length() - 1, mask
    runs = [_run_to(last, before) for last in sorted(before.keys() - set(before.values()))]
    outside = [context[run[-1]] & ~groups[run[-1]] for run in runs]
    return [
        Chain(tuple(entries[bit] for bit in run), bool(others), {bit: step for step, bit in enumerate(run)}, masks)
        for run, others in zip(runs, outside)
        if not any(each >> run[-1] & 1 for each in outside)
    ]


def _run_to(last: int, before: Mapping[int, int]) -> list[int]:
    run = [last]
    while run[-1] in before:
        run.append(before[run[-1]])
    return run[::-1]


def _entries(graph: TfGraph) -> Iterator[Entry]:
    """Constant tokens count too, such as a start token, if their table also embeds data."""
    data = graph.downstream((node.name for node in graph.nodes.values() if node.op in SOURCES), reads_entries)
    lookups = (node for node in graph.nodes.values() if node.op in (*LOOKUPS, "OneHot") and not is_gradient(node))
    wholes = [Entry(TensorRef(node.name), node) for node in lookups]
    wholes = [each for each in wholes if each.table(graph) not in data and not is_sampled(graph, each.tokens)]
    tables = {each.table(graph) for each in wholes if each.tokens.node in data}
    for whole in (each for each in wholes if each.table(graph) in tables):
        yield from [Entry(step, whole.lookup) for step in _steps_of(graph, whole.lookup)] or [whole]


def _steps_of(graph: TfGraph, lookup: TfNode) -> list[TensorRef]:
    """The pieces, if a whole sequence is embedded at once and then taken apart."""

    def keeps_tokens(node: TfNode) -> bool:
        is_dropout = node.op in ("Mul", "RealDiv", "Merge") and bool(_DROPOUT.search(node.name))
        return is_dropout or node.op in (*LAYOUT_OPS, "Switch")

    copies = graph.downstream([lookup.name], keeps_tokens)
    readers = [node for name in sorted(copies) for node in graph.consumers[name] if not is_gradient(node)]
    steps = [TensorRef(node.name) for node in readers if node.op == "StridedSlice" and node.attr("shrink_axis_mask", 0)]
    for node in readers:
        if node.op == "Unpack":
            read = (each for reader in graph.consumers[node.name] for each in reader.inputs if each.node == node.name)
            steps += dict.fromkeys(read)
        elif node.op == "Split":
            steps += (TensorRef(each.name) for each in graph.consumers[node.name] if each.op in ("Squeeze", "Reshape"))
    return steps


def _dependencies(graph: TfGraph, entries: list[Entry]) -> dict[TensorRef | str, int]:
    """For each entry and each node after one, in the graph's order, a bit for every entry that it depends on."""
    own: dict[str, dict[TensorRef, int]] = defaultdict(dict)
    for number, entry in enumerate(entries):
        own[entry.tensor.node][entry.tensor] = 1 << number
    masks: dict[TensorRef | str, int] = {}
    for node in graph.in_order():
        parts = {masks.get(tensor) or masks.get(tensor.node, 0) for tensor in entry_inputs(node)} - {0}
        mask = reduce(operator.or_, parts, 0)
        if node.op == "Merge" and mask not in parts:  # of two copies of a decoder, neither of which follows the other
            continue
        if node.name in own:
            masks.update({tensor: mask | bit for tensor, bit in own[node.name].items()})
        elif mask and not is_gradient(node):
            masks[node.name] = mask
    return masks


def _groups(graph: TfGraph, entries: list[Entry], masks: Mapping[TensorRef | str, int]) -> list[int]:
    """For each entry, the bits of those that could be of one sequence: one table, and sources with one name."""
    chosen_from = [masks.get(_source_of(graph, entry).node, 0).bit_length() - 1 for entry in entries]
    keys = [(entry.table(graph), _source_name(graph, entry)) for entry in entries]
    tensors = defaultdict(set)
    for key, entry in zip(keys, entries):
        tensors[key].add(made_by(graph, entry.tokens, _COPYING))
    for number in reversed(range(len(keys))):
        # The start token often has a tensor of its own. It belongs with the tokens that its table embeds next.
        shape = shape_of(graph, entries[number].tokens)
        is_one_step = shape is None or len(shape) == 1
        is_apart = shape is not None and len(tensors[keys[number]]) == 1
        if is_one_step and (is_apart or _is_constant(graph, entries[number])) and chosen_from[number] < 0:
            keys[number] = next((key for key in keys[number + 1 :] if key[0] == keys[number][0]), keys[number])
    for number, earlier in enumerate(chosen_from):
        if earlier >= 0:  # the decoder feeds its own tokens back
            keys[number] = keys[earlier]
    members: dict[tuple[str, str], int] = defaultdict(int)
    for number, key in enumerate(keys):
        members[key] |= 1 << number
    return [members[key] for key in keys]


def _source_of(graph: TfGraph, entry: Entry) -> TensorRef:
    source = made_by(graph, entry.tokens, _MOVING_TOKENS)
    return made_by(graph, graph[source].input(1), _MOVING_TOKENS) if graph[source].op == "Split" else source


def _source_name(graph: TfGraph, entry: Entry) -> str:
    """The same for the placeholders decoder0, decoder1 and so on."""
    source = _source_of(graph, entry)
    is_numbered = graph[source].op.startswith("Placeholder") and made_by(graph, entry.tokens, _COPYING) == source
    return re.sub(r"_?\d+", "", source.node) if is_numbered and entry.tensor.node == entry.lookup.name else str(source)


def _is_constant(graph: TfGraph, entry: Entry) -> bool:
    return graph[_source_of(graph, entry)].op in ("Const", "Fill", "ZerosLike", "OnesLike")
