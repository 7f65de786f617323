"""The translations. Importing a module enters its layers in the table."""

from . import (
    activations,
    attention,
    convolution,
    core,
    merging,
    normalization,
    pooling,
    reshaping,
    tf_operations,
    wrappers,
)
from .core import Refused
from .networks import Functional, Network, Sequential
from .operations import KerasOperation
from .recurrent import Recurrence

__all__ = [
    "Functional", "KerasOperation", "Network", "Recurrence", "Refused", "Sequential", "activations", "attention",
    "convolution", "core", "merging", "normalization", "pooling", "reshaping", "tf_operations", "wrappers",
]  # fmt: skip
