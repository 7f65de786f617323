"""The layers of TensorFlow 1.14 to 2.3 that each hold one node of a graph, which the TensorFlow reader translates."""

from typing import Any

from pydantic import BaseModel, field_validator

from ...._errors import Unsupported
from ...tensorflow.lone_node import translate_node
from ...tensorflow.ops import TRANSLATORS
from .. import arrays
from ..call import Context
from ..nests import leaves
from ..table import translates
from .operations import Operation


class _Node(BaseModel):
    op: str
    attr: dict[str, dict[str, Any]] = {}


@translates("Operations", "TensorFlowOpLayer")
class TensorFlowOpLayer(Operation):
    node_def: _Node
    constants: dict[int, Any]  # the inputs that are not tensors, by position

    @field_validator("node_def")
    @classmethod
    def _check_known(cls, node: _Node) -> _Node:
        if node.op not in TRANSLATORS:
            raise Unsupported(f"the op {node.op} has no translation")
        return node

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(leaves(args))
        for position, constant in sorted(self.constants.items()):
            inputs.insert(max(0, min(position, len(inputs))), constant)
        node = self.node_def
        return arrays.attempt(node.op, lambda *xs: translate_node(node.op, node.attr, arrays.values(*xs)), inputs, {})
