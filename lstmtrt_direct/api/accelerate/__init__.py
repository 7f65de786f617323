"""`accelerate`: PyTorch keeps the model, and engines run its recurrent layers."""

from collections.abc import Mapping
from typing import TypeVar

from ..._errors import Error, require
from ...build.options import split_options
from ...build.ranges import size_range
from ...system.backend import Precision

Module = TypeVar("Module")


def accelerate(
    module: Module,
    *,
    precision: Precision | None = None,
    shapes: Mapping[str, int | tuple[int, int, int]] | None = None,
) -> Module:
    """Copy a PyTorch model, with its `nn.LSTM`, `nn.GRU` and `nn.RNN` layers running on engines.

    Everything else stays PyTorch, so the model may hold any op. Each layer keeps its interface and its parameters. It
    builds an engine at its first call on the GPU, and again when its weights change or a call outgrows the engine.
    Training mode, gradients, CPU tensors and float64 go to PyTorch's own layer.

    Args:
        module: Any `torch.nn.Module`. It is left as it is.
        precision: "fp32", "tf32" or "fp16". By default it is "fp16" for float16 tensors, and otherwise "fp32".
        shapes: A size or (min, opt, max) for "batch" and "time", as the recurrent layers see them. The first engine
            is built for these sizes. Calls of other sizes still work, after another build.

    Returns:
        The copy. Its `state_dict()` has the same keys as the module's.

    Raises:
        Error: `module` is not a PyTorch module or cannot be copied, or an option is invalid.

    Examples:
        >>> fast = lt.accelerate(torch.nn.LSTM(8, 16).eval())  # add .cuda() here and to the input to use the GPU
        >>> with torch.no_grad():
        ...     y, (h, c) = fast(torch.zeros(20, 2, 8))
    """
    torch = require("torch", "torch", "accelerate")
    if not isinstance(module, torch.nn.Module):
        raise Error(f"accelerate takes a torch.nn.Module, not a {type(module).__name__}; use build_engine for others")
    split_options({"precision": precision or "fp32"})
    if unknown := sorted(set(shapes or {}) - {"batch", "time"}):
        raise Error(f"shapes has {unknown[0]!r}; accelerate takes sizes for 'batch' and 'time'")
    from .engines import Settings
    from .layers import accelerated_copy

    ranges = {axis: size_range(axis, given) for axis, given in (shapes or {}).items()}
    copy: Module = accelerated_copy(module, Settings(precision, ranges))
    return copy
