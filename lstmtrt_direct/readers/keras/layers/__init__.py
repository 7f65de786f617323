"""The translations. Importing a module enters its layers in the table."""

from . import attention, conv_lstm, convolution, lookup, merging, pooling, reshaping, tf_nodes, tf_operations, wrappers  # noqa: F401
from .core import Refused
from .networks import Functional, InputLayer, Network, Sequential
from .operations import KerasOperation
from .recurrent import Recurrence

__all__ = ["Functional", "InputLayer", "KerasOperation", "Network", "Recurrence", "Refused", "Sequential"]
