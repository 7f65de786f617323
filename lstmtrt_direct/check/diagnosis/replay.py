"""Running the reference with mistakes in it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._errors import Error
from ...runtime.signature import concrete_shape
from ...schema import ops
from ...schema.base import WIDEST_TYPE, NDArray, kind_of, with_sizes
from ..comparison.layers import Path
from ..comparison.trial import Stacked, Trial, stacked
from ..reference import run_op
from .mistake import Around, Arrays, Mistake, NodeRun


def replay(trial: Trial, mistakes: Sequence[Mistake]) -> Stacked | None:
    """The outputs with these mistakes made in order, or None if the model cannot run that way."""
    try:
        with np.errstate(all="ignore"):
            return _Replay(trial, mistakes).outputs()
    except (Error, ValueError, IndexError):  # shapes that no longer fit, or ids that are no longer ids
        return None


class _Replay:
    def __init__(self, trial: Trial, mistakes: Sequence[Mistake]) -> None:
        self._trial, self._mistakes = trial, mistakes
        self._memories: dict[Path, list[NDArray]] = defaultdict(list)
        self._runs = 1 + sum(mistake.earlier_runs for mistake in mistakes)
        self._calls: list[Arrays] = list(zip(*trial.given))
        changes = [mistake.on_inputs for mistake in mistakes if mistake.on_inputs]
        for change in changes:
            self._calls = [change(call) for call in self._calls]
        self._sizes = trial.signature.sizes([x.shape for x in self._calls[0]])
        self._is_first_call = self._runs == len(self._calls) == 1 and not changes
        self._graph = trial.graph if self._sizes == trial.sizes else with_sizes(trial.model.graph, self._sizes)
        self._ops = [self._edited(node.op, (index,)) for index, node in enumerate(self._graph.nodes)]

    def outputs(self) -> Stacked:
        count = len(self._trial.names)
        state: Arrays = [np.zeros(concrete_shape(port, self._sizes)) for port in self._trial.signature.state_inputs]
        state, results = self._trial.first_state if self._trial.earlier else state, []
        for call in self._calls * self._runs:
            outputs = self._run([*call, *state])
            if all(mistake.carries_state for mistake in self._mistakes):
                state = outputs[count:]
            outputs = outputs[:count]
            for mistake in self._mistakes:
                outputs = mistake.on_outputs(outputs) if mistake.on_outputs else outputs
            results.append(outputs)
        return stacked(results[-len(self._calls) :])

    def _edited(self, op: ops.Op, path: Path) -> ops.Op:
        if op.subgraph:
            old = op.subgraph.nodes
            new = [self._edited(node.op, (*path, index)) for index, node in enumerate(old)]
            if any(edited is not node.op for edited, node in zip(new, old)):
                nodes = tuple(node.model_copy(update={"op": edited}) for edited, node in zip(new, old))
                op = op.with_subgraph(op.subgraph.model_copy(update={"nodes": nodes}))
        for mistake in self._mistakes:
            op = mistake.edits[path](op) if path in mistake.edits else op
        return op

    def _run(self, inputs: Arrays) -> Arrays:
        """Whatever no mistake reaches is taken from the reference's own run, which saves a convolutional front."""
        graph, known = self._graph, self._trial.values if self._is_first_call else {}
        fresh = {
            port.value: x.astype(WIDEST_TYPE[kind_of(port.dtype)]) for port, x in zip(graph.inputs, inputs) if not known
        }
        for index, (node, op) in enumerate(zip(graph.nodes, self._ops)):
            path = (index,)
            arounds = [mistake.arounds[path] for mistake in self._mistakes if path in mistake.arounds]
            if not known or arounds or op is not node.op or any(value in fresh for value in node.inputs):
                arrays = [fresh[value] if value in fresh else known[value] for value in node.inputs]
                fresh.update(zip(node.outputs, self._run_node(arounds, path, op, arrays), strict=True))
        return [fresh[value] if value in fresh else known[value] for value in graph.outputs]

    def _run_node(self, arounds: Sequence[Around], path: Path, op: ops.Op, inputs: Arrays) -> Arrays:
        if not arounds:
            return run_op(op, inputs)
        return arounds[0](NodeRun(op, inputs, partial(self._run_node, arounds[1:], path), self._memories[path]))
