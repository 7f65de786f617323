"""What `doctor` finds out. No framework is imported for it."""

import platform
from collections.abc import Callable
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import __version__
from .._errors import Error
from ..build.plans import build_plans
from ..runtime.compatibility import gpu_refusal
from ..schema import Builder, Cell, Model, compose
from ..system import cuda
from ..system.backend import BACKENDS, load_backend
from .building import prepare_build
from .cpu_runners import reference

_FRAMEWORKS = ("torch", "tensorflow", "keras", "tf_keras", "matplotlib", "numpy", "cuda-bindings")
_TOLERANCE = 1e-4


def survey() -> dict[str, Any]:
    trials: dict[str, Callable[[], str]] = {
        "Read Keras files, .safetensors and portable files": lambda: "",
        "Read PyTorch modules and files": partial(_needs, "torch", "torch"),
        "Read TensorFlow files and Keras SavedModels": partial(_needs, "tensorflow", "tensorflow"),
        "Build and simulate engines": _try_building,
        "Run engines": _try_running,
        "Draw the plots in the notebooks": partial(_needs, "matplotlib", "plot"),
    }
    found = {
        "lstmtrt_direct": __version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "GPU": None if cuda.why_no_gpu() else str(cuda.current_gpu()),
        "NVIDIA driver": None if cuda.why_no_gpu() else f"for CUDA {cuda.current_gpu().cuda_version}",
        **{str(name): _tensorrt_version(name) for name in BACKENDS},
        **{name: _version(name) for name in _FRAMEWORKS},
    }
    return {"found": found, "abilities": [_tried(ability, trial) for ability, trial in trials.items()]}


def _tried(ability: str, trial: Callable[[], str]) -> dict[str, Any]:
    try:
        return {"ability": ability, "works": True, "detail": trial()}
    except Error as error:
        return {"ability": ability, "works": False, "detail": str(error)}


def _needs(module: str, extra: str) -> str:
    if find_spec(module) is None:
        raise Error(f"""install the '{extra}' extra: pip install ".[{extra}]" in a clone of lstmtrt_direct""")
    return ""


def _try_building() -> str:
    build_plans(prepare_build(_small_lstm(), None, {}))
    return f"built a small LSTM with {load_backend()}"


def _try_running() -> str:
    if reason := cuda.why_no_gpu():
        raise Error(f"{reason}; `lstmtrt run` and `verify` simulate the network instead")
    backend, gpu = load_backend(), cuda.current_gpu()
    if refusal := gpu_refusal(backend, gpu):
        raise Error(refusal)
    model = _small_lstm()
    x = np.random.default_rng(0).standard_normal([int(str(size)) for size in model.inputs[0].shape])
    error = np.abs(build_plans(prepare_build(model, None, {}))(x) - reference(model)(x)).max()
    if not error <= _TOLERANCE:
        raise Error(f"a small LSTM ran, but its outputs are off by {error:.1e}; try another release of TensorRT")
    return f"a small LSTM ran on the GPU, within {error:.1e} of the reference"


def _small_lstm(width: int = 8) -> Model:
    kernels = np.random.default_rng(0).standard_normal((2, width, 4 * width)) / width
    cell = Cell(kind="lstm", input_kernel=kernels[0], recurrent_kernel=kernels[1], bias=np.zeros(4 * width))
    builder = Builder()
    y = compose.recurrent(cell, builder.input("x", "float32", [4, 2, width]))[0]
    return builder.finish([("y", y)], source="a small LSTM")


def _tensorrt_version(name: str) -> str | None:
    if find_spec(name) is None:
        return None
    try:
        return load_backend(name).version
    except Error as error:
        return f"installed, but {error}"


def _version(distribution: str) -> str | None:
    for name in (distribution, f"{distribution}-cpu"):
        for found in metadata.distributions(name=name):
            return found.version
    return None
