"""Mistakes in loading a cell's weights."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

import numpy as np

from ...schema import Cell
from ...schema.base import NDArray
from ...schema.cell import GATES, reorder_gates
from ..comparison.trial import Trial
from .mistake import Mistake, cell_edits, changed

_GATE_NAMES = {
    "lstm": "i input, f forget, g candidate, o output",
    "gru": "z update, r reset, n candidate",
}
_USUAL_ORDERS = ("ifgo", "igfo", "iofg", "ifog", "zrn", "rzn")


def source_order(cell: Cell) -> str:
    stated, ours = cell.conventions.gate_order, GATES[cell.kind]
    return stated if sorted(stated) == sorted(ours) else ours


def split_biases(cell: Cell) -> tuple[NDArray, NDArray]:
    """The bias of the input product, and that of the recurrent product."""
    known = cell.conventions.second_bias
    second = np.zeros_like(cell.bias) if known is None else known.copy()
    first = cell.bias - second
    if cell.reset_bias is not None:  # it was never added to the first
        candidate = slice(-cell.hidden_size, None)
        first[candidate], second[candidate] = cell.bias[candidate], cell.reset_bias
    return first, second


def with_biases(cell: Cell, first: NDArray, second: NDArray, *, reset_after: bool | None = None) -> Cell:
    bias, reset_bias = first + second, None
    if cell.reset_after if reset_after is None else reset_after:
        candidate = slice(-cell.hidden_size, None)
        bias[candidate], reset_bias = first[candidate], second[candidate]
    conventions = cell.conventions.model_copy(update={"second_bias": second})
    return changed(cell, bias=bias, reset_bias=reset_bias, conventions=conventions)


def with_forget_bias(value: float, cell: Cell) -> Cell:
    """The cell with `value` added to its forget gate, in place of what its source adds."""
    shift = np.repeat([0, value - cell.conventions.forget_bias, 0, 0], cell.hidden_size)
    conventions = cell.conventions.model_copy(update={"forget_bias": value})
    return changed(cell, bias=cell.bias + shift, conventions=conventions)


def gate_orders(trial: Trial) -> Iterator[Mistake]:
    for kind, stored in dict.fromkeys((site.cell.kind, source_order(site.cell)) for site in trial.sites):
        sites = [site for site in trial.sites if (site.cell.kind, source_order(site.cell)) == (kind, stored)]
        adds_forget_bias = any(site.cell.conventions.forget_bias for site in sites)
        for taken in map("".join, permutations(stored)):
            undone = "".join(stored[taken.index(gate)] for gate in stored)
            for moves_forget_bias in (False, True)[: 1 + adds_forget_bias] if taken != stored else ():
                yield Mistake(
                    "gate_order",
                    f"The gate order differs: {kind.upper()} weights stored as {' '.join(stored)} were taken for "
                    f"{' '.join(taken)} ({_GATE_NAMES[kind]}).",
                    "Reorder the gate blocks of both kernels and of every bias when loading them.",
                    cell_edits(sites, partial(_misordered, taken, moves_forget_bias)),
                    common=taken in _USUAL_ORDERS or undone in _USUAL_ORDERS,
                )


def _misordered(taken: str, moves_forget_bias: bool, cell: Cell) -> Cell:
    """A forget bias that was folded in moves with its block. One added at run time stays with the forget gate."""

    def moved(array: NDArray) -> NDArray:
        return reorder_gates(reorder_gates(array, GATES[cell.kind], source_order(cell)), taken, GATES[cell.kind])

    if (added := cell.conventions.forget_bias) and not moves_forget_bias:
        return with_forget_bias(added, _misordered(taken, True, with_forget_bias(0, cell)))
    return changed(
        with_biases(cell, *map(moved, split_biases(cell))),
        input_kernel=moved(cell.input_kernel),
        recurrent_kernel=moved(cell.recurrent_kernel),
        norm=cell.norm and cell.norm.model_copy(update={"gain": moved(cell.norm.gain)}),
    )


# Memory that holds a matrix is read as its transpose, or the other way round. A square matrix is just transposed.
_MISREADINGS: tuple[Callable[[NDArray], NDArray], ...] = (
    lambda kernel: kernel.T.reshape(kernel.shape),
    lambda kernel: kernel.reshape(kernel.shape[::-1]).T,
)
_KERNELS = {
    "Both kernels are": ("input_kernel", "recurrent_kernel"),
    "The recurrent kernel is": ("recurrent_kernel",),
    "The input kernel is": ("input_kernel",),
}


def kernel_layouts(trial: Trial) -> Iterator[Mistake]:
    gated = [site for site in trial.sites if site.cell.kind != "rnn"]
    for misread in _MISREADINGS:
        for subject, names in _KERNELS.items():
            yield Mistake(
                "transposed_kernel",
                f"{subject} transposed.",
                "Transpose, and do not reshape: PyTorch stores (gates * hidden, input), Keras and TensorFlow "
                "(input, gates * hidden). Make the result contiguous before handing it to TensorRT.",
                cell_edits(trial.sites, partial(_misread_kernels, names, misread, False)),
                common=len(names) == 2,
            )
            by_gate = cell_edits(gated, partial(_misread_kernels, names, misread, True))
            if len(names) == 1:
                fix = "Transpose each gate's block of that kernel."
                yield Mistake("transposed_kernel", f"{subject} transposed, gate by gate.", fix, by_gate, common=False)
            else:
                yield Mistake(
                    "cudnn_layout",
                    "Each gate's kernels are transposed, as between the CuDNN layout and the plain one.",
                    "From CuDNN weights, take k.reshape(hidden, input).T of each gate's input block and k.T of its "
                    "recurrent block, and add the two halves of an LSTM's bias.",
                    by_gate,
                )


def _misread_kernels(names: tuple[str, ...], misread: Callable[[NDArray], NDArray], by_gate: bool, cell: Cell) -> Cell:
    ours, stored = GATES[cell.kind], source_order(cell)

    def scrambled(kernel: NDArray) -> NDArray:
        blocks = np.hsplit(reorder_gates(kernel, ours, stored), len(ours) if by_gate else 1)
        return reorder_gates(np.hstack([misread(block) for block in blocks]), stored, ours)

    return changed(cell, **{name: scrambled(getattr(cell, name)) for name in names})


def second_biases(trial: Trial) -> Iterator[Mistake]:
    def dropped(cell: Cell) -> Cell:
        first, second = split_biases(cell)
        return with_biases(cell, first, 0 * second)

    def doubled(cell: Cell) -> Cell:
        first, second = split_biases(cell)
        return with_biases(cell, first, 2 * second)

    sites = [site for site in trial.sites if split_biases(site.cell)[1].any()]
    fix = "Add the input and recurrent biases once each; a GRU that resets after the product keeps them apart."
    yield Mistake("second_bias", "The second (recurrent) bias was dropped.", fix, cell_edits(sites, dropped))
    yield Mistake(
        "second_bias", "The second (recurrent) bias was added twice.", fix, cell_edits(sites, doubled), common=False
    )
