"""Finds the files in a folder that look like models but are no part of any that is built."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ..._errors import Error
from ...readers.formats import split_factory
from ..task import Task
from .discovery import CHECKPOINT_PART, is_model
from .record import source_files

_NOT_THE_USERS = (".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages")
_HEAD_BYTES = 1 << 16
_OTHER_FORMATS = (".tflite", ".mlmodel", ".caffemodel", ".params", ".pdparams", ".t7", ".nemo", ".msgpack", ".ort")
_BY_SUFFIX = {
    (".pkl", ".pickle", ".joblib"): "it is a pickle; if torch.save wrote it, name it in a manifest",
    (".npz", ".npy", ".mat"): "it may hold weights, but no architecture",
    _OTHER_FORMATS: "this format is not read; give the Keras, PyTorch or TensorFlow model that it was made from",
    (".plan", ".engine", ".trt"): "it is a TensorRT plan already",
    (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z"): "it is an archive; unpack it if it holds a model",
    (".bin", ".model", ".weights", ".hdf", ".jit", ".ptl"): "it is named as a model, but is in no known format",
}
# What the start of a text file must show.
_BY_TEXT = {
    ".py": (
        rb"(?m)^class \w+\(.*\b(Module|LightningModule|Model)\)",
        "it defines a model, but code is run only if a manifest names its function, as FILE.py:function",
    ),
    ".json": (
        rb'"class_name":\s*"(Sequential|Functional|Model)"',
        "it is a Keras architecture with no weights of its name; give it as their fact architecture",
    ),
}


def leftovers(
    root: Path, out: Path, tasks: Collection[Task], explained: Collection[str], unlisted: str
) -> dict[str, str]:
    """Path -> why it was passed over. `unlisted` is the reason for a model that could have been read."""
    used = {os.path.realpath(path) for task in tasks for path in _files_of(task)}
    used |= {os.path.realpath(path) for path in explained}
    found = {}
    for path in _files_under(root, out):
        whole = path.with_name(CHECKPOINT_PART.sub("", path.name) or path.name)
        if {os.path.realpath(path), os.path.realpath(whole)} & used:
            continue
        if whole != path or is_model(path):
            is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
            found[str(whole)] = "it is hidden; name it in a manifest" if is_hidden else unlisted
        elif why := _why_not_a_model(path):
            found[str(path)] = why
    return found


def _files_of(task: Task) -> Iterator[str | Path]:
    for path in (task.source, task.io, task.layers, task.facts.get("architecture")):
        if isinstance(path, str):
            yield factory[0] if (factory := split_factory(path)) else path
    with suppress(Error, OSError):  # the build will report it
        yield from source_files(Path(task.source))
        yield Path(task.source, "fingerprint.pb")


def _files_under(root: Path, out: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(root):
        others = (name for name in inner if name not in _NOT_THE_USERS)
        inner[:] = sorted(name for name in others if os.path.realpath(Path(folder, name)) != os.path.realpath(out))
        yield from (Path(folder, name) for name in sorted(names))


def _why_not_a_model(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if path.name.lower().endswith("io.npz") or not path.is_file():
        return None
    if suffix in _BY_TEXT:
        pattern, why = _BY_TEXT[suffix]
        with suppress(OSError), path.open("rb") as file:
            return why if re.search(pattern, file.read(_HEAD_BYTES)) else None
    return next((why for suffixes, why in _BY_SUFFIX.items() if suffix in suffixes), None)
