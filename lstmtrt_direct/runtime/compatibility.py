"""Says why a plan, or a TensorRT, will not run on this machine."""

import re

from ..system.backend import Backend
from ..system.cuda import Gpu
from ..system.gpu_names import TURING
from ..system.installing import driver_refusal
from .plan import PlanInfo

_DATA_CENTRE = ("8.0", "9.0", "10.0", "10.3")  # compute capabilities
# What this package's tests have run on: a TensorRT, its release and a compute capability.
_TESTED = {("tensorrt_rtx", (1, 5), "9.0"), ("tensorrt", (8, 5), "9.0")}


def is_tested(backend: Backend, gpu: Gpu) -> bool:
    return (backend.name, _release(backend), gpu.compute_capability) in _TESTED


def gpu_refusal(backend: Backend, gpu: Gpu) -> str | None:
    """What is known against running this TensorRT on this GPU."""
    if backend.is_rtx and float(gpu.compute_capability) < float(TURING):
        return f"{backend} needs a Turing GPU or a later one, and this is a {gpu}. Use TensorRT itself, up to 8.6"
    if backend.is_rtx and _release(backend) >= (1, 7) and gpu.compute_capability in _DATA_CENTRE:
        return (
            f"{backend} refuses data-centre GPUs such as this {gpu}. Install tensorrt-rtx==1.5.0.114, which runs on "
            "them, or TensorRT itself, and build again"
        )
    return driver_refusal(backend.name, gpu)


def load_refusal(info: PlanInfo | None, backend: Backend, gpu: Gpu) -> str:
    """The likeliest reason why TensorRT did not load a plan, and what to do."""
    if refusal := gpu_refusal(backend, gpu):
        return refusal
    if info is None:
        return "A plan loads only in the TensorRT release, and on the kind of GPU, that built it; build it again here"
    if (info.backend, info.backend_version) != (backend.name, backend.version):
        return f"The plan is for {info.tensorrt}, and this is {backend}; install that release or build again here"
    if info.compute_capability is None and gpu.compute_capability == TURING:
        return f"The plan is for Ampere and later, and this is a {gpu}; build again here, or with gpus='{TURING}'"
    if info.compute_capability and gpu.compute_capability not in info.compute_capability.split(", "):
        return f"The plan is for compute capability {info.compute_capability}, and this is a {gpu}; build again here"
    return f"The plan is for this TensorRT, so check that the {gpu} is supported and has memory free"


def _release(backend: Backend) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", backend.version)[:2]))
