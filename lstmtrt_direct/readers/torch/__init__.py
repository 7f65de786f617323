"""PyTorch: live modules, TorchScript, exported programs and bare weights.

Three front ends (`eager`, `script`, `exported`) send ATen ops through `dispatch` to one table (`table`, `aten`).
"""

import warnings
from pathlib import Path
from typing import Any

from ..._errors import AssumptionWarning, Unsupported, require
from ...schema import Model
from ..formats import Format
from ..request import Request
from .bare import read_bare
from .stored import nested_tensors, safetensors_tensors

WAY_FORWARD = (
    "lt.accelerate(module) takes any eager module: its recurrent layers run on engines, and the rest in PyTorch"
)


def read_live(source: Any, request: Request) -> Model:
    """A module, a ScriptModule, an ExportedProgram or a state_dict."""
    request.refuse_tensor_names("a PyTorch model")
    if isinstance(source, dict):
        return read_bare(nested_tensors(source), request, "PyTorch state_dict")
    from .eager import CodeFailure
    from .modules import read_module

    try:
        model = read_module(source, request)
    except (Unsupported, CodeFailure) as error:
        error.args = (f"{error}\n{WAY_FORWARD}",)
        raise
    for note in model.notes:  # only now, since the model may have been run several times
        if note.kind == "assumed":
            warnings.warn(note.text, AssumptionWarning, stacklevel=2)
    return model


def read_file(path: Path, file_format: Format, request: Request) -> Model:
    request.refuse_tensor_names("a PyTorch file")
    if file_format is Format.SAFETENSORS:
        return read_bare(safetensors_tensors(path), request, "PyTorch weights (safetensors)")
    require("torch", "torch", "reading a PyTorch file")
    from . import files

    if file_format is Format.TORCH_PICKLE:
        return read_bare(nested_tensors(files.load_pickle(path)), request, "PyTorch state_dict")
    return read_live((files.load_script if file_format is Format.TORCHSCRIPT else files.load_exported)(path), request)


def supported() -> dict[str, list[str]]:
    """The names of the ATen ops that are translated, by group."""
    from . import aten  # noqa: F401  (fills the table)
    from .table import TABLE

    groups: dict[str, list[str]] = {}
    for name, entry in sorted(TABLE.items()):
        groups.setdefault(entry.group, []).append(name)
    return dict(sorted(groups.items()))
