"""Mistakes in how a cell is run over time: directions, padding and state."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...schema import ops
from ..comparison.layers import Site, results_held
from ..comparison.trial import Trial
from .mistake import Around, Arrays, Edit, Mistake, NodeRun


def _recurrent(trial: Trial) -> list[tuple[Site, ops.Recurrent]]:
    return [(site, site.op) for site in trial.sites if isinstance(site.op, ops.Recurrent) and len(site.path) == 1]


def _setting(**fields: object) -> Edit:
    return lambda op: op.model_copy(update=fields)


def directions_swapped(trial: Trial) -> Iterator[Mistake]:
    kind, pairs = "directions_swapped", [layer for layer in trial.layers if len(layer) == 2]
    partners = [(site, other) for a, b in pairs for site, other in ((a, b), (b, a))]
    alike = [(site, other) for site, other in partners if site.cell.kind == other.cell.kind]
    yield Mistake(
        kind,
        "The directions are swapped: each runs with the other's weights.",
        "Load the forward weights into the forward direction. In add_rnn_v2, layer_index = 2 * layer + direction.",
        {site.path: _setting(cell=other.cell) for site, other in alike},
    )
    finding = "The directions are swapped in the results: the backward one comes first."
    fix = "Join the forward results first, then the backward ones."
    held = results_held(trial.graph, trial.sites)
    joins: dict[tuple[int, ...], Around] = {
        (index,): lambda node: node.run(node.inputs[::-1])
        for index, node in enumerate(trial.graph.nodes)
        if isinstance(node.op, ops.Concat)
        and any([held.get(value) for value in node.inputs] == [{(a, "y")}, {(b, "y")}] for a, b in partners)
    }
    yield Mistake(kind, finding, fix, arounds=joins)
    exchanged = {site.path: _setting(cell=other.cell, reverse=other.direction == "backward") for site, other in alike}
    yield Mistake(kind, finding, fix, exchanged, common=not joins)


def reversals(trial: Trial) -> Iterator[Mistake]:
    kind = "left_reversed"
    backward = [(site, op) for site, op in _recurrent(trial) if op.reverse]
    finding = "The backward direction's outputs are reversed in time."
    fix = "Reverse them again before joining the directions. Only a lone Keras go_backwards layer leaves them reversed."
    yield Mistake(kind, finding, fix, arounds={site.path: _left_reversed for site, _ in backward})
    if any(op.padding == "lengths" for _, op in backward):
        within = {site.path: _left_reversed_within_lengths for site, op in backward if op.padding == "lengths"}
        yield Mistake(kind, finding, fix, arounds=within)
    yield Mistake(
        "not_reversed",
        "The backward direction runs forward in time.",
        "Reverse its input, and then its outputs: in a loop, use a reverse iterator and a REVERSE output.",
        {site.path: _setting(reverse=False) for site, _ in backward},
    )


def _left_reversed(node: NodeRun) -> Arrays:
    y, *state = node.run(node.inputs)
    return y[::-1], *state


def _left_reversed_within_lengths(node: NodeRun) -> Arrays:
    y, *state = node.run(node.inputs)
    steps, lengths = np.arange(len(y))[:, None], node.inputs[1]
    return np.take_along_axis(y, np.where(steps < lengths, lengths - 1 - steps, steps)[..., None], 0), *state


def paddings(trial: Trial) -> Iterator[Mistake]:
    kind = "padding_ignored"
    padded = [(site, op) for site, op in _recurrent(trial) if op.padding != "none"]
    fix = "On a padded step keep the state as it is, and start the backward direction at each row's last real step."
    for finding, zeroes in (
        ("The lengths or the mask are ignored: padding is run like any other step.", False),
        ("The lengths or the mask are ignored by the state: padding only has its outputs zeroed.", True),
    ):
        yield Mistake(kind, finding, fix, arounds={site.path: partial(_unpadded, zeroes) for site, _ in padded})
    outputs = {"zero": "zero", "previous": "the previous output"}
    for ours, theirs in (("zero", "previous"), ("previous", "zero")):
        yield Mistake(
            "padded_output",
            f"A padded step outputs {outputs[theirs]}, where the model outputs {outputs[ours]}.",
            f"Output {outputs[ours]} there, or leave those steps out of the comparison.",
            {site.path: _setting(padded_output=theirs) for site, op in padded if op.padded_output == ours},
        )


def _unpadded(zeroes_outputs: bool, node: NodeRun) -> Arrays:
    op = node.recurrent
    x, padding, state = op.unpack(node.inputs)
    assert padding is not None
    real = np.arange(len(x))[:, None] < padding if op.padding == "lengths" else padding
    everything = np.full_like(padding, len(x))  # true, in a mask
    y, *final = node.run([x, everything, *state])
    return y * real[..., None] if zeroes_outputs else y, *final


def states_swapped(trial: Trial) -> Iterator[Mistake]:
    lstms = [(site, op) for site, op in _recurrent(trial) if op.cell.state_sizes == (op.cell.hidden_size,) * 2]
    fed = [site for site, op in lstms if op.unpack(site.node.inputs)[2]]
    swapped = Mistake("states_swapped", "", "TensorFlow 1 orders an LSTM's state (c, h); Keras and PyTorch, (h, c).")
    for which, initial, final in (("final", False, True), ("initial", True, False), ("initial and final", True, True)):
        sites = fed if initial else [site for site, _ in lstms]
        arounds: dict[tuple[int, ...], Around] = {site.path: partial(_h_for_c, initial, final) for site in sites}
        yield replace(swapped, finding=f"The {which} states h and c are swapped.", arounds=arounds)
    # With a projection h and c have different widths, so they can only change places among the outputs.
    held = results_held(trial.graph, trial.sites)
    contents = [held.get(value, set()) for value in trial.graph.outputs[: len(trial.names)]]
    others = [{(site, {"h": "c", "c": "h"}.get(result, "y")) for site, result in each} for each in contents]
    order = [contents.index(other) if other and other in contents else i for i, other in enumerate(others)]
    if order != sorted(order):
        finding = "The final states h and c are swapped."
        yield replace(
            swapped, finding=finding, on_outputs=lambda outputs: [outputs[i] for i in order], common=not lstms
        )


def _h_for_c(initial: bool, final: bool, node: NodeRun) -> Arrays:
    y, h, c = node.run([*node.inputs[:-2], node.inputs[-1], node.inputs[-2]] if initial else node.inputs)
    return (y, c, h) if final else (y, h, c)


def stale_states(trial: Trial) -> Iterator[Mistake]:
    kind, fix = "state_not_reset", "Zero the state before each new sequence: reset_states() in Keras, reset() here."
    sites = [site for site, _ in _recurrent(trial)]
    for runs in (1, 2, 3) if sites or trial.model.state_count else ():
        yield Mistake(
            kind,
            f"The state was not reset: it was left over from {runs} earlier run(s) on the same inputs.",
            fix,
            arounds={} if trial.model.state_count else {site.path: _resumed for site in sites},
            earlier_runs=runs,
            common=runs == 1,
        )
    finding = "The state was not reset between rows: each starts where the one before it ended."
    yield Mistake(
        kind, finding, fix, arounds={site.path: _row_after_row for site in sites}, mixes_rows=True, common=False
    )
    if len(trial.calls) > 1:
        finding = "The state is not carried: every chunk starts from zero."
        yield Mistake("state_not_carried", finding, "Feed each call's final state to the next.", carries_state=False)


def _resumed(node: NodeRun) -> Arrays:
    x, padding, state = node.recurrent.unpack(node.inputs)
    y, *final = node.run([x, *([] if padding is None else [padding]), *(node.memory or state)])
    node.memory[:] = final
    return y, *final


def _row_after_row(node: NodeRun) -> Arrays:
    x, padding, initial = node.recurrent.unpack(node.inputs)
    state, rows = [each[:1] for each in initial], []
    for row in range(x.shape[1]):
        y, *state = node.run([x[:, [row]], *([] if padding is None else [padding[..., [row]]]), *state])
        rows.append((y, *state))
    return [np.concatenate(results, axis=-2) for results in zip(*rows)]
