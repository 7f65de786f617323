"""A lookup in a partitioned embedding. Every id is looked up in every part, and the right rows are then picked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...._errors import Unsupported
from ...._limits import MAX_NODES, check_limit
from ....schema import Value, compose
from ....schema.arrays import along
from ....schema.matching import uniform
from ..idioms.sequences import counts_up
from .table import Call, Result, Special, translates

_ONLY_LOOKUPS = "partitions are translated only as embedding_lookup uses them"


@dataclass(frozen=True)
class Part(Special):
    """The rows of `whole` for which `owners` is `index`."""

    whole: Value
    owners: Value
    index: int

    def through(self, call: Call, inputs: Sequence[Result]) -> Result:
        table, _, *axis = inputs
        is_lookup = call.node.op in ("Gather", "GatherV2", "ResourceGather") and not call.attr("batch_dims", 0)
        if is_lookup and isinstance(table, Value) and all(isinstance(a, Value) and uniform(a) == 0 for a in axis):
            return replace(self, whole=table.take(self.whole))
        raise Unsupported(_ONLY_LOOKUPS)


@translates("DynamicPartition")
def partition(call: Call, whole: Value, owners: Value) -> list[Part]:
    check_limit("the number of outputs", call.attr("num_partitions"), MAX_NODES)
    return [Part(whole, owners, index) for index in range(call.attr("num_partitions"))]


@translates("DynamicStitch", "ParallelDynamicStitch", takes_special=True)
def stitch(call: Call, *inputs: Result) -> Value:
    parts, count = [each for each in inputs if isinstance(each, Part)], len(inputs) // 2
    if [part.index for part in parts] != [*range(count)] * 2 or len({part.owners for part in parts}) != 1:
        raise Unsupported(_ONLY_LOOKUPS)
    if not all(counts_up(positions.whole) for positions in parts[:count]):
        raise Unsupported(_ONLY_LOOKUPS)
    result = parts[count].whole
    for part in parts[count + 1 :]:
        result = compose.where(along(part.owners.equal(part.index), 0, result.rank), part.whole, result)
    return result
