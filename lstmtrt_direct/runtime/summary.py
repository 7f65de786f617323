"""Says what runs each recurrent layer of an engine, and why nothing faster does."""

from .plan import Plan
from .program import KernelStage, PlanStage
from .selection import Selection

_RUNNERS = {"kernel": "a persistent kernel", "loop": "a TensorRT loop", "rnn_v2": "TensorRT's RNNv2 layer"}


def runner_text(runs_on: str, reason: str) -> str:
    return f"{_RUNNERS[runs_on]}, because {reason}" if reason else _RUNNERS[runs_on]


def summarise(plan: Plan, selection: Selection | None) -> str:
    """`selection` is None until the engine has started on a GPU."""
    info = plan.info
    if info is None:
        return "A plain plan without its .json, which TensorRT runs alone."
    missing = "" if plan.kernels else "the .kernels file was not beside the plan"
    why_plain = (selection.why_no_kernels if selection else "") or missing
    lines = [f"An engine in {info.precision} for {info.tensorrt}: {info.signature}"]
    for layer in info.layers:
        runner, reason = (
            ("loop", why_plain) if layer.runs_on == "kernel" and why_plain else (layer.runs_on, layer.reason)
        )
        lines.append(f"  {layer.place} ({layer.cell}): {runner_text(runner, reason)}")
    if info.format == 1:
        lines.append("  It was saved by release 0.1, so TensorRT runs all of it. Build it again to get the kernels.")
    if plan.buckets and not (plan.kernels and not why_plain):
        lines.append(f"{info.bucket_axis} is padded to a bucket: {', '.join(map(str, plan.buckets))}")
    if selection and (loaded := selection.kernels):
        lines.append("Each call runs, in order:")
        for index, stage in enumerate(loaded.program.stages):
            if isinstance(stage, KernelStage):
                gemm = ", with its input GEMM" if stage.layer.fused_input else ""
                lines.append(
                    f"  the kernel of {stage.place}{gemm}, on {' or on '.join(map(str, loaded.variants[index]))}"
                )
            else:
                lines.append("  a TensorRT plan" if isinstance(stage, PlanStage) else "  a copy")
    return "\n".join([*lines, *info.notes])
