"""Greedy and beam search in float64, step for step as TensorFlow 1.15's dynamic_decode runs them."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..schema import Graph, ops
from ..schema.base import NDArray

# tokens, states -> logits, new states
Step: TypeAlias = Callable[[NDArray, Sequence[NDArray]], Sequence[NDArray]]

_RULED_OUT = float(np.finfo(np.float32).min)


def run_decode(
    op: ops.Decode, inputs: Sequence[NDArray], run_graph: Callable[[Graph, Sequence[NDArray]], Sequence[NDArray]]
) -> tuple[NDArray, ...]:
    start, limit, states, context = op.unpack(inputs)

    def step(tokens: NDArray, states: Sequence[NDArray]) -> Sequence[NDArray]:
        return run_graph(op.step, [tokens, *states, *context])

    return search(op, step, start, states, min(int(limit), op.max_length))


def search(op: ops.Decode, step: Step, start: NDArray, states: Sequence[NDArray], limit: int) -> tuple[NDArray, ...]:
    """The op's outputs, with any function in the place of its step."""
    return (_greedy if op.beam_width is None else _beam)(op, step, start, states, limit)


def _greedy(op: ops.Decode, step: Step, tokens: NDArray, states: Sequence[NDArray], limit: int) -> tuple[NDArray, ...]:
    batch = len(tokens)
    ids, all_logits = np.zeros((batch, op.max_length), int), np.zeros((batch, op.max_length, op.vocabulary))
    lengths, finished = np.zeros(batch, int), np.zeros(batch, bool)
    for time in range(limit):
        logits, *states = step(tokens, states)
        tokens = logits.argmax(1)
        shown = ~finished | (op.after_end == "continue")
        ids[shown, time], all_logits[shown, time] = tokens[shown], logits[shown]
        lengths += ~finished
        finished |= tokens == op.end_token
        if finished.all():
            break
    return ids, lengths, all_logits


def _beam(op: ops.Decode, step: Step, start: NDArray, states: Sequence[NDArray], limit: int) -> tuple[NDArray, ...]:
    batch, width, vocabulary = len(start), op.beam_width or 1, op.vocabulary
    entry, is_end = np.arange(batch)[:, None], np.arange(vocabulary) == op.end_token
    # All beams start alike, so only the first may grow.
    finished = np.tile(np.arange(width) > 0, (batch, 1))
    log_probs = np.where(finished, -np.inf, 0.0)
    tokens, (lengths, busy_until) = np.repeat(start, width), np.zeros((2, batch, width), int)
    words, parents = np.zeros((2, batch, op.max_length, width), int)
    scores = np.zeros((batch, op.max_length, width))
    for time in range(limit):
        logits, *states = step(tokens.ravel(), states)
        gains = ops.Softmax(axis=2, log=True).evaluate([logits.reshape(batch, width, vocabulary)])
        totals = log_probs[..., None] + np.where(finished[..., None], np.where(is_end, 0, _RULED_OUT), gains)
        # A candidate's own end token is not penalised until the step after.
        penalties = ((5 + lengths[..., None] + (~finished[..., None] & ~is_end)) / 6) ** op.length_penalty
        candidates = (totals / penalties).reshape(batch, -1)
        best = np.argsort(-candidates, axis=1, kind="stable")[:, :width]
        parent, tokens = np.divmod(best, vocabulary)

        words[:, time], parents[:, time], scores[:, time] = tokens, parent, candidates[entry, best]
        busy_until[~finished] = time + 1
        log_probs = totals[entry, parent, tokens]
        lengths = (lengths + ~finished)[entry, parent]
        finished = finished[entry, parent] | (tokens == op.end_token)
        states = [state[(entry * width + parent).ravel()] for state in states]
        if finished.all():
            break
    return back_track(words, parents, lengths.max(1), op.end_token), lengths, scores, busy_until


def back_track(words: NDArray, parents: NDArray, longest: NDArray, end_token: int) -> NDArray:
    """Follow each beam back from its batch entry's longest length. Only end tokens follow an end token."""
    ids = np.full_like(words, end_token)
    for entry, length in enumerate(longest):
        beams = np.arange(words.shape[2])
        for time in reversed(range(length)):
            ids[entry, time], beams = words[entry, time, beams], parents[entry, time, beams]
    return np.where((ids == end_token).cumsum(1) > 0, end_token, ids)
