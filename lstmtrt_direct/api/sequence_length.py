"""Refuses to stream a source whose code computes with the length of its sequence.

A reader follows such code at the example's length, so the graph shows only a constant or the branch that was taken.
Reading the source again at a greater length shows whether they change.
"""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._errors import AssumptionWarning, Error, Unsupported
from ..passes.streaming import sequence_axes
from ..readers import flat_examples
from ..readers.longer import LAYOUT, lengthened, single_steps
from ..schema import Model, ops
from ..schema.base import NDArray
from .reading import read

_MOST_DOUBLINGS = 12


def refuse_use_of_length(
    source: Any, example_inputs: Any, for_reader: Mapping[str, Any], model: Model, time_axis: int | None
) -> None:
    axes, examples = sequence_axes(model, time_axis), flat_examples(example_inputs)
    cut = {(model.inputs[position].name, axis) for position, axis in axes.items()}
    fixed = [each.reason for each in model.fixed_axes if (each.input, each.axis) in cut]
    if isinstance(source, Model) or examples is None:
        single = [] if axes else [each.reason for each in single_steps(model)]
        if used := [reason for reason in fixed if "plain number" in reason] or single:
            assumed = "no loop over it has a state" if single else "no value is computed from it"
            text = f"the sequence's length is fixed ({used[0]}); assuming that {assumed}"
            warnings.warn(f"{text}. Build from the source itself to have that checked", AssumptionWarning, stacklevel=2)
        return
    times = 2 if fixed else _times_to_other_branch(model, axes, examples)
    if times is None:
        return
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            other = read(source, lengthened(example_inputs, axes, times), **{**for_reader, "check": False})
    except Error:  # the source takes no longer sequence, so there is none to differ from
        return
    ours, theirs = _computations(model), _computations(other)
    if places := [place for key, place in (ours | theirs).items() if key not in ours or key not in theirs]:
        raise Unsupported(
            f"{places[0]}: what the code computes here depends on the sequence's length, so chunks would not give "
            "the whole sequence's result. Build without streaming, or from the part of the model before it"
        )


def _times_to_other_branch(model: Model, axes: Mapping[int, int], examples: tuple[NDArray, ...]) -> int | None:
    """How many times longer the sequence must be to break one of the model's conditions."""
    lengths = {str(model.inputs[at].shape[axis]): examples[at].shape[axis] for at, axis in axes.items()}
    for times in (1 << power for power in range(1, _MOST_DOUBLINGS)):
        sizes = {name: length * times for name, length in lengths.items()}
        if any(condition.holds(sizes) is False for condition in model.conditions):
            return times
    return None


def _computations(model: Model) -> dict[Hashable, str]:
    """The place of each distinct piece of arithmetic, and of each distinct float constant."""
    found: dict[Hashable, str] = {}
    for node in model.graph.walk():
        op = node.op
        if isinstance(op, ops.Constant):
            if op.value.dtype.kind == "f":
                found.setdefault(np.unique(op.value).tobytes(), node.place)
        elif not isinstance(op, LAYOUT):
            found.setdefault((type(op), getattr(op, "function", None), getattr(op, "activation", None)), node.place)
    return found
