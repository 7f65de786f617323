"""The Viterbi search of a linear-chain conditional random field."""

from typing import Any

import numpy as np
import numpy.typing as npt

from ..._errors import Error
from ...schema import Model, Value, compose, dims
from ...schema.base import NDArray
from ...schema.host_arrays import to_numpy
from ...schema.scanning import scan
from .frames import FrameArguments, Frames, frames_of
from .joining import Joined, checked


class _Arguments(FrameArguments):
    return_scores: bool


def crf_decoder(
    model: Model,
    transitions: npt.ArrayLike | Any,
    start_transitions: npt.ArrayLike | None = None,
    end_transitions: npt.ArrayLike | None = None,
    *,
    lengths: int | str | bool | None = None,
    output: int | str = 0,
    time_major: bool | None = None,
    return_scores: bool = False,
) -> Model:
    """Make a model that runs `model` and finds the best sequence of tags under a CRF, all in one engine.

    Args:
        model: A model from `read` that gives the emission score of each tag at each step.
        transitions: A (tags, tags) array whose entry [i, j] scores tag j after tag i. Minus infinity forbids that.
            pytorch-crf's `CRF` module may stand for all three arrays.
        start_transitions: The score of each tag as a row's first.
        end_transitions: The score of each tag as a row's last.
        lengths: What holds each row's number of steps, or a mask of them: the position or name of an output, or the
            name of an input. True adds an input `lengths` if the model has none, and False decodes every step. By
            default they are the lengths that the model's recurrent layers take.
        output: The position or name of the output that holds the emission scores.
        time_major: Whether that output is (time, batch, tags). By default the recurrent layers tell.
        return_scores: Add a third output, with the score of each best sequence. It is not normalised.

    Returns:
        A model with the same inputs that gives ids (batch, time) and lengths (batch,). The ids of padded steps are 0.

    Raises:
        Error: An argument does not fit the model.

    Examples:
        >>> x = torch.zeros(2, 20, 8)
        >>> emissions = lt.read(torch.nn.Linear(8, 2), x)  # scores 2 tags
        >>> model = lt.crf_decoder(emissions, transitions=[[-99, 0], [0, -99]], start_transitions=[0, -99])
        >>> tags, lengths = lt.reference(model)(x)
        >>> tags[0, :6].tolist()
        [0, 1, 0, 1, 0, 1]
    """
    arguments = checked(_Arguments, locals(), "model")
    if hasattr(transitions, "transitions"):
        if start_transitions is None:
            start_transitions = getattr(transitions, "start_transitions", None)
        if end_transitions is None:
            end_transitions = getattr(transitions, "end_transitions", None)
        transitions = transitions.transitions
    joined = Joined(model)
    frames = frames_of(joined, arguments)
    tags = dims.fixed(frames.values.shape[2])
    between = _scores("transitions", transitions, (tags, tags))
    start = _scores("start_transitions", start_transitions, (tags,))
    end = _scores("end_transitions", end_transitions, (tags,))
    with joined.builder.at("CRF decoder"):
        ids, scores = viterbi(frames, between, start, end)
        outputs = [("ids", ids), ("lengths", frames.lengths()), *[("scores", scores)] * arguments.return_scores]
    return joined.finish(outputs, "CRF decoder")


def viterbi(frames: Frames, between: NDArray, start: NDArray, end: NDArray) -> tuple[Value, Value]:
    """The best tags (batch, time) and their score. Padded steps are skipped, wherever they are."""
    builder, (_, batch, tags) = frames.values.builder, frames.values.shape

    def forward(states: list[Value], entries: list[Value]) -> tuple[list[Value], list[Value]]:
        best, has_started = states
        candidates = best.unsqueeze(2) + between
        before = compose.where(has_started.unsqueeze(1), candidates.reduce("max", [1]), start)
        return [before + entries[0], compose.full(builder, [batch], True)], [candidates.argmax(1)]

    def backward(states: list[Value], entries: list[Value]) -> tuple[list[Value], list[Value]]:
        (tag,), (previous,) = states, entries
        return [previous.take_along(tag.unsqueeze(1), 1).squeeze(1)], [tag]

    nothing = [compose.full(builder, [batch, tags], 0.0), compose.full(builder, [batch], False)]
    (best, has_started), pointers = scan(forward, nothing, [frames.values], mask=frames.is_real)
    totals = best + end
    (ids,) = scan(backward, [totals.argmax(1)], pointers, reverse=True, mask=frames.is_real).outputs
    return ids.swap(0, 1), compose.where(has_started, totals.reduce("max", [1]), 0.0)


def _scores(name: str, given: object, shape: tuple[int, ...]) -> NDArray:
    if given is None and len(shape) == 1:
        return np.zeros(shape, "float32")
    array = to_numpy(given, name).astype("float32")
    if array.shape != shape:
        raise Error(f"{name} has shape {array.shape}, but the model scores {shape[0]} tags; give one of shape {shape}")
    if not (array < np.inf).all():
        raise Error(f"{name} holds NaN or infinity; only minus infinity has a meaning, which is to forbid a tag")
    return array
