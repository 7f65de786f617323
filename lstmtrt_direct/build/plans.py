"""Model -> plan."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

from ..passes.rows import mixes_rows
from ..runtime.engine import Engine
from ..runtime.plan import Bucket, Plan, PlanInfo, digest
from ..runtime.signature import concrete_shape
from ..system import cuda
from ..system.caches import CacheEntry, attach_timing_cache
from .buckets import bucket_specs
from .spec import BuildSpec

Progress = Callable[[int, int], None]  # plans built, plans in all

_log = logging.getLogger(__name__)


def build_plans(spec: BuildSpec, progress: Progress = lambda done, total: None) -> Engine:
    chosen = bucket_specs(spec)
    by_length = chosen.specs
    specs = [spec, *by_length.values()]
    built: list[tuple[bytes, bool]] = []
    progress(0, len(specs))
    # A TensorRT that times its kernels needs the GPU to itself.
    with ThreadPoolExecutor(1 if spec.backend.has_timing_cache else 8) as pool:
        for result in pool.map(_build, specs) if by_length else [_build(spec)]:
            built.append(result)
            progress(len(built), len(specs))
    (content, capturable), *others = built
    buckets = {length: plan for length, (plan, _) in zip(by_length, others)}
    info = PlanInfo(
        backend=spec.backend.name,
        backend_version=spec.backend.version,
        compute_capability=", ".join(spec.targets.capabilities) or None,
        precision=spec.options.precision,
        capturable=capturable,
        sha256=digest(content),
        signature=spec.signature,
        mixes_rows=mixes_rows(spec.model),
        notes=chosen.notes,
        bucket_axis=chosen.axis,
        buckets=tuple(Bucket(length=length, size=len(plan), sha256=digest(plan)) for length, plan in buckets.items()),
    )
    return Engine(Plan(content, info, buckets), spec.model.source_files)


def _build(spec: BuildSpec, *, tuned: bool = True) -> tuple[bytes, bool]:
    """The plan, and whether a CUDA graph can hold it."""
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
            if plan is None and net.tunes_loops:
                return _build(spec, tuned=False)
            if plan is None:
                raise backend.failure("build the engine")
        if cache is not None:
            timings.store(bytes(cache.serialize()))
        return bytes(plan), net.capturable


def _add_profile(spec: BuildSpec, builder: Any, config: Any) -> None:
    points = [{axis: sizes[point] for axis, sizes in spec.ranges.items()} for point in range(3)]
    shapes = {port.name: [concrete_shape(port, sizes) for sizes in points] for port in spec.model.inputs}
    if dynamic := {name: three for name, three in shapes.items() if three[0] != three[2]}:
        profile = builder.create_optimization_profile()
        for name, three in dynamic.items():
            profile.set_shape(name, *three)
        config.add_optimization_profile(profile)
