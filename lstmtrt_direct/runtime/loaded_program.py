"""A program with its plans and kernels on the GPU."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .._errors import Unsupported
from ..kernels.compiler import why_no_compiler
from ..kernels.device import Function, copy_kernel, device_limits
from ..kernels.layer import TILE_ROWS
from ..kernels.scheduling import Schedule, best_schedule
from ..schema.base import NDArray
from ..system import cuda
from .chunking import ChunkSize
from .executor import Executor
from .layer_kernels import loaded_variant, uploaded_weights, variants_for
from .program import Buffer, KernelStage, PlanStage, Program
from .signature import Signature

_STARTING_THREADS = 8


class LoadedProgram:
    """Everything is by the index of its stage. Use it under `cuda.on_gpu`."""

    def __init__(self, program: Program, executors: dict[int, Executor]) -> None:
        self.program, self.executors = program, executors
        self.slots = _shared_slots(program)

    @classmethod
    def of_plan(cls, executor: Executor, buffers: Mapping[str, Buffer], *, uses_graph: bool) -> "LoadedProgram":
        """A whole model in one plan."""
        ports = {"inputs": tuple(executor.input_names), "outputs": tuple(executor.output_names)}
        stage = PlanStage.model_validate({"plan": "", "uses_graph": uses_graph, **ports})
        return cls(Program(buffers=dict(buffers), stages=(stage,)), {0: executor})


class LoadedKernels(LoadedProgram):
    """Raises Unsupported, before any plan is loaded, if this machine cannot run one of the kernels."""

    def __init__(
        self,
        program: Program,
        arrays: Mapping[str, NDArray],
        signature: Signature,
        gpu: cuda.Gpu,
        load: Callable[..., Executor],
    ) -> None:
        if reason := why_no_compiler():
            raise Unsupported(reason)
        self.device, self.copy_kernel = device_limits(gpu), copy_kernel(gpu)
        layers = {index: stage for index, stage in enumerate(program.stages) if isinstance(stage, KernelStage)}
        self.variants = {index: variants_for(stage, signature.ranges, self.device) for index, stage in layers.items()}
        self.weights = {index: uploaded_weights(stage, arrays) for index, stage in layers.items()}
        executors = {
            index: load(arrays[stage.plan].tobytes(), capturable=stage.capturable, specialises=stage.uses_graph)
            for index, stage in enumerate(program.stages)
            if isinstance(stage, PlanStage)
        }
        super().__init__(program, executors)
        self.chunk_sizes = {
            index: ChunkSize(stage, self.device.multiprocessors)
            for index, stage in enumerate(program.stages)
            if isinstance(stage, PlanStage) and stage.row_axes
        }

        def on_gpu(work: Callable[[], Any]) -> Any:
            with cuda.on_gpu(gpu.index):
                return work()

        distinct = list(dict.fromkeys(variant for chosen in self.variants.values() for variant in chosen))
        compiling = [partial(loaded_variant, variant, self.device) for variant in distinct]
        with ThreadPoolExecutor(_STARTING_THREADS) as pool:
            results = list(pool.map(on_gpu, [*compiling, *(executor.start for executor in executors.values())]))
        self.functions = dict(zip(distinct, results))
        self._schedules: dict[tuple[int, int, int], tuple[Schedule, Function]] = {}

    def schedule(self, index: int, steps: int, batch: int) -> tuple[Schedule, Function]:
        """The choice is kept for similar sizes, since making it takes longer than a small call."""
        if (key := (index, steps.bit_length(), math.ceil(batch / TILE_ROWS))) not in self._schedules:
            schedule = best_schedule(self.variants[index], self.device, steps, batch)
            self._schedules[key] = schedule, self.functions[schedule.variant]
        return self._schedules[key]


def _shared_slots(program: Program) -> dict[str, int]:
    """Buffers that are never in use together get one number, and so the same memory."""
    used = [set(stage.buffers()) for stage in program.stages]
    last_use = {name: index for index, names in enumerate(used) for name in names}
    slots: dict[str, int] = {}
    holders: list[str] = []

    def is_alike(slot: int, name: str) -> bool:
        return program.buffers[holders[slot]] == program.buffers[name]

    for index, names in enumerate(used):
        for name in sorted(names - set(slots)):
            free = [slot for slot, holder in enumerate(holders) if last_use[holder] < index]
            slot = slots[name] = next((each for each in free if is_alike(each, name)), (*free, len(holders))[0])
            holders[slot : slot + 1] = [name]
    return slots
