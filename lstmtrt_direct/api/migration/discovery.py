"""Finds the models in a folder, by their content. Nothing that is found is run."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._errors import Error, located
from ...readers.formats import Format, detect
from ...readers.tensorflow.files.content import Content, content_of
from ...readers.tensorflow.files.locate import locate
from ..naming import safe_name, says_nothing, stem
from .manifest import Entry, Settings, entry_of, merged, read_toml

CHECKPOINT_PART = re.compile(r"\.(meta|index|data-\d{5}-of-\d{5})$", re.IGNORECASE)
# A file of such a name that cannot be read is a failure to report, where any other is simply not a model.
_MODEL_SUFFIXES = (".h5", ".hdf5", ".keras", ".pt", ".pth", ".pt2", ".safetensors", ".pb", ".ckpt", ".onnx")
_NEVER_MODELS = (".pkl", ".pickle", ".npz", ".npy", ".json", ".toml", ".py")


@dataclass
class Search:
    root: Path
    flags: Settings
    seen: set[str]  # real paths of folders
    passed_over: dict[str, str] = field(default_factory=dict)  # path -> why

    def entries(self, folder: Path) -> Iterator[Entry]:
        self.seen.add(os.path.realpath(folder))
        if not os.access(folder, os.R_OK | os.X_OK):
            self.passed_over[str(folder)] = "there is no permission to look inside"
            return
        if _is_one_model(folder):
            yield self._entry(folder, [folder])
            return
        children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
        sources = self._sources(folder, children)
        yield from (self._entry(source, sources) for source in sources)
        for child in children:
            if child.is_dir() and child not in sources and os.path.realpath(child) not in self.seen:
                yield from self.entries(child)

    def _sources(self, folder: Path, children: list[Path]) -> list[Path]:
        prefixes = {folder / CHECKPOINT_PART.sub("", child.name) for child in children if _is_part(child)}
        others = {child for child in children if not _is_part(child) and is_model(child)}
        scripts = {child for child in children if _is_named_script(child)}
        found = prefixes | others | scripts
        reasons = {each: "its script is built instead" for each in others if each.with_suffix(".py") in scripts}
        if prefixes and folder / "graph.pbtxt" in found:
            reasons[folder / "graph.pbtxt"] = "it is the graph of the checkpoints beside it"
        if latest := _latest_checkpoint(folder):
            siblings = {each for each in found if _without_step(each) == _without_step(latest)} - {latest}
            reasons |= dict.fromkeys(siblings, f"the file `checkpoint` names {latest.name} as the latest")
        self.passed_over |= {str(path): reason for path, reason in sorted(reasons.items())}
        return sorted(found - set(reasons))

    def _entry(self, source: Path, neighbours: list[Path]) -> Entry:
        alone = len(neighbours) == 1

        def beside(suffix: str, *general: str) -> Path | None:
            own = [source.with_name(name + suffix) for name in (source.name, stem(source.name), source.stem) if name]
            inside = [source / name for name in general]
            shared = [source.with_name(name) for name in general if alone and source != self.root]
            return next((path for path in (*own, *inside, *shared) if path.is_file()), None)

        sidecar = beside(".toml", "model.toml")
        found: dict[str, Any] = {"name": self._name(source, alone), "source": os.path.abspath(source)}
        if io := beside(".io.npz", "io.npz"):
            found["io"] = os.path.abspath(io)
        if (architecture := beside(".json", "model.json")) and _lacks_architecture(source):
            found["facts"] = {"architecture": os.path.abspath(architecture)}
        with located(str(sidecar or "")):
            stated = read_toml(sidecar) if sidecar else {}
            place = sidecar or (source / "model.toml" if source.is_dir() else source.with_name(f"{source.name}.toml"))
            if sidecar is None and alone and not source.is_dir():  # it then holds for later checkpoints too
                place = source.with_name("model.toml")
            return entry_of(merged(found, self.flags, stated), (sidecar or source).parent, str(place))

    def _name(self, source: Path, alone: bool) -> str:
        *folders, name = source.relative_to(self.root).parts or [""]
        parts = folders if alone and says_nothing(name) and folders else [*folders, stem(name).removesuffix(".py")]
        return safe_name("-".join(parts) or Path(os.path.abspath(self.root)).name)


def _is_one_model(folder: Path) -> bool:
    saved = any((folder / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt"))
    return saved or detect(folder) is not Format.TENSORFLOW


def _is_part(path: Path) -> bool:
    return path.is_file() and bool(CHECKPOINT_PART.search(path.name))


def _is_named_script(path: Path) -> bool:
    settings = path.with_suffix(".toml")
    return path.suffix == ".py" and settings.is_file() and os.fsencode(f"{path.name}:") in settings.read_bytes()


def is_model(path: Path) -> bool:
    if path.is_dir():
        return os.access(path, os.R_OK | os.X_OK) and _is_one_model(path)
    if path.suffix.lower() in (*_MODEL_SUFFIXES, *_NEVER_MODELS):
        return path.suffix.lower() in _MODEL_SUFFIXES
    try:
        return detect(path) is not Format.TENSORFLOW or content_of(path) is not Content.POINTER
    except (Error, OSError):
        return False


def _latest_checkpoint(folder: Path) -> Path | None:
    try:
        return locate(folder / "checkpoint").prefix if (folder / "checkpoint").is_file() else None
    except Error:
        return None


def _without_step(prefix: Path) -> str:
    return re.sub(r"-\d+$", "", prefix.name)


def _lacks_architecture(source: Path) -> bool:
    from ...readers.keras import list_weights

    try:
        return list_weights(source) is not None
    except (Error, OSError):
        return False
