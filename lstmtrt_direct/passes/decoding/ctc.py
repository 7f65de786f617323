"""Decodes the scores of a model that was trained with connectionist temporal classification."""

from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from ..._errors import Error
from ...schema import Model, Value, arrays, compose, dims
from .frames import FrameArguments, Frames, frames_of
from .joining import Joined, checked
from .prefix_search import RULED_OUT, prefix_search
from .step import as_logits


class _Arguments(FrameArguments):
    blank: int
    beam_width: PositiveInt | None
    top_paths: PositiveInt | None
    probabilities: bool
    return_scores: bool


class Paths(NamedTuple):
    """For each row, or for each beam of each row. Labels are along the last axis, and mean nothing past the length."""

    labels: Value
    lengths: Value
    scores: Value

    def padded(self, filler: "Value | int") -> Value:
        return compose.where(arrays.sequence_mask(self.lengths, self.labels.shape[-1]), self.labels, filler)


def ctc_decoder(
    model: Model,
    blank: int = 0,
    beam_width: int | None = None,
    *,
    top_paths: int | None = None,
    lengths: int | str | bool | None = None,
    output: int | str = 0,
    time_major: bool | None = None,
    probabilities: bool = False,
    return_scores: bool = False,
) -> Model:
    """Make a model that runs `model` and decodes its CTC scores, all in one engine.

    Args:
        model: A model from `read` that scores the classes of each frame: with logits, log-probabilities or a softmax.
        blank: The class that is the blank. It is 0 in PyTorch's loss, and -1, the last, in TensorFlow 1 and Keras 2.
        beam_width: The width of a prefix beam search. By default the search is greedy.
        top_paths: Give so many of the best beams, along a new last axis of each output.
        lengths: What holds each row's number of frames, or a mask of them: the position or name of an output, or the
            name of an input. True adds an input `lengths` if the model has none, and False decodes every frame. By
            default they are the lengths that the model's recurrent layers take.
        output: The position or name of the output that holds the scores.
        time_major: Whether the scores are (time, batch, classes). By default the recurrent layers tell.
        probabilities: Set it if the scores are probabilities that do not come straight from a softmax.
        return_scores: Add a third output, with the log-probability of the greedy alignment or of the beam.

    Returns:
        A model with the same inputs that gives ids (batch, time) and lengths (batch,). The ids have no blanks or merged
        repeats, and are 0 past each length.

    Raises:
        Error: An argument does not fit the model.

    Examples:
        >>> images = np.zeros((2, 1, 16, 96), np.float32)
        >>> model = lt.ctc_decoder(lt.read("weights/ocr_crnn.py:make", images), blank=10, beam_width=4)
        >>> ids, lengths = lt.reference(model)(images)
        >>> ids.shape, lengths.shape
        ((2, 24), (2,))
    """
    arguments = checked(_Arguments, locals(), "model")
    if (arguments.top_paths or 0) > (arguments.beam_width or 0):
        raise Error(f"top_paths is {top_paths}, but beam_width is {beam_width}; set a beam_width that is no less")
    joined = Joined(model)
    frames = frames_of(joined, arguments)
    classes = dims.fixed(frames.values.shape[2])
    if not -classes <= arguments.blank < classes:
        raise Error(f"blank is {blank}, but the model scores classes 0 to {classes - 1}")
    with joined.builder.at("CTC decoder"):
        frames = frames._replace(values=as_logits(frames.values, classes, arguments.probabilities))
        if arguments.beam_width is None:
            paths = best_path(frames._replace(values=frames.values.softmax(log=True)), arguments.blank % classes)
            results = [paths.padded(0), paths.lengths, paths.scores]
        else:
            paths = best_beams(frames, arguments.blank % classes, arguments.beam_width)
            results = [paths.padded(0), paths.lengths, paths.scores]
            count = arguments.top_paths
            results = [each.narrow(1, 0, count).move(1, -1) if count else each.index(1, 0) for each in results]
    names = ["ids", "lengths", *["scores"] * arguments.return_scores]
    return joined.finish(list(zip(names, results)), "CTC decoder")


def best_path(frames: Frames, blank: int, merge_repeated: bool = True) -> Paths:
    """The best class of each frame. A path's score is the sum of its frames' values."""
    labels, best = frames.values.argmax(2), frames.values.reduce("max", [2])
    if frames.is_real is not None:
        labels, best = compose.where(frames.is_real, labels, blank), compose.where(frames.is_real, best, 0.0)
    labels = labels.swap(0, 1)
    keep = ~labels.equal(blank) & _differs_from_previous(labels) if merge_repeated else ~labels.equal(blank)
    return Paths(*_compacted(labels, keep), best.reduce("sum", [0]))


def best_beams(frames: Frames, blank: int, width: int, *, as_tensorflow: bool = False) -> Paths:
    """Beams that the frames are too few to fill are empty, with a score of minus infinity."""
    log_probs = frames.values.softmax(log=True)
    if frames.is_real is not None:  # a frame that is certainly blank changes no prefix
        only_blank = np.where(np.arange(dims.fixed(log_probs.shape[2])) == blank, 0.0, RULED_OUT)
        log_probs = compose.where(frames.is_real.unsqueeze(2), log_probs, only_blank)
    beams = prefix_search(log_probs, blank, width, as_tensorflow=as_tensorflow)
    totals = beams.totals()
    exists = totals > RULED_OUT / 2
    labels = beams.labels.narrow(2, 1, log_probs.shape[0])
    return Paths(labels, compose.where(exists, beams.lengths, 0), compose.where(exists, totals, -np.inf))


def without_repeats(paths: Paths) -> Paths:
    keep = _differs_from_previous(paths.labels) & arrays.sequence_mask(paths.lengths, paths.labels.shape[-1])
    return Paths(*_compacted(paths.labels, keep), paths.scores)


def _differs_from_previous(labels: Value) -> Value:
    return ~labels.equal(compose.pad(labels, -1, 1, 0, value=-1).narrow(-1, 0, labels.shape[-1]))


def _compacted(labels: Value, keep: Value) -> tuple[Value, Value]:
    """The kept labels of each row moved to its front, and their number."""
    return labels.take_along(arrays.argsort(keep, descending=True), -1), keep.reduce("sum", [-1])
