"""The portable file: safetensors, with the graph as JSON in its metadata. See docs/file-format.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .._errors import Error
from .._files import PathLike, refuse_overwriting, replacing
from .._limits import MAX_NODES, check_limit
from .base import NDArray
from .model import Model

FORMAT_VERSION = 1
VERSION_KEY = "lstmtrt_direct.format"
MODEL_KEY = "lstmtrt_direct.model"


def save(model: Model, path: PathLike) -> None:
    refuse_overwriting(path, model.source_files)
    tensors: dict[str, NDArray] = {}
    description = json.dumps(model.model_dump(context=tensors), separators=(",", ":"))
    contiguous = {key: np.asarray(array, order="C") for key, array in tensors.items()}
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors would leave the file readable by its owner alone
        try:
            save_file(contiguous, scratch, metadata={VERSION_KEY: str(FORMAT_VERSION), MODEL_KEY: description})
        except SafetensorError as error:
            raise Error(f"cannot write {path}: {error}") from error
        scratch.chmod(mode)


def load(path: Path) -> Model:
    try:
        opened: Any = safe_open(path, framework="numpy")
        with opened as file:
            metadata = file.metadata() or {}
            version = int(metadata[VERSION_KEY])
            if version > FORMAT_VERSION:
                raise Error(
                    f"this is format {version} of the portable file, and this release reads up to format "
                    f"{FORMAT_VERSION}; upgrade lstmtrt_direct"
                )
            description = json.loads(metadata[MODEL_KEY])
            check_limit("the number of nodes", len(description["graph"]["nodes"]), MAX_NODES)
            keys = file.keys()
            return Model.model_validate(description, context={key: file.get_tensor(key) for key in keys})
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(f"the portable file is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise Error(f"the portable file is damaged or cut short ({error}); convert the model again") from error
