"""Mistakes in a cell's equations."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...schema import Activation, Cell
from ...schema.activation import RELU, SIGMOID, TANH
from ..comparison.trial import Trial
from .mistake import Mistake, cell_edits, changed
from .weights import split_biases, with_biases, with_forget_bias

_GATE_ACTIVATIONS = {
    "sigmoid": SIGMOID,
    "hard_sigmoid with slope 0.2": Activation(name="hard_sigmoid", alpha=0.2, beta=0.5),
    "hard_sigmoid with slope 1/6": Activation(name="hard_sigmoid", alpha=1 / 6, beta=0.5),
}


def _same(a: Activation, b: Activation) -> bool:
    return a.name == b.name and bool(np.allclose([a.alpha, a.beta], [b.alpha, b.beta]))


def gate_activations(trial: Trial) -> Iterator[Mistake]:
    for name, activation in _GATE_ACTIVATIONS.items():
        gated = [site for site in trial.sites if site.cell.kind != "rnn"]
        if sites := [site for site in gated if not _same(site.cell.gate_activation, activation)]:
            own = sites[0].cell.gate_activation
            own_name = next((text for text, known in _GATE_ACTIVATIONS.items() if _same(known, own)), str(own))
            yield Mistake(
                "gate_activation",
                f"The gates use {name}, where the model has {own_name}.",
                f"In a port, use {own_name} for the gates. Keras before 2.3 defaults to hard_sigmoid, which is "
                "clip(0.2 x + 0.5, 0, 1) in Keras 2 and clip(x / 6 + 0.5, 0, 1) in Keras 3 and PyTorch. "
                "If a Keras file misstates the version that trained it, state keras_version.",
                cell_edits(sites, partial(changed, gate_activation=activation)),
            )


def nonlinearities(trial: Trial) -> Iterator[Mistake]:
    for own, other in ((TANH, RELU), (RELU, TANH)):
        sites = [site for site in trial.sites if site.cell.activation == own]
        plain = any(site.cell.kind == "rnn" for site in sites)
        yield Mistake(
            "nonlinearity",
            f"The cell's activation is {other}, where the model has {own}.",
            f"In a port, use {own}." + f" For bare weights that ran with {other}, state nonlinearity={other}." * plain,
            cell_edits(sites, partial(changed, activation=other)),
            common=plain,
        )


def doubled_forget_bias(trial: Trial) -> Iterator[Mistake]:
    """One value for all layers is estimated instead. This is for a model whose layers each add their own."""
    sites = [site for site in trial.sites if site.cell.conventions.forget_bias]
    if len({site.cell.conventions.forget_bias for site in trial.sites if site.cell.kind == "lstm"}) > 1:
        yield Mistake(
            "forget_bias",
            "Each layer's forget bias is doubled.",
            "Add it once: in the forget gate's bias or at run time, not both.",
            cell_edits(sites, lambda cell: with_forget_bias(2 * cell.conventions.forget_bias, cell)),
        )


def missing_clips(trial: Trial) -> Iterator[Mistake]:
    for field, fact in (("cell_clip", "cell_clip"), ("projection_clip", "proj_clip")):
        yield Mistake(
            fact,
            f"Nothing is clipped, where the model has a {fact}.",
            f"In a port, add the clip. If you stated {fact} and the source has none, leave it out.",
            cell_edits([site for site in trial.sites if getattr(site.cell, field)], partial(changed, **{field: None})),
        )


def gru_variants(trial: Trial) -> Iterator[Mistake]:
    grus = [site for site in trial.sites if site.cell.kind == "gru"]
    after = [site for site in grus if site.cell.reset_after]
    before = [site for site in grus if not site.cell.reset_after]
    fix = (
        "With the reset after, n = tanh(x W + b + r * (h U + b')), as in PyTorch, cuDNN and Keras's reset_after=True. "
        "With it before, n = tanh(x W + b + (r * h) U). Weights trained for one do not work in the other."
    )
    for sites, theirs, ours in ((after, "before", "after"), (before, "after", "before")):
        yield Mistake(
            "gru_reset",
            f"The GRU's reset gate acts {theirs} the recurrent product, where the model's acts {ours} it.",
            fix,
            cell_edits(sites, lambda cell: with_biases(cell, *split_biases(cell), reset_after=not cell.reset_after)),
        )
    finding = "The GRU's two biases were added together, so the reset gate no longer scales the second."
    yield Mistake("gru_reset", finding, fix, cell_edits(after, _biases_merged))
    yield Mistake(
        "gru_update",
        "The GRU's update gate is inverted.",
        "Use h = z * h + (1 - z) * n.",
        cell_edits(grus, _update_inverted),
        common=False,
    )


def _biases_merged(cell: Cell) -> Cell:
    first, second = split_biases(cell)
    return with_biases(cell, first + second, 0 * second)


def _update_inverted(cell: Cell) -> Cell:
    """1 - sigmoid(x) = sigmoid(-x)"""
    signs = np.repeat([-1, 1, 1], cell.hidden_size)
    kernels = {name: getattr(cell, name) * signs for name in ("input_kernel", "recurrent_kernel")}
    return changed(with_biases(cell, *(bias * signs for bias in split_biases(cell))), **kernels)
