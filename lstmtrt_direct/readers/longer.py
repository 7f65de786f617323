"""Reads a source again with a longer example, which shows what a stream needs to know of its code."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._errors import AssumptionWarning, Error
from ..schema import Model, ops
from ..schema.model import ONE_STEP, FixedAxis
from .examples import example_tuple, flat_examples, with_arrays

# With a longer sequence these change their sizes, or appear where they had nothing to do.
LAYOUT = (ops.Broadcast, ops.Concat, ops.Pad, ops.Reshape, ops.Slice, ops.Transpose)


def read_for_streaming(read: Callable[..., Model], source: Any, example_inputs: Any, **facts: Any) -> Model:
    """An example of one frame hides what a loop over time hands from step to step."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".* 1 on axis \d", AssumptionWarning)
        model = read(source, example_inputs, **facts)
        for reason in dict.fromkeys(each.reason for each in single_steps(model)) if example_inputs is not None else ():
            names = [port.name for port in model.inputs]
            fixed = [each for each in single_steps(model) if each.reason == reason]
            examples = lengthened(example_inputs, {names.index(each.input): each.axis for each in fixed}, 3)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    longer = read(source, examples, **facts)
            except Error:  # the source takes only one frame
                continue
            if not {(each.input, each.axis) for each in fixed} & {
                (each.input, each.axis) for each in longer.fixed_axes
            }:
                model, example_inputs = longer, examples
            elif _work(longer) != _work(model):
                model = _marked(model, fixed)
    return model


def single_steps(model: Model) -> list[FixedAxis]:
    """The axes that code, as against a layer's weights, holds at 1. The reader has made a note of each."""
    shapes = {port.name: port.shape for port in model.inputs}
    noted = (each for each in model.fixed_axes if any(each.reason in note.text for note in model.notes))
    return [each for each in noted if shapes[each.input][each.axis] == 1]


def _work(model: Model) -> Counter[type]:
    """It changes with the length if the code loops, whether the loop is unrolled or becomes a layer."""
    return Counter(type(node.op) for node in model.graph.nodes if not isinstance(node.op, (ops.Constant, *LAYOUT)))


def _marked(model: Model, axes: Collection[FixedAxis]) -> Model:
    """Streaming refuses it, unless the model hands its state on itself."""
    marked = (
        each.model_copy(update={"reason": f"{each.reason}, and {ONE_STEP}"}) if each in axes else each
        for each in model.fixed_axes
    )
    return model.model_copy(update={"fixed_axes": tuple(marked)})


def lengthened(example_inputs: Any, axes: Mapping[int, int], times: int) -> Any:
    """The examples, nested as they were, and repeated along `axes`, which go by an input's position."""
    examples = flat_examples(example_inputs) or ()
    longer = (np.concatenate([x] * times, axes[at]) if at in axes else x for at, x in enumerate(examples))
    refill = partial(with_arrays, change=lambda name, array: next(longer), pack=lambda packed, *parts: packed)
    return tuple(map(refill, example_tuple(example_inputs) or ()))
