"""The two runners that need no GPU."""

from collections.abc import Sequence
from typing import Any

from typing_extensions import Unpack

from ..build.options import Strategy
from ..check.reference import Reference
from ..check.simulation import Simulation
from ..runtime.runner import HostRunner
from ..system.backend import BackendName, Precision
from .arguments import Facts, Gpus, Names, Shapes, StateNames, keywords
from .building import prepare_build
from .reading import read


def reference(model: Any) -> HostRunner:
    """Make a runner that evaluates the model in float64 NumPy. It needs neither TensorRT nor a GPU.

    Args:
        model: A `Model`, or anything that `read` opens without further arguments.

    Returns:
        A runner that is called like an engine, at any size that the model takes.

    Raises:
        Error: The source cannot be read.

    Examples:
        >>> run = lt.reference("weights/sensor_bilstm.h5")
        >>> run(np.zeros((8, 50, 3), np.float32)).shape
        (8, 4)
    """
    return Reference(read(model))


def simulate(
    source: Any,
    example_inputs: Any = None,
    *,
    shapes: Shapes | None = None,
    precision: Precision = "fp32",
    strategy: Strategy = "auto",
    streaming: bool = False,
    state: StateNames | None = None,
    time_axis: int | None = None,
    buckets: bool | Sequence[int] | None = None,
    early_exit: bool = False,
    backend: BackendName | None = None,
    any_gpu: bool = False,
    gpus: Gpus | None = None,
    inputs: Names | None = None,
    outputs: Names | None = None,
    check: bool = True,
    **facts: Unpack[Facts],
) -> HostRunner:
    """Make a runner that evaluates on the CPU the networks that `build_engine` would build from the same arguments.

    It reveals a wrong translation without a GPU. It shows neither TF32 rounding nor faults of TensorRT itself.

    Args:
        source: A `Model`, or anything that `read` takes.
        example_inputs: As in `build_engine`, which describes all the keyword arguments too.

    Returns:
        A runner that is called like the engine, and takes the same shapes.

    Raises:
        Unsupported: Something in the model has no translation.
        Error: TensorRT is missing, or an argument does not fit the model.

    Examples:
        >>> run = lt.simulate("weights/sensor_bilstm.h5", shapes={"batch": (1, 8, 64)})
        >>> run(np.zeros((8, 50, 3), np.float32)).shape
        (8, 4)
    """
    return Simulation(prepare_build(source, example_inputs, keywords(locals())))
