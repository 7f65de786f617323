"""Every known mistake that has no number to estimate. Each entry yields those that a model allows."""

from ..comparison.trial import Trial
from . import equations, memory, sequences, weights
from .mistake import Mistake

# Where two mistakes give the very same outputs, the earlier one is named.
_CATALOGUE = (
    equations.gate_activations,
    equations.doubled_forget_bias,
    weights.second_biases,
    equations.gru_variants,
    sequences.directions_swapped,
    sequences.reversals,
    sequences.paddings,
    sequences.states_swapped,
    weights.gate_orders,
    weights.kernel_layouts,
    memory.wide_inputs,
    memory.strided_inputs,
    memory.axes_swapped,
    memory.outputs_swapped,
    sequences.stale_states,
    equations.nonlinearities,
    equations.missing_clips,
)


def known_mistakes(trial: Trial) -> list[Mistake]:
    return [mistake for find in _CATALOGUE for mistake in find(trial) if mistake.applies]
