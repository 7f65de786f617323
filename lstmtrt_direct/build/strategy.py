"""Decides what runs each recurrent layer: a persistent kernel wherever that is faster, or else TensorRT."""

import warnings
from dataclasses import dataclass

from .._errors import Unsupported
from ..kernels.layer import why_no_kernel
from ..runtime.plan import LayerInfo
from ..runtime.program import KernelStage, PlanStage
from ..schema import Node, dims, ops
from .buckets import Buckets, bucket_specs
from .partition import Partition, partition
from .spec import BuildSpec

# Microseconds, for a model of fixed shapes: a step of a loop in a CUDA graph, and the host's work to launch a stage.
_LOOP_STEP, _GRAPH_CALL, _PLAN_LAUNCH, _KERNEL_LAUNCH = 3, 15, 20, 4


@dataclass(frozen=True)
class Choice:
    partition: Partition | None = None
    reason: str = ""  # why there is none
    buckets: Buckets | None = None  # if the choice turned on them
    notes: tuple[str, ...] = ()


def choose_strategy(spec: BuildSpec) -> Choice:
    strategy = spec.options.strategy
    if strategy in ("loop", "rnn_v2"):
        return Choice(reason=f'strategy="{strategy}" was asked for')
    try:
        partitioned = partition(spec)
    except Unsupported as error:
        return without_kernels(str(error))
    if partitioned is None:
        return without_kernels("no layer of this model has one") if strategy == "persistent" else Choice()
    buckets = None
    if strategy == "auto" and has_loops(partitioned) and (buckets := bucket_specs(spec)).specs:
        return Choice(reason="another loop remains, and its buckets are plain plans", buckets=buckets)
    if strategy == "auto" and _is_too_short(partitioned):
        return Choice(reason="with so few steps, one CUDA graph of the whole model is faster")
    return Choice(partitioned, buckets=buckets)


def without_kernels(reason: str) -> Choice:
    note = f"The engine has no persistent kernels, and runs on TensorRT alone: {reason}"
    warnings.warn(note, stacklevel=2)
    return Choice(reason=reason, notes=(note,))


def has_loops(partitioned: Partition) -> bool:
    return any(node.op.is_loop for segment in partitioned.segments.values() for node in segment.spec.model.graph.nodes)


def describe_layers(spec: BuildSpec, choice: Choice) -> tuple[LayerInfo, ...]:
    def described(node: Node) -> LayerInfo:
        if not isinstance(node.op, ops.Recurrent):
            reason = "the kernels hold only LSTM, GRU and RNN layers"
            return LayerInfo(place=node.place, cell=type(node.op).__name__, runs_on="loop", reason=reason)
        cell, reason = node.op.cell, why_no_kernel(node.op.cell) or choice.reason
        return LayerInfo(
            place=node.place,
            cell=f"{cell.kind.upper()} of {cell.hidden_size} units{', backward' if node.op.reverse else ''}",
            runs_on="rnn_v2" if spec.options.strategy == "rnn_v2" else "loop" if reason else "kernel",
            reason=reason,
        )

    return tuple(described(node) for node in spec.model.graph.nodes if node.op.is_loop)


def _is_too_short(partitioned: Partition) -> bool:
    program = partitioned.program
    if dims.names(*(size for buffer in program.buffers.values() for size in buffer.shape)):
        return False
    steps = [dims.fixed(stage.steps) for stage in program.stages if isinstance(stage, KernelStage)]
    launches = sum(_PLAN_LAUNCH if isinstance(stage, PlanStage) else _KERNEL_LAUNCH for stage in program.stages)
    return _GRAPH_CALL + _LOOP_STEP * sum(steps) < launches
