"""Says what to install, given this machine's driver."""

import os
from importlib import metadata

from . import cuda

_LEAST_DRIVERS = {12: 525, 13: 580}  # by CUDA's major version
_EXTRAS = {"tensorrt": "tensorrt", "tensorrt_rtx": "rtx"}
_JETSON_MARK = "/etc/nv_tegra_release"


def how_to_install(package: str) -> str:
    """For a TensorRT that is missing."""
    if os.path.exists(_JETSON_MARK):
        return (
            "On a Jetson, use JetPack's own TensorRT: make the environment with `python3 -m venv "
            "--system-site-packages`, and install lstmtrt_direct with no TensorRT extra, and with 'cuda-bindings<13'"
        )
    is_on_12 = not cuda.why_no_gpu() and _major(cuda.current_gpu()) == 12
    extra = _EXTRAS[package] + ("-cu12" if is_on_12 else "")
    return f"""Install the '{extra}' extra: pip install ".[{extra}]" in a clone of lstmtrt_direct"""


def driver_refusal(package: str, gpu: cuda.Gpu) -> str | None:
    """Why the installed wheels of this TensorRT cannot use the driver, and what to do."""
    needed = min((major for major in _LEAST_DRIVERS if _is_installed(f"{package}_cu{major}_libs")), default=0)
    if _major(gpu) >= needed:
        return None
    fault = (
        f"the installed {package} is built for CUDA {needed}, which needs NVIDIA driver {_LEAST_DRIVERS[needed]} or "
        f"later, and this driver supports only CUDA {gpu.cuda_version}. Update the driver"
    )
    if _major(gpu) != 12:
        return fault
    wheels = " ".join(package + suffix for suffix in ("", f"_cu{needed}", f"_cu{needed}_libs", f"_cu{needed}_bindings"))
    command = f'pip uninstall -y {wheels} && pip install ".[{_EXTRAS[package]}-cu12]"'
    return f"{fault}, or in a clone of lstmtrt_direct run: {command}"


def _major(gpu: cuda.Gpu) -> int:
    return int(gpu.cuda_version.partition(".")[0])


def _is_installed(distribution: str) -> bool:
    return any(True for _ in metadata.distributions(name=distribution))
