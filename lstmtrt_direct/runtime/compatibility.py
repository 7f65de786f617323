"""Says why a plan, or a TensorRT, will not run on this machine."""

import re

from ..system.backend import Backend
from ..system.cuda import Gpu
from .plan import PlanInfo

_DATA_CENTRE = ("8.0", "9.0", "10.0", "10.3")  # compute capabilities


def gpu_refusal(backend: Backend, gpu: Gpu) -> str | None:
    """What is known against running this TensorRT on this GPU."""
    release = tuple(map(int, re.findall(r"\d+", backend.version)[:2]))
    if backend.is_rtx and release >= (1, 7) and gpu.compute_capability in _DATA_CENTRE:
        return (
            f"{backend} refuses data-centre GPUs such as this {gpu}. Install tensorrt-rtx==1.5.0.114, which runs on "
            "them, or TensorRT itself, and build again"
        )
    return None


def load_refusal(info: PlanInfo | None, backend: Backend, gpu: Gpu) -> str:
    """The likeliest reason why TensorRT did not load a plan, and what to do."""
    if refusal := gpu_refusal(backend, gpu):
        return refusal
    if info is None:
        return "A plan loads only in the TensorRT release, and on the kind of GPU, that built it; build it again here"
    if (info.backend, info.backend_version) != (backend.name, backend.version):
        return f"The plan is for {info.tensorrt}, and this is {backend}; install that release or build again here"
    if info.compute_capability not in (None, gpu.compute_capability):
        return f"The plan is for compute capability {info.compute_capability}, and this is a {gpu}; build again here"
    return f"The plan is for this TensorRT, so check that the {gpu} is supported and has memory free"
