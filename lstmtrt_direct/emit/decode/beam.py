"""Beam search. In the loop tensors are (batch, beam), and what it records is (time, batch, beam)."""

from typing import NamedTuple

import numpy as np

from ..._errors import Unsupported
from ...schema import Value, compose, dims, ops
from ..network import Network
from ..ops.ordering import top_k_layer
from .stepper import Stepper

_WIDEST_BEAM = 3840  # TensorRT's bound on a top-k layer
# From this vocabulary on, the beams are searched side by side before they are compared.
_LARGE_VOCABULARY = 512
# Finite, since a top-k layer need not give valid indices for infinite entries.
_RULED_OUT = -1e30


class _Record(NamedTuple):
    choices: Value  # parent beam * vocabulary + token
    scores: Value
    lengths: Value
    growing: Value  # 1 until the beam has ended


def beam_search(net: Network, op: ops.Decode, stepper: Stepper, start: Value) -> tuple[Value, ...]:
    (batch,), width, vocabulary = start.shape, op.beam_width or 1, op.vocabulary
    if width > _WIDEST_BEAM:
        raise Unsupported(f"beam_width is {width}; TensorRT can rank at most {_WIDEST_BEAM} beams")
    # All beams start alike, so only the first may grow.
    only_first = net.constant(np.arange(width) == 0).cast("int").broadcast(batch, width)
    record = _search(net, op, stepper, start, only_first)

    times = stepper.times(3)
    steps = stepper.steps_until(record.growing.reduce("max", [1, 2]).equal(0))
    was_run = times < steps
    lengths = compose.where(steps > 0, record.lengths.take(steps - 1), 0)
    counts = times < lengths.reduce("max", [1], keep=True)
    parents = record.choices // vocabulary
    ids = _back_track(net, record.choices - parents * vocabulary, parents, counts)
    ids = compose.where(counts & (times < stepper.steps_until(ids.equal(op.end_token))), ids, op.end_token)
    scores = compose.where(was_run, compose.where(record.scores < _RULED_OUT / 1e10, -np.inf, record.scores), 0.0)
    growing_before = compose.concat([only_first.unsqueeze(0), record.growing], 0).narrow(0, 0, op.max_length)
    slot_lengths = compose.where(was_run, growing_before * (times + 1), 0).reduce("max", [0])
    return ids.swap(0, 1), lengths, scores.swap(0, 1), slot_lengths


def _search(net: Network, op: ops.Decode, stepper: Stepper, start: Value, only_first: Value) -> _Record:
    (batch, width), vocabulary = only_first.shape, op.vocabulary
    tokens = stepper.carry(compose.repeat(start, 0, width))
    log_probs = stepper.carry(compose.where(only_first, 0.0, _RULED_OUT))
    lengths, growing = stepper.carry(0 * only_first), stepper.carry(only_first)

    logits, states = stepper.step(tokens.value)
    gains = net.widened(logits).reshape(batch, width, vocabulary).softmax(2, log=True)
    is_end, grown = net.constant(np.arange(vocabulary) == op.end_token), lengths.value + growing.value
    stay_ended = compose.where(is_end, 0.0, _RULED_OUT)
    totals = log_probs.value.unsqueeze(2) + compose.where(growing.value.unsqueeze(2), gains, stay_ended)
    if op.length_penalty:
        # A candidate's own end token is not penalised until the step after.
        ending, going_on = (((n.unsqueeze(2) + 5) / 6) ** op.length_penalty for n in (lengths.value, grown))
        scores, choices = _best(net, totals / compose.where(is_end, ending, going_on))
        log_probs.update(totals.reshape(batch, -1).take_along(choices, 1))
    else:
        scores, choices = _best(net, totals)
        log_probs.update(scores)

    parents = choices // vocabulary
    chosen = choices - parents * vocabulary
    tokens.update(chosen.reshape(-1))
    lengths.update(new_lengths := grown.take_along(parents, 1))
    growing.update(still := compose.where(chosen.equal(op.end_token), 0, growing.value.take_along(parents, 1)))
    rows = (compose.arange(net, batch).unsqueeze(1) * width + parents).reshape(-1)
    stepper.hand_on([state.take(rows) for state in states])
    if net.options.early_exit:
        stepper.exit_unless(still)
    return _Record(*map(stepper.loop.collect, (choices, scores, new_lengths, still)))


def _best(net: Network, candidates: Value) -> tuple[Value, Value]:
    """The best `beam` of (batch, beam, vocabulary) candidates, and their flat indices."""
    batch, (width, vocabulary) = candidates.shape[0], map(dims.fixed, candidates.shape[1:])
    if vocabulary < max(_LARGE_VOCABULARY, width):
        return top_k_layer(net, candidates.reshape(batch, -1), width)
    finalists, tokens = (
        each.reshape(batch, -1) for each in top_k_layer(net, candidates.reshape(-1, vocabulary), width)
    )
    scores, places = top_k_layer(net, finalists, width)
    return scores, places // width * vocabulary + tokens.take_along(places, 1)


def _back_track(net: Network, tokens: Value, parents: Value, counts: Value) -> Value:
    """Each final beam's tokens, followed back from the last step that `counts`.

    Rather than a second loop, each round doubles how far back every step's links reach.
    """
    steps, batch, width = tokens.shape
    in_place = compose.arange(net, width).broadcast(steps, batch, width)

    def from_later(links: Value, distance: int) -> Value:
        return compose.concat([links, in_place], 0).narrow(0, distance, steps)

    links = from_later(compose.where(counts, parents, in_place), 1)
    for round_ in range((dims.fixed(steps) - 1).bit_length()):
        links = links.take_along(from_later(links, 2**round_), 2)
    return tokens.take_along(links, 2)
