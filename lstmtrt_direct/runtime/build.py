"""Model -> plan."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

from ..emit.backend import Precision
from ..passes.rows import mixes_rows
from . import cuda
from .buckets import bucket_jobs
from .caches import CacheEntry
from .engine import Engine
from .job import Job
from .options import Strategy
from .plan import Bucket, Plan, PlanInfo, digest
from .signature import concrete_shape

Progress = Callable[[int, int], None]  # plans built, plans in all


def build_engine(
    source: Any,
    example_inputs: Any = None,
    shapes: Mapping[str, Any] | None = None,
    precision: Precision = "fp32",
    strategy: Strategy = "auto",
    **options: Any,
) -> Engine:
    """Build a TensorRT engine from a live model, a path or a Model. With TensorRT-RTX that needs no GPU.

    example_inputs: a tuple of arrays or tensors, whose shapes the engine takes unless `shapes` says otherwise.
    shapes: a size or (min, opt, max) for "batch", "time" or another open axis; or for an input's name, one shape or
        three. Axes that nothing settles get a batch of 1 to 64 and a time of 1 to 512.
    precision: "fp32" (true fp32), "tf32" or "fp16". Inputs and outputs are float32 in each.
    strategy: "auto", "loop" or "rnn_v2".

    Further keywords are those of `read`, and:

    streaming: make the recurrent state inputs and outputs, carried between calls.
    buckets: also build plans of fixed lengths, which run a variable length several times faster. True, False or the
        lengths; by default, when `shapes` gives time a range.
    early_exit: stop a decoder when every row has ended, in place of a counted loop in a CUDA graph.
    backend: "tensorrt" or "tensorrt_rtx".
    any_gpu: with TensorRT-RTX, build for every GPU that it supports, even when one is present to tune for.
    """
    arguments = {"shapes": shapes, "precision": precision, "strategy": strategy, **options}
    return build_job(Job.prepare(source, example_inputs, arguments))


def build_job(job: Job, progress: Progress = lambda done, total: None) -> Engine:
    tunes = not cuda.why_no_gpu() and not (job.options.any_gpu and job.backend.builds_without_gpu)
    gpu = cuda.current_gpu() if tunes else None
    axis, by_length = bucket_jobs(job)
    jobs = [job, *by_length.values()]
    built: list[tuple[bytes, bool]] = []
    progress(0, len(jobs))
    # A TensorRT that times its kernels needs the GPU to itself.
    with ThreadPoolExecutor(1 if job.backend.has_timing_cache else 8) as pool:
        for result in pool.map(lambda each: _build(each, gpu), jobs) if by_length else [_build(job, gpu)]:
            built.append(result)
            progress(len(built), len(jobs))
    (content, capturable), *others = built
    buckets = {length: plan for length, (plan, _) in zip(by_length, others)}
    info = PlanInfo(
        backend=job.backend.name,
        backend_version=job.backend.version,
        compute_capability=gpu.compute_capability if gpu else None,
        precision=job.options.precision,
        capturable=capturable,
        sha256=digest(content),
        signature=job.signature,
        mixes_rows=mixes_rows(job.model),
        bucket_axis=axis,
        buckets=tuple(Bucket(length=length, size=len(plan), sha256=digest(plan)) for length, plan in buckets.items()),
    )
    return Engine(Plan(content, info, buckets), job.model.source_files)


def _build(job: Job, gpu: cuda.Gpu | None, *, tuned: bool = True) -> tuple[bytes, bool]:
    """The plan, and whether a CUDA graph can hold it."""
    backend = job.backend
    with cuda.on_gpu(gpu.index) if gpu else nullcontext():
        builder = backend.create_builder()
        net = job.define(builder, tuned=tuned)
        config = backend.create_config(builder, job.options.precision, for_this_gpu=gpu is not None)
        _add_profile(job, builder, config)
        timings = CacheEntry("timings", str(backend), gpu and gpu.name)
        if backend.has_timing_cache:
            cache = config.create_timing_cache(timings.load()) or config.create_timing_cache(b"")
            config.set_timing_cache(cache, False)
        with backend.listening():
            plan = builder.build_serialized_network(net.definition, config)
            # TensorRT-RTX 1.5 fails a check of its own ("crds.size()") on a few networks of several tuned loops.
            if plan is None and net.tunes_loops:
                return _build(job, gpu, tuned=False)
            if plan is None:
                raise backend.failure("build the engine")
        if backend.has_timing_cache:
            timings.store(bytes(config.get_timing_cache().serialize()))
        return bytes(plan), net.capturable


def _add_profile(job: Job, builder: Any, config: Any) -> None:
    points = [{axis: sizes[point] for axis, sizes in job.ranges.items()} for point in range(3)]
    shapes = {port.name: [concrete_shape(port, sizes) for sizes in points] for port in job.model.inputs}
    if dynamic := {name: three for name, three in shapes.items() if three[0] != three[2]}:
        profile = builder.create_optimization_profile()
        for name, three in dynamic.items():
            profile.set_shape(name, *three)
        config.add_optimization_profile(profile)
