"""Decodes with a training graph, which holds no search: TensorFlow gives the logits of a step, and NumPy searches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....readers.tensorflow.declared import shape_of
from ....readers.tensorflow.decoding.taught_loop import TaughtLoop
from ....readers.tensorflow.decoding.teacher import Teacher
from ....readers.tensorflow.decoding.unrolled.teacher import Unrolled
from ....readers.tensorflow.graph import TensorRef, TfGraph, entry_inputs
from ....schema import ops
from ....schema.base import NDArray
from ...decoding import Step, search
from .session import CutSession, Feed


def tensors_for(graph: TfGraph, teacher: Teacher) -> list[TensorRef]:
    """All that a search fetches or feeds."""
    return [*teacher.roots, teacher.stacked, *(_lengths(graph, teacher) if isinstance(teacher, TaughtLoop) else ())]


@dataclass(frozen=True)
class Searcher:
    session: CutSession
    graph: TfGraph
    teacher: Teacher
    op: ops.Decode
    start_token: int

    def baked_batch(self) -> int | None:
        """The targets may have one even though the encoder has none."""
        shape = self.session.shape_of(self.teacher.embedded) if isinstance(self.teacher, TaughtLoop) else ()
        return shape[1] if len(shape) > 1 else None

    def outputs(self, feed: Feed, batch: int, copies: int) -> dict[str, NDArray]:
        """By name. `feed` has so many copies of each sentence: one for each beam, or one in all."""
        op, teacher, rows = self.op, self.teacher, batch * copies
        if isinstance(teacher, Unrolled):
            step, states = self._unrolled(teacher, feed, rows)
        else:
            assert isinstance(teacher, TaughtLoop)
            step, states = self._loop(teacher, feed, rows), []
        if (width := op.beam_width or 1) > copies:
            step, states = _beam_by_beam(step, width), [state.repeat(width, 0) for state in states]
        ids, lengths, floats, *_ = search(op, step, np.full(batch, self.start_token), states, op.max_length)
        if op.beam_width is None:
            return {"ids": ids, "lengths": lengths, "logits": floats}
        ends = ids == op.end_token
        is_shown = ends.cumsum(1) - ends == 0
        return {"ids": ids * is_shown, "lengths": is_shown.sum(1), "scores": floats}

    def _loop(self, teacher: TaughtLoop, feed: Feed, rows: int) -> Step:
        """The loop is run on the tokens so far, as if they were the right answers. Their embeddings are the state."""
        path = self.graph.upstream([teacher.embedded], entry_inputs)
        is_batch_major = sum(self.graph[each].op == "Transpose" for each in path) % 2
        declared, *_ = shape_of(self.graph, teacher.embedded) or (None,)  # the targets may have a fixed length

        def step(tokens: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
            embedded = self._embedded(teacher.embedded, tokens, {**feed, **self._absent(rows, 1, is_batch_major)}, 2)
            so_far = np.concatenate([*states, embedded[:, None]], 1)
            steps = so_far.shape[1]
            padded = np.pad(so_far, [(0, 0), (0, max((declared or 0) - steps, 0)), (0, 0)])
            fed = {**feed, **self._absent(rows, steps, is_batch_major), teacher.embedded: padded.swapaxes(0, 1)}
            fed |= {lengths: np.full(rows, steps) for lengths in _lengths(self.graph, teacher)}
            (outputs,) = self.session.run([teacher.stacked], fed)
            return [self._logits({**fed, teacher.stacked: outputs[-1:]}, rows), so_far]

        return step

    def _unrolled(self, teacher: Unrolled, feed: Feed, rows: int) -> tuple[Step, list[NDArray]]:
        """The second step is run again and again, on the state that it gave."""
        carried = teacher.template.states
        feed = {**feed, **self._absent(rows, teacher.length, is_batch_major=True)}

        def step(tokens: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
            embedded = self._embedded(TensorRef(teacher.lookup.name), tokens, feed, 1)
            fed = {**feed, **dict(zip(carried, states)), teacher.embedded: embedded}
            output, *new = self.session.run([teacher.output, *(each.next for each in carried.values())], fed)
            if teacher.join and teacher.join.op == "Pack":
                output = np.expand_dims(output, teacher.join.attr("axis", 0))
            return [self._logits({**feed, teacher.stacked: output}, rows), *new]

        return step, self.session.run([each.initial for each in carried.values()], feed)

    def _embedded(self, embedded: TensorRef, tokens: NDArray, feed: Feed, rank: int) -> NDArray:
        shape = (-1, *[1] * ((len(self.session.shape_of(self.teacher.tokens)) or rank) - 1))
        (result,) = self.session.run([embedded], {**feed, self.teacher.tokens: tokens.reshape(shape)})
        return result.reshape(len(tokens), -1)

    def _logits(self, feed: Feed, rows: int) -> NDArray:
        head = self.teacher.head
        last, *projection = self.session.run([head.last, *head.projection], feed)
        logits = last.reshape(rows, -1)
        return logits @ projection[0].T + projection[1] if projection else logits

    def _absent(self, rows: int, steps: int, is_batch_major: int) -> dict[TensorRef, NDArray]:
        """The targets and their lengths, which lend only their sizes."""
        sequence = np.ones((rows, steps) if is_batch_major else (steps, rows), int)
        by_rank = {0: np.array(steps), 2: sequence}
        ranks = {
            each: len(shape) if (shape := shape_of(self.graph, each)) is not None else 1 for each in self.session.absent
        }
        vector = np.full(rows, 1 if isinstance(self.teacher, Unrolled) else steps)
        return {tensor: by_rank.get(rank, vector) for tensor, rank in ranks.items()}


def _beam_by_beam(step: Step, width: int) -> Step:
    """For a graph that takes only its own batch size."""

    def for_all(tokens: NDArray, states: Sequence[NDArray]) -> list[NDArray]:
        results = [step(tokens[beam::width], [each[beam::width] for each in states]) for beam in range(width)]
        return [np.stack(parts, 1).reshape(-1, *parts[0].shape[1:]) for parts in zip(*results)]

    return for_all


def _lengths(graph: TfGraph, teacher: TaughtLoop) -> list[TensorRef]:
    """The tensor of the targets' lengths. A row is finished from the start if its length is zero."""
    initial = teacher.decoder.finished.initial
    parts = graph.upstream([initial], lambda node: node.inputs if node.op in ("LogicalOr", "Identity") else ())
    tests = (graph[each] for each in parts if graph[each].op == "Equal")
    return [test.input(1) for test in tests if graph[test.input(0)].op == "Const"]
