"""Settles which GPUs a plan is built for."""

from dataclasses import dataclass

from .._errors import Error
from ..emit.options import SplitType
from ..system import cuda
from ..system.backend import Backend
from ..system.gpu_names import RTX_DEFAULT_TARGETS, TURING
from .options import BuildOptions


@dataclass(frozen=True)
class Targets:
    """With neither field set, they are TensorRT-RTX's own choice: Ampere and later."""

    gpu: cuda.Gpu | None = None  # the one that is present, if the plan is for it alone
    named: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: BuildOptions, backend: Backend) -> "Targets":
        present = None if cuda.why_no_gpu() else cuda.current_gpu()
        here = (present.compute_capability,) if present else ()
        if options.gpus and options.any_gpu:
            raise Error("both gpus and any_gpu are given; leave out one of them")
        if options.gpus and options.gpus != here:
            _check_named(options.gpus, backend)
            return cls(named=options.gpus)
        if options.any_gpu and backend.builds_without_gpu:
            return cls(named=(TURING, *RTX_DEFAULT_TARGETS) if here == (TURING,) else ())
        return cls(gpu=present)

    @property
    def capabilities(self) -> tuple[str, ...]:
        return (self.gpu.compute_capability,) if self.gpu else self.named

    def include(self, gpu: cuda.Gpu) -> bool:
        return gpu.compute_capability in self.capabilities if self.capabilities else gpu.compute_capability != TURING

    @property
    def split_type(self) -> SplitType | None:
        """Turing has no bfloat16. It has no TF32 either, so a plan for it alone needs no split."""
        if TURING not in self.capabilities:
            return "bfloat16"
        return "float16" if len(self.capabilities) > 1 else None


def _check_named(capabilities: tuple[str, ...], backend: Backend) -> None:
    asked, nameable = ", ".join(capabilities), backend.nameable_capabilities
    if not nameable:
        raise Error(
            f"gpus asks for compute capability {asked}, but {backend} builds only for the GPU that is present; "
            "build on that GPU, or with backend='tensorrt_rtx'"
        )
    if not set(capabilities) <= set(nameable):
        raise Error(
            f"gpus asks for compute capability {asked}, but {backend} can be asked only for {', '.join(nameable)}. "
            "For another GPU, leave out gpus and build on that GPU"
        )
