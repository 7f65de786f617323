"""The typed, self-validating form between readers and emitters."""

from . import arrays, compose, ops
from .activation import Activation
from .builder import Builder
from .cell import Cell, Conventions, GateNorm
from .dims import Dim
from .graph import Graph, Node, Port
from .model import Model
from .value import Value

__all__ = [
    "Activation", "Builder", "Cell", "Conventions", "Dim", "GateNorm", "Graph", "Model", "Node", "Port", "Value",
    "arrays", "compose", "ops",
]  # fmt: skip
