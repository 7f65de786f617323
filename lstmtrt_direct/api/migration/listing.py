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
from .leftovers import leftovers
from .manifest import Entry, Settings, read_manifest

MANIFEST_NAME = "manifest.toml"


@dataclass(frozen=True)
class Listing:
    tasks: dict[str, Task]
    settings: dict[str, str]  # name -> where that model's settings go
    passed_over: dict[str, str]  # path -> why


def list_models(path: Path, out: Path, flags: Settings) -> Listing:
    Task.of({"source": str(path), **flags})  # so that a wrong flag is not blamed on a model
    if not path.is_dir():
        return _listing(read_manifest(path, flags), path, {})
    if (manifest := path / MANIFEST_NAME).is_file():
        entries = read_manifest(manifest, flags)
        others = leftovers(path, out, [each.task for each in entries], (), f"{manifest} does not list it")
        return _listing(entries, manifest, others)
    search = Search(path, flags, seen={os.path.realpath(out)})
    entries = list(search.entries(path))
    inside = "it is inside another model's folder; name it in a manifest"
    others = search.passed_over | leftovers(path, out, [each.task for each in entries], search.passed_over, inside)
    if not entries:
        listed = "".join(f"\n{name} was passed over: {why}" for name, why in list(others.items())[:20])
        raise Error(
            f"{path}: no model was found in the folder; a PyTorch module needs a manifest that names it{listed}"
        )
    return _listing(entries, path, others)


def _listing(entries: list[Entry], listed_in: Path, passed_over: dict[str, str]) -> Listing:
    """Names that clash, as they may on a disk that ignores case, get a mark that does not depend on their order."""
    names = [default_name(each.task.source) if each.name is None else safe_name(each.name) for each in entries]
    counts = Counter(name.casefold() for name in names)
    listing = Listing({}, {}, passed_over)
    for name, (stated, task, place) in zip(names, entries):
        origin = os.fsencode(f"{stated!r} {os.path.relpath(task.source, listed_in)}")
        unique = name if counts[name.casefold()] == 1 else f"{name}-{hashlib.sha256(origin).hexdigest()[:8]}"
        if listing.tasks.setdefault(unique, task) is not task:
            raise Error(f"{listed_in}: {task.source} is listed twice under the name {name}; give each its own name")
        listing.settings[unique] = place
    return listing
