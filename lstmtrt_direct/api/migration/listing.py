"""The models to migrate, each under a name of its own."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..._errors import Error
from ..naming import default_name, safe_name
from ..task import Task
from .discovery import Search
from .manifest import Entry, Settings, read_manifest

MANIFEST_NAME = "manifest.toml"


@dataclass(frozen=True)
class Listing:
    tasks: dict[str, Task]
    passed_over: dict[str, str]  # path -> why


def list_models(path: Path, out: Path, flags: Settings) -> Listing:
    Task.of({"source": str(path), **flags})  # so that a wrong flag is not blamed on a model
    if (path / MANIFEST_NAME).is_file():
        path /= MANIFEST_NAME
    if not path.is_dir():
        return Listing(_named(read_manifest(path, flags), path), {})
    search = Search(path, flags, seen={os.path.realpath(out)})
    if not (entries := list(search.entries(path))):
        raise Error(f"{path}: no model was found in the folder; a PyTorch module needs a manifest that names it")
    return Listing(_named(entries, path), search.passed_over)


def _named(entries: list[Entry], listed_in: Path) -> dict[str, Task]:
    """Names that clash, as they may on a disk that ignores case, get a mark that does not depend on their order."""
    names = [default_name(task.source) if name is None else safe_name(name) for name, task in entries]
    counts = Counter(name.casefold() for name in names)
    tasks: dict[str, Task] = {}
    for name, (stated, task) in zip(names, entries):
        origin = os.fsencode(f"{stated!r} {os.path.relpath(task.source, listed_in)}")
        unique = name if counts[name.casefold()] == 1 else f"{name}-{hashlib.sha256(origin).hexdigest()[:8]}"
        if tasks.setdefault(unique, task) is not task:
            raise Error(f"{listed_in}: {task.source} is listed twice under the name {name}; give each its own name")
    return tasks
