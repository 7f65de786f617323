"""Greedy search."""

from ...schema import Value, compose, ops
from ..network import Network
from .stepper import Stepper


def greedy_search(net: Network, op: ops.Decode, stepper: Stepper, start: Value) -> tuple[Value, ...]:
    tokens = stepper.carry(start)
    logits, states = stepper.step(tokens.value)
    chosen = logits.argmax(1)
    tokens.update(chosen)
    stepper.hand_on(states)
    if net.options.early_exit:
        unfinished = stepper.carry(compose.full(net, start.shape, 1))
        unfinished.update(still := compose.where(chosen.equal(op.end_token), 0, unfinished.value))
        stepper.exit_unless(still)

    ids = stepper.loop.collect(chosen)
    lengths = stepper.steps_until(ids.equal(op.end_token))
    shown = stepper.times(2) < (lengths if op.after_end == "zero" else lengths.reduce("max", [0]))
    all_logits = compose.where(shown.unsqueeze(2), stepper.loop.collect(logits), 0.0)
    return compose.where(shown, ids, 0).swap(0, 1), lengths, all_logits.swap(0, 1)
