"""Recurrent models from Keras, PyTorch and TensorFlow 1, straight into TensorRT.

The names in `__all__` are the public interface. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import AssumptionWarning, Error, InternalError, Unsupported

if TYPE_CHECKING:
    from .api.accelerate import accelerate
    from .api.add_to_network import add_to_network
    from .api.arguments import Facts
    from .api.building import build_engine
    from .api.cpu_runners import reference, simulate
    from .api.reading import read
    from .api.verification import verify
    from .check.report import Report
    from .passes.decoding.crf import crf_decoder
    from .passes.decoding.ctc import ctc_decoder
    from .passes.decoding.search import decoder
    from .passes.decoding.transducer import transducer_decoder
    from .readers.keras import register_keras_layer
    from .readers.torch.registry import register_torch_op
    from .runtime.engine import Engine, Stream, load_engine
    from .runtime.overflow import Overflow
    from .runtime.pool import Pool
    from .runtime.runner import HostRunner
    from .schema import Model

__version__ = "0.2.0"

__all__ = [
    "AssumptionWarning",
    "Engine",
    "Error",
    "Facts",
    "HostRunner",
    "InternalError",
    "Model",
    "Overflow",
    "Pool",
    "Report",
    "Stream",
    "Unsupported",
    "accelerate",
    "add_to_network",
    "build_engine",
    "crf_decoder",
    "ctc_decoder",
    "decoder",
    "load_engine",
    "read",
    "reference",
    "register_keras_layer",
    "register_torch_op",
    "simulate",
    "transducer_decoder",
    "verify",
]

# Loaded on first use, which keeps `import lstmtrt_direct` and `lstmtrt --help` quick.
_HOMES = {
    "Engine": "runtime.engine",
    "Facts": "api.arguments",
    "HostRunner": "runtime.runner",
    "Model": "schema",
    "Overflow": "runtime.overflow",
    "Pool": "runtime.pool",
    "Report": "check.report",
    "Stream": "runtime.engine",
    "accelerate": "api.accelerate",
    "add_to_network": "api.add_to_network",
    "build_engine": "api.building",
    "crf_decoder": "passes.decoding.crf",
    "ctc_decoder": "passes.decoding.ctc",
    "decoder": "passes.decoding.search",
    "load_engine": "runtime.engine",
    "read": "api.reading",
    "reference": "api.cpu_runners",
    "register_keras_layer": "readers.keras",
    "register_torch_op": "readers.torch.registry",
    "simulate": "api.cpu_runners",
    "transducer_decoder": "passes.decoding.transducer",
    "verify": "api.verification",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
