"""The two runners that need no GPU."""

from typing import Any

from ..check.reference import Reference
from ..check.simulation import Simulation
from ..runtime.runner import HostRunner
from .building import prepare_build
from .reading import read


def reference(model: Any) -> HostRunner:
    """A runner that evaluates the model in float64 NumPy. It needs neither TensorRT nor a GPU."""
    return Reference(read(model))


def simulate(source: Any, example_inputs: Any = None, **options: Any) -> HostRunner:
    """A runner that evaluates, on the CPU, the very network that `build_engine` would build from these arguments.

    It shows a wrong translation without a GPU. It shows neither TF32 rounding nor faults of TensorRT itself.
    """
    return Simulation(prepare_build(source, example_inputs, options))
