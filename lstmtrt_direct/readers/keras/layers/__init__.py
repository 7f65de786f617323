"""The translations. Importing a module enters its layers in the table."""

from . import attention, convolution, merging, pooling, reshaping, tf_nodes, wrappers  # noqa: F401
from .core import Refused
from .networks import Functional, Network, Sequential
from .operations import KerasOperation
from .recurrent import Recurrence

__all__ = ["Functional", "KerasOperation", "Network", "Recurrence", "Refused", "Sequential"]
