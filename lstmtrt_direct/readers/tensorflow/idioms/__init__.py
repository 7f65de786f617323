"""Recognises, as each op is translated, what TensorFlow spells out in several. Every rewrite is exact."""

from ....schema import Value
from ..shapes import settled
from ..values import tidied
from . import formulas, sequences

_RULES = (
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
    value = tidied(settled(value))
    for rule in _RULES:
        if (simpler := rule(value)) is not None:
            value = simpler
    return value
