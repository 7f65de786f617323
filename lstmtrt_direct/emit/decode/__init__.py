"""A Decode node as one loop.

A step's kernels run one after another, so the loop does only what the next step needs. It never freezes finished rows:
where the search would have stopped, the lengths and the padding are all worked out once, from what it recorded.
"""

from collections.abc import Callable, Sequence

from ...schema import Graph, Value, ops
from ..network import Network
from .beam import beam_search
from .greedy import greedy_search
from .stepper import Stepper


def emit_decode(
    net: Network,
    op: ops.Decode,
    inputs: Sequence[Value],
    emit_graph: Callable[[Network, Graph, Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    start, limit, states, context = op.unpack(inputs)
    stepper = Stepper(net, op, limit, states, lambda given: emit_graph(net, op.step, [*given, *context]))
    return (greedy_search if op.beam_width is None else beam_search)(net, op, stepper, start)
