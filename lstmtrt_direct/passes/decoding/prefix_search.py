"""CTC's prefix beam search (Graves, 2012), as one loop over the frames.

Tensors are (batch, beam, ...), with the beams in order of their probability.
"""

from typing import NamedTuple

import numpy as np

from ...schema import Builder, Dim, Value, arrays, compose, dims, ops
from ...schema.scanning import scan

# A log-probability of zero. It is finite, since differences of infinities are NaN.
RULED_OUT = -1e30
_MOST_UNROLLED_ROUNDS = 8


class Beams(NamedTuple):
    ends_in_blank: Value  # the log-probability of the prefix's alignments that end in a blank
    ends_in_label: Value  # and of the others
    lengths: Value
    labels: Value  # (batch, beam, 1 + time): the blank, the prefix, then -1
    starts: Value  # (batch, beam, beam): whether one beam is how another starts

    def totals(self) -> Value:
        return _log_add(self.ends_in_blank, self.ends_in_label)

    def last_labels(self) -> Value:
        return self.labels.take_along(self.lengths.unsqueeze(2), 2).squeeze(2)


def prefix_search(log_probs: Value, blank: int, width: int, *, as_tensorflow: bool = False) -> Beams:
    """The beams after the last frame of (time, batch, classes). Any that the frames cannot fill are RULED_OUT."""

    def step(states: list[Value], entries: list[Value]) -> tuple[Beams, list[Value]]:
        return _step(Beams(*states), entries[0], blank, as_tensorflow), []

    time, batch, _ = log_probs.shape
    first = _empty_prefix(log_probs.builder, time, batch, width, blank)
    return Beams(*scan(step, first, [log_probs.binary("max", RULED_OUT)]).states)


def _empty_prefix(builder: Builder, time: Dim, batch: Dim, width: int, blank: int) -> Beams:
    return Beams(
        compose.full(builder, (batch, width), np.where(np.arange(width) == 0, 0.0, RULED_OUT)),
        compose.full(builder, (batch, width), RULED_OUT),
        compose.full(builder, (batch, width), 0),
        compose.where(compose.arange(builder, time + 1).equal(0), blank, -1).broadcast(batch, width, time + 1),
        compose.full(builder, (batch, width, width), True),
    )


