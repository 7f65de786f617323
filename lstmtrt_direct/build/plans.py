"""Model -> the plain plan, and what runs faster beside it."""

import logging
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import Error
from ..passes.rows import mixes_rows
from ..runtime.engine import Engine
from ..runtime.kernel_file import KERNELS_FORMAT, write_kernels
from ..runtime.plan import Bucket, KernelsInfo, Plan, PlanInfo, digest
from ..runtime.program import PlanStage, Stage
from ..runtime.signature import concrete_shape
from ..schema import dims
from ..system import cuda
from ..system.caches import CacheEntry, attach_timing_cache
from .buckets import Buckets, bucket_specs
from .partition import Partition
from .spec import BuildSpec
from .strategy import choose_strategy, describe_layers, without_kernels

Progress = Callable[[int, int], None]  # plans built, plans in all

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Built:
    plan: bytes
    capturable: bool  # whether a CUDA graph can hold it
    notes: tuple[str, ...] = ()


def build_plans(spec: BuildSpec, progress: Progress = lambda done, total: None) -> Engine:
    choice = choose_strategy(spec)
    # Kernels take any length as it is, so beside them there are only the buckets that were asked for.
    wants_buckets = choice.partition is None or spec.options.buckets
    buckets = choice.buckets or (bucket_specs(spec) if wants_buckets else Buckets())
    segments = choice.partition.segments if choice.partition else {}
    specs = [spec, *buckets.specs.values(), *(segment.spec for segment in segments.values())]
    futures = iter(_build_all(specs, progress))
    plain = next(futures).result()
    padded = {length: next(futures).result() for length in buckets.specs}
    kernels, between = b"", {}
    if choice.partition:
        try:
            between = {key: next(futures).result() for key in segments}
            kernels = _kernel_file(choice.partition, between)
        except Error as error:
            choice = without_kernels(f"between two layers, {error}")
    notes = dict.fromkeys(note for built in (plain, *padded.values(), *between.values()) for note in built.notes)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    info = PlanInfo(
        backend=spec.backend.name,
        backend_version=spec.backend.version,
        compute_capability=", ".join(spec.targets.capabilities) or None,
        precision=spec.options.precision,
        capturable=plain.capturable,
        sha256=digest(plain.plan),
        signature=spec.signature,
        mixes_rows=mixes_rows(spec.model),
        notes=(*choice.notes, *buckets.notes, *notes),
        bucket_axis=buckets.axis,
        buckets=tuple(Bucket(length=n, size=len(each.plan), sha256=digest(each.plan)) for n, each in padded.items()),
        kernels=KernelsInfo(format=KERNELS_FORMAT, sha256=digest(kernels)) if kernels else None,
        layers=describe_layers(spec, choice),
    )
    plan = Plan(plain.plan, info, {length: each.plan for length, each in padded.items()}, kernels)
    return Engine(plan, spec.model.source_files)


def _build_all(specs: Sequence[BuildSpec], progress: Progress) -> list["Future[_Built]"]:
    progress(0, len(specs))
    # A TensorRT that times its kernels needs the GPU to itself.
    pool = ThreadPoolExecutor(1 if specs[0].backend.has_timing_cache else 8)
    try:
        futures = [pool.submit(_build, spec) for spec in specs]
        for done, future in enumerate(futures, 1):
            if future.exception() and done == 1:  # without the plain plan, the rest are of no use
                break
            progress(done, len(specs))
    finally:
        pool.shutdown(cancel_futures=True)
    return futures


def _kernel_file(partitioned: Partition, plans: Mapping[str, _Built]) -> bytes:
    def as_built(stage: Stage) -> Stage:
        if not isinstance(stage, PlanStage) or plans[stage.plan].capturable:
            return stage
        return stage.model_copy(update={"capturable": False, "uses_graph": False})

    program = partitioned.program.model_copy(update={"stages": tuple(map(as_built, partitioned.program.stages))})
    return write_kernels(
        program, partitioned.weights | {key: np.frombuffer(each.plan, np.uint8) for key, each in plans.items()}
    )


def _build(spec: BuildSpec, *, tuned: bool = True) -> _Built:
    backend, gpu = spec.backend, spec.targets.gpu
    with cuda.on_gpu(gpu.index) if gpu else nullcontext():
        builder = backend.create_builder()
        net = spec.define(builder, tuned=tuned)
        config = backend.create_config(
            builder, spec.options.precision, for_this_gpu=bool(gpu), named=spec.targets.named
        )
        _add_profile(spec, builder, config)
        timings = CacheEntry("timings", str(backend), gpu and (gpu.name, gpu.compute_capability, gpu.cuda_version))
        cache = attach_timing_cache(config, timings.load()) if backend.has_timing_cache else None
        with backend.listening():
            started = time.perf_counter()
            plan = builder.build_serialized_network(net.definition, config)
            _log.info("%s spent %.1f s on %d layers", backend, time.perf_counter() - started, net.definition.num_layers)
            # TensorRT-RTX 1.5 fails a check of its own ("crds.size()") on a few networks of several tuned loops.
            if plan is None and net.tunes_loops and any(node.op.is_loop for node in spec.model.graph.nodes):
                note = f"The loops have a plainer, slower layout, since {backend.failure('build the tuned one')}"
                return replace(_build(spec, tuned=False), notes=(note,))
            if plan is None:
                raise backend.failure("build the engine")
        if cache is not None:
            timings.store(bytes(cache.serialize()))
        return _Built(bytes(plan), net.capturable)


def _add_profile(spec: BuildSpec, builder: Any, config: Any) -> None:
    shapes = {
        port.name: [concrete_shape(port, spec.sizes_at(point)) for point in range(3)] for port in spec.model.inputs
    }
    is_open = {port.name: dims.names(*port.shape) - set(spec.fixed_sizes) for port in spec.model.inputs}
    if dynamic := {name: three for name, three in shapes.items() if is_open[name]}:
        profile = builder.create_optimization_profile()
        for name, three in dynamic.items():
            profile.set_shape(name, *three)
        config.add_optimization_profile(profile)
