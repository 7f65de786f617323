"""The translations. Importing a module enters its layers in the table."""

from . import (  # noqa: F401
    attention,
    conv_lstm,
    convolution,
    lookup,
    merging,
    pooling,
    preprocessing,
    reshaping,
    tf_nodes,
    tf_operations,
    wrappers,
)
from .core import Refused
from .networks import Functional, InputLayer, Network, Sequential
from .operations import KerasOperation
from .recurrent import Recurrence

__all__ = ["Functional", "InputLayer", "KerasOperation", "Network", "Recurrence", "Refused", "Sequential"]