def _step(beams: Beams, frame: Value, blank: int, as_tensorflow: bool) -> Beams:
    (batch, width), classes = beams.lengths.shape, dims.fixed(frame.shape[1])
    totals, last = beams.totals(), beams.last_labels()

    # A label that repeats the last one lengthens a prefix only after a blank.
    is_last = last.unsqueeze(2).equal(np.arange(classes))
    labels_only = compose.where(frame.builder.constant(np.arange(classes) == blank), RULED_OUT, frame)
    grown = compose.where(is_last, beams.ends_in_blank.unsqueeze(2), totals.unsqueeze(2)) + labels_only.unsqueeze(1)

    # A prefix that grows into another beam adds to that beam, and is no candidate of its own.
    is_alive = totals > RULED_OUT / 2
    is_parent = beams.starts & (beams.lengths.unsqueeze(2) + 1).equal(beams.lengths.unsqueeze(1))
    is_parent = is_parent & is_alive.unsqueeze(2) & is_alive.unsqueeze(1)
    from_parent = compose.where(is_parent, grown.take_along(last.unsqueeze(1), 2), RULED_OUT).reduce("max", [1])
    grown = compose.where(is_parent @ is_last > 0.5, RULED_OUT, grown)

    kept = beams._replace(
        ends_in_blank=totals + frame.narrow(1, blank, 1),
        ends_in_label=_log_add(beams.ends_in_label + frame.take_along(last, 1), from_parent),
    )
    # No beam can have more than `width` successors, so a large vocabulary is ranked beam by beam first.
    finalists, labels = _best(grown, dims.fixed(width)) if classes > dims.fixed(width) else (grown, None)
    if as_tensorflow and width != 1:
        is_passed_over = _passed_over(kept.totals(), grown, finalists, is_parent, last)
        finalists = compose.where(is_passed_over.unsqueeze(2), RULED_OUT, finalists)
    scores, places = _best(compose.concat([kept.totals(), finalists.reshape(batch, -1)], 1), dims.fixed(width))

    grows, among_grown = places >= width, places - width
    sources = compose.where(grows, among_grown // finalists.shape[2], places)
    if labels is None:
        label = arrays.remainder(among_grown, classes)
    else:
        label = labels.reshape(batch, -1).take_along(among_grown, 1)
    return _successors(kept, sources, grows, label, scores, last)


def _successors(kept: Beams, sources: Value, grows: Value, label: Value, scores: Value, last: Value) -> Beams:
    """Each new beam is the one of `kept` at `sources`, with `label` added where it `grows`."""
    lengths = kept.lengths.take_along(sources, 1) + grows
    labels = kept.labels.take_along(sources.unsqueeze(2), 1)
    end = compose.where(grows, lengths, -1).unsqueeze(2)
    labels = compose.where(compose.arange(labels.builder, labels.shape[2]).equal(end), label.unsqueeze(2), labels)

    # A beam starts another if its source starts the other's source, and the other has its last label in that place.
    last = compose.where(grows, label, last.take_along(sources, 1))
    starts = kept.starts.take_along(sources.unsqueeze(2), 1).take_along(sources.unsqueeze(1), 2)
    starts = starts & labels.take_along(lengths.unsqueeze(1), 2).swap(1, 2).equal(last.unsqueeze(2))
    ends_in_blank = compose.where(grows, RULED_OUT, kept.ends_in_blank.take_along(sources, 1))
    ends_in_label = compose.where(grows, scores, kept.ends_in_label.take_along(sources, 1))
    return Beams(
        ends_in_blank.binary("max", RULED_OUT), ends_in_label.binary("max", RULED_OUT), lengths, labels, starts
    )


def _passed_over(kept: Value, grown: Value, finalists: Value, is_parent: Value, last: Value) -> Value:
    """The beams that TensorFlow's search does not grow in this frame, though their successors might have won.

    It tries the beams in order, each with its labels in order, and drops the worst candidate as it goes. If a beam
    has been dropped by the time that its parent tries its label, it is forgotten, and so misses its own turn.
    """
    builder, width = kept.builder, dims.fixed(kept.shape[1])
    order, classes = compose.arange(builder, width), compose.arange(builder, grown.shape[2])
    parent = compose.where(is_parent, order.unsqueeze(1), width).reduce("min", [1])
    bar = kept.unsqueeze(2)

    # The candidates that beat each beam by then: kept beams, the parent's earlier labels, and those of earlier beams.
    siblings = (grown.take_along(parent.unsqueeze(2), 1) > bar) & (last.unsqueeze(2) > classes)
    certain = (kept.unsqueeze(1) > bar).reduce("sum", [2]) + siblings.reduce("sum", [2])
    from_earlier = (finalists.unsqueeze(1) > bar.unsqueeze(3)).reduce("sum", [3]) * (order < parent.unsqueeze(2))

    def refined(missed: Value) -> Value:
        better = certain + compose.where(missed.unsqueeze(1), 0, from_earlier).reduce("sum", [2])
        return (parent < order) & ~missed.take_along(parent, 1) & (better >= width)

    def round_(states: list[Value], entries: list[Value]) -> tuple[list[Value], list[Value]]:
        missed = refined(states[0])
        return [missed, ~missed.binary("xor", states[0]).reduce("max", [0, 1])], []

    # Whether a beam is passed over depends on earlier beams only, so each round settles at least one more.
    missed = compose.full(builder, kept.shape, False)
    if width - 1 > _MOST_UNROLLED_ROUNDS:
        return scan(round_, [missed, builder.constant(False)], steps=width - 1, stop=lambda states: states[1]).states[0]
    for _ in range(width - 1):
        missed = refined(missed)
    return missed


def _best(candidates: Value, count: int) -> tuple[Value, Value]:
    order = candidates.apply(ops.TopK(axis=candidates.rank - 1, k=count, stable=False))
    return candidates.take_along(order, -1), order


def _log_add(a: Value, b: Value) -> Value:
    return a.binary("max", b) + (1 + arrays.exp(-(a - b).unary("abs"))).unary("log")
