"""The TOML that describes models: a whole manifest, or the settings of one model."""

import codecs
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import Error, located
from ..._limits import MAX_CONFIG_BYTES, check_limit
from ..task import Task

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Settings = Mapping[str, Any]


class Entry(NamedTuple):
    name: str | None  # if one is stated
    task: Task
    place: str  # where its settings go


_MAX_DOTS = 1000
_FORM = 'list each model under [[model]], with source = "path" and its other settings'


def read_manifest(path: Path, flags: Settings) -> list[Entry]:
    """A model's own settings come before the command's flags, and those before [defaults]."""
    with located(str(path)):
        manifest = read_toml(path)
        defaults, models = manifest.pop("defaults", {}), manifest.pop("model", [])
        if manifest:
            raise Error(f"{next(iter(manifest))!r} is neither [defaults] nor [[model]]; {_FORM}")
        if not models or not isinstance(models, list) or not all(isinstance(each, dict) for each in models):
            raise Error(f"it lists no models; {_FORM}")
        if not isinstance(defaults, dict):
            raise Error("defaults is not a table; write [defaults] once, with settings under it")
        entries = []
        for number, settings in enumerate(models, 1):
            with located(f"model {number}"):
                entries.append(entry_of(merged(defaults, flags, settings), path.parent, f"its [[model]] in {path}"))
    return entries


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        check_limit("its size in bytes", len(content), MAX_CONFIG_BYTES)
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
        lines = re.split(r"\r\n?|\n", text)
        for number, line in enumerate(lines, 1):  # the parser's memory grows with the square of a dotted key's length
            check_limit(f"the number of dots in line {number}", line.count("."), _MAX_DOTS)
        return dict(tomllib.loads("\n".join(lines)))
    except OSError as error:
        raise Error(f"cannot read it: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise Error(f"byte {error.start} is not UTF-8 text; save the file as UTF-8") from error
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1][:200] if place else ""
        hint = "; write a path that has backslashes in 'single quotes'" if "\\" in line else ""
        raise Error(f"it is not valid TOML: {error}{f', in {line!r}' if line else ''}{hint}") from error


def merged(*layers: Settings) -> dict[str, Any]:
    """Later layers win. Tables, such as facts and shapes, are merged entry by entry."""
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(result.get(name), dict)
            result[name] = result[name] | value if both_tables else value
    return result


def entry_of(settings: Settings, folder: Path, place: str) -> Entry:
    """Paths in a file are relative to its folder."""
    name = settings.get("name")
    if not isinstance(name, str | None):
        raise Error(f"name is {name!r}; give text in quotes")
    task = Task.of({key: value for key, value in settings.items() if key != "name"})
    facts = {key: _within(folder, value) if key == "architecture" else value for key, value in task.facts.items()}
    paths = {setting: _within(folder, getattr(task, setting)) for setting in ("source", "io", "layers")}
    return Entry(name, task.model_copy(update={**paths, "facts": facts}), place)


def _within(folder: Path, path: Any) -> Any:
    if not isinstance(path, str):
        return path
    if "\0" in path:
        raise Error(f"the path {path!r} holds a null character")
    as_written = folder / os.path.expanduser(path)
    return str(as_written if os.path.lexists(as_written) else folder / os.path.expanduser(path.replace("\\", "/")))
