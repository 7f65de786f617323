"""Recognises, as each op is translated, what TensorFlow spells out in several. Every rewrite is exact."""

from ....schema import Value
from ....schema.rewriter import apply_rules, tidied
from ..shapes import settled
from . import formulas, sequences

_RULES = (
    settled,
    tidied,
    formulas.times_one,
    formulas.plain_select,
    formulas.leaky_relu,
    formulas.swish,
    formulas.hard_sigmoid,
    formulas.layer_norm,
    sequences.length_select,
    sequences.reversed_twice,
    sequences.unflattened,
    sequences.whole_block,
    sequences.masked_block,
    sequences.last_of_block,
    sequences.block_state_at_lengths,
)


def simplified(value: Value) -> Value:
    return apply_rules(value, _RULES)
