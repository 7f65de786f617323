"""Recurrent models from Keras, PyTorch and TensorFlow 1, straight into TensorRT.

The names in `__all__` are the public interface. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import AssumptionWarning, Error

if TYPE_CHECKING:
    from .check.reference import reference
    from .check.simulation import simulate
    from .check.verification import Report, verify
    from .emit.embedding import add_to_network
    from .readers import read
    from .readers.keras import register_keras_layer
    from .runtime.build import build_engine
    from .runtime.engine import Engine, load_engine
    from .schema import Model
    from .schema.decoding import decoder

__version__ = "0.1.0"

__all__ = [
    "AssumptionWarning",
    "Engine",
    "Error",
    "Model",
    "Report",
    "add_to_network",
    "build_engine",
    "decoder",
    "load_engine",
    "read",
    "reference",
    "register_keras_layer",
    "simulate",
    "verify",
]

# Loaded on first use, which keeps `import lstmtrt_direct` and `lstmtrt --help` quick.
_HOMES = {
    "Engine": "runtime.engine",
    "Model": "schema",
    "Report": "check.verification",
    "add_to_network": "emit.embedding",
    "build_engine": "runtime.build",
    "decoder": "schema.decoding",
    "load_engine": "runtime.engine",
    "read": "readers",
    "reference": "check.reference",
    "register_keras_layer": "readers.keras",
    "simulate": "check.simulation",
    "verify": "check.verification",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
