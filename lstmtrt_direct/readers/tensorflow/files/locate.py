"""From whatever names a model (a prefix, one of its files, a folder) to its graph and its checkpoint."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from ...._errors import Error, located
from .content import Content, content_of, head_of

_CHECKPOINT_PART = re.compile(r"(.+)\.(meta|index|data-\d{5}-of-\d{5})", re.IGNORECASE)
_SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")


@dataclass(frozen=True)
class ModelFiles:
    graph: Path | None
    prefix: Path | None  # of the checkpoint; in the V1 format it is the file itself


def locate(path: Path) -> ModelFiles:
    if path.is_dir():
        return _in_folder(path)
    if not path.exists():
        return _at_prefix(path)
    if named := _CHECKPOINT_PART.fullmatch(path.name):
        prefix = path.with_name(named[1])
        if prefix.is_file() or parts_of(prefix).keys() - {named[2].lower()}:
            return _at_prefix(prefix)
    if path.is_symlink() and not parts_of(path) and not (path.parent / "variables").is_dir():
        return locate(path.resolve())
    if named and named[2].lower().startswith("data"):
        return _at_prefix(path.with_name(named[1]))
    content = content_of(path)
    if content is Content.POINTER:
        return _pointed_at(path) or _in_folder(path.parent)
    if content is Content.TABLE:
        return _at_prefix(path.with_name(named[1]) if named else path)
    if content is Content.SAVED_MODEL:
        return ModelFiles(path, path.parent / "variables" / "variables")
    return ModelFiles(path, path.with_suffix("") if content is Content.META_GRAPH else None)


def parts_of(prefix: Path) -> dict[str, Path]:
    """The files of a checkpoint, by their suffixes in lower case."""
    files = sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else []
    named = ((_CHECKPOINT_PART.fullmatch(file.name), file) for file in files if file.is_file())
    return {match[2].lower(): file for match, file in named if match and match[1] == prefix.name}


def _at_prefix(prefix: Path) -> ModelFiles:
    graph = parts_of(prefix).get("meta")
    if graph is None and prefix.name == prefix.absolute().parent.name == "variables":
        graph = _saved_model_in(prefix.absolute().parent.parent)
    return ModelFiles(graph, prefix)


def _saved_model_in(folder: Path) -> Path | None:
    return next((file for file in sorted(folder.iterdir()) if file.name.lower() in _SAVED_MODEL_NAMES), None)


def _in_folder(folder: Path) -> ModelFiles:
    if saved_model := _saved_model_in(folder):
        return ModelFiles(saved_model, folder / "variables" / "variables")
    if (folder / "checkpoint").is_file() and (latest := _pointed_at(folder / "checkpoint")):
        return latest
    entries = sorted(folder.iterdir())
    prefixes = {folder / named[1] for entry in entries if (named := _CHECKPOINT_PART.fullmatch(entry.name))}
    found = sorted(prefixes) or [entry for entry in entries if _may_be_model(entry)]
    if len(found) == 1:
        with located(found[0].name):
            return locate(found[0])
    if found:
        raise Error(f"the folder holds several models; name one of {', '.join(entry.name for entry in found[:20])}")
    raise Error("the folder holds no SavedModel, checkpoint or frozen graph; name the model's file")


def _may_be_model(entry: Path) -> bool:
    if entry.is_dir():
        return any((entry / name).is_file() for name in _SAVED_MODEL_NAMES)
    return entry.suffix.lower() in (".pb", ".ckpt")


def _pointed_at(pointer: Path) -> ModelFiles | None:
    """The checkpoint that a `checkpoint` file calls the latest. Its folder is often another machine's."""
    line = re.search(rb'(?m)^\s*model_checkpoint_path:\s*"(.*)"', head_of(pointer))
    if not line:
        return None
    escape = rb"""\\([0-3][0-7][0-7]|[\\'"])"""
    text = re.sub(escape, lambda found: codecs.decode(found[0], "unicode_escape").encode("latin-1"), line[1])
    name = re.split(r"[/\\]", text.decode(errors="replace"))[-1]
    prefix = pointer.parent / name
    present = parts_of(prefix) or any(file.name == name and file.is_file() for file in pointer.parent.iterdir())
    return _at_prefix(prefix) if present else None
