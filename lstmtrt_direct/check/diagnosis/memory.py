"""Mistakes in how inputs and outputs are laid out."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import combinations, permutations, product

import numpy as np

from ...schema import ops
from ...schema.base import NDArray
from ..comparison.trial import Trial
from .mistake import Arrays, Mistake, NodeRun

Change = Callable[[NDArray], NDArray]
_MOST_AXES = 4
_MOST_OUTPUTS = 8


def _on(chosen: Collection[int], change: Change) -> Callable[[Arrays], Arrays]:
    return lambda arrays: [change(x) if i in chosen else x for i, x in enumerate(arrays)]


def _swapped(x: NDArray) -> NDArray:
    return x.swapaxes(0, 1)


def _written_swapped(x: NDArray) -> NDArray:
    return x.swapaxes(0, 1).reshape(x.shape)


def _read_swapped(x: NDArray) -> NDArray:
    return x.reshape(_swapped(x).shape).swapaxes(0, 1)


def _as_float64(x: NDArray) -> NDArray:
    """Eight-byte numbers, read four bytes at a time."""
    wide, narrow = (np.float64, np.float32) if x.dtype.kind == "f" else (np.int64, np.int32)
    return x.astype(wide).ravel().view(narrow)[: x.size].reshape(x.shape)


def _in_memory_order(order: tuple[int, ...], x: NDArray) -> NDArray:
    return x.transpose(order).reshape(x.shape)


def wide_inputs(trial: Trial) -> Iterator[Mistake]:
    floats = [i for i, x in enumerate(trial.calls[0]) if x.dtype.kind == "f"]
    integers = [i for i, x in enumerate(trial.calls[0]) if x.dtype.kind == "i"]
    for indices, given, taken in ((floats, "float64", "float32"), (integers, "int64", "int32")):
        for chosen in dict.fromkeys([*((i,) for i in indices), tuple(indices)] if indices else []):
            yield Mistake(
                "input_type",
                f"Input {_names(trial, chosen)} was passed as {given}, and its bytes were read as {taken}.",
                f"Copy np.ascontiguousarray(x, dtype=np.{taken}) to the device.",
                on_inputs=_on(chosen, _as_float64),
            )


def strided_inputs(trial: Trial) -> Iterator[Mistake]:
    for index, x in enumerate(trial.calls[0]):
        axes = tuple(range(x.ndim))
        for order in permutations(axes) if x.ndim <= _MOST_AXES else [axes[::-1]]:
            if order != axes:
                yield Mistake(
                    "non_contiguous_input",
                    f"Input {_names(trial, [index])} was not contiguous: its memory held the axes in the order "
                    f"{order}, as after a transpose.",
                    "Copy np.ascontiguousarray(x) to the device, with its axes in the order that the engine takes.",
                    on_inputs=_on([index], partial(_in_memory_order, order)),
                    common=order in (axes[::-1], (1, 0, *axes[2:])),
                )


def _names(trial: Trial, indices: Collection[int]) -> str:
    return " and ".join(repr(trial.signature.inputs[i].name) for i in indices)


def axes_swapped(trial: Trial) -> Iterator[Mistake]:
    swapped = partial(
        Mistake,
        "batch_time_swapped",
        fix="Transpose the sequence, and do not reshape it. If the source does not record its layout, state the "
        "opposite batch_first or time_major.",
    )
    first = trial.calls[0][0]
    inputs = [i for i, x in enumerate(trial.calls[0]) if x.ndim > 1 and x.shape[:2] == first.shape[:2]]
    outputs = [i for i, axis in enumerate(trial.time_axes) if axis in (0, 1) and trial.reference[i].ndim > 2]
    finding = "The batch and time axes are swapped: the cell runs along the batch."
    for chosen in dict.fromkeys([tuple(inputs[:1]), tuple(inputs)] if inputs else []):
        yield swapped(finding, on_inputs=_on(chosen, _swapped), on_outputs=_on(outputs, _swapped))
    layers = [site for site in trial.sites if isinstance(site.op, ops.Recurrent) and len(site.path) == 1]
    yield swapped(finding, arounds={site.path: _along_the_batch for site in layers}, mixes_rows=True)
    for on_inputs, on_outputs in product(
        [None, _read_swapped, _written_swapped] if inputs else [None],
        [None, _swapped, _written_swapped, _read_swapped] if outputs else [None],
    ):
        where = " and ".join(side for side, change in (("input", on_inputs), ("output", on_outputs)) if change)
        yield swapped(
            f"The batch and time axes are swapped in the {where}.",
            on_inputs=on_inputs and _on(inputs[:1], on_inputs),
            on_outputs=on_outputs and _on(outputs, on_outputs),
            common=on_inputs is None or (on_inputs, on_outputs) == (_read_swapped, _written_swapped),
        )


def _along_the_batch(node: NodeRun) -> Arrays:
    y, *state = node.run([_swapped(node.inputs[0]), *node.inputs[1:]])
    return _swapped(y), *state


def outputs_swapped(trial: Trial) -> Iterator[Mistake]:
    for a, b in combinations(range(min(len(trial.names), _MOST_OUTPUTS)), 2):
        yield Mistake(
            "outputs_swapped",
            f"The outputs {trial.names[a]!r} and {trial.names[b]!r} have changed places.",
            f"Give the expected outputs in the order {', '.join(trial.names)}. Bind an engine's outputs by name.",
            on_outputs=partial(_exchanged, a, b),
            common=False,
        )


def _exchanged(a: int, b: int, arrays: Arrays) -> Arrays:
    return [arrays[{a: b, b: a}.get(i, i)] for i in range(len(arrays))]
