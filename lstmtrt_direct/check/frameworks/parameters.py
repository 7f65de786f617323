"""What a program calls its inputs, which can be asked before it is read."""

import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...readers.formats import Format, detect


def parameters_of(source: Any, facts: Mapping[str, Any]) -> list[str]:
    """Those of a PyTorch module's forward. Other sources declare their inputs, and have none."""
    if isinstance(source, str | os.PathLike) and detect(Path(source)) is Format.TORCHSCRIPT:
        from .torch import load_torch

        source = load_torch(Path(source), Format.TORCHSCRIPT)
    torch = sys.modules.get("torch")
    if not torch or not isinstance(source, torch.nn.Module) or hasattr(source, "get_weights"):
        return []
    from ...readers.torch import internals
    from ...readers.torch.modules import submodule_at

    module = submodule_at(source, facts.get("submodule"))
    forward = module.forward if hasattr(module, "forward") else getattr(module, "forward__0", None)
    if forward is None:
        return []
    scripted = internals.is_script_method(forward)
    names = [each.name for each in forward.schema.arguments[1:]] if scripted else inspect.signature(forward).parameters
    return [name for name in names if name not in (facts.get("constants") or ())]
