"""Opens the files of Keras, and finds in them the architecture, the version and the weights."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._errors import Error, Unsupported, located
from ..._files import refuse_placeholder
from ..._limits import MAX_CONFIG_BYTES, MAX_UNPACKED_BYTES, check_limit
from . import config
from .stores import hdf5
from .version import LATEST, Version

_CONFIG, _METADATA, _WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_MAX_COMPRESSION = 100  # trained weights hardly compress at all


@dataclass(frozen=True)
class Opened:
    weights: hdf5.Contents
    architecture: Any  # None for weights alone
    version: str | None
    files: tuple[Path, ...] = ()  # besides the path that was named


def open_hdf5(path: Path) -> Opened:
    contents = hdf5.load(path)
    text = contents.text("model_config")
    architecture = None if text is None else config.decode(text, "its model_config")
    return Opened(contents, architecture, contents.text("keras_version"))


def open_archive(path: Path) -> Opened:
    files = tuple(path / name for name in (_CONFIG, _METADATA, _WEIGHTS) if (path / name).is_file())
    members = {file.name: _read(file) for file in files} if path.is_dir() else _unzip(path)
    for name in (_CONFIG, _WEIGHTS):
        if name not in members:
            raise Unsupported(f"the archive has no {name}; save the model with model.save('model.keras')")
        with located(name):
            refuse_placeholder(members[name][:512])
    metadata = config.decode(members.get(_METADATA, "{}"), _METADATA)
    version = metadata.get("keras_version") if isinstance(metadata, dict) else None
    return Opened(hdf5.load(members[_WEIGHTS]), config.decode(members[_CONFIG], _CONFIG), version, files)


def read_architecture(path: Path) -> Any:
    with located(f"the architecture {path}"):
        if not path.is_file():
            raise Error("there is no such file; give the path of what model.to_json() wrote")
        content = _read(path)
        refuse_placeholder(content[:512])
        architecture = config.decode(content, "it")
        # json.dump(model.to_json(), file) is a common way to write the JSON twice over.
        return config.decode(architecture, "it") if isinstance(architecture, str) else architecture


def saving_version(architecture: Any, of_weights: str | None, backend: str | None, stated: str | None) -> Version:
    """The stated version, else the architecture's, else that of the weights, else the latest that fits."""
    described = architecture if isinstance(architecture, dict) else {}
    backend = backend or described.get("backend")
    if stated:
        return Version.parse(stated, backend)
    known = [Version.parse(text, backend) for text in (described.get("keras_version"), of_weights) if text]
    if _shows_keras_3(architecture):
        known.append(Version.parse(LATEST[3], backend, guessed=True))
    if len({version.major for version in known}) > 1:
        raise Error(
            f"the architecture and the weights are from {' and '.join(sorted(set(map(str, known))))}, whose formulas "
            "differ; state which one trained the model with read(..., keras_version=...) or --set keras_version=..."
        )
    return known[0] if known else Version.parse(LATEST[2], backend, guessed=True)


def _shows_keras_3(entry: Any) -> bool:
    match entry:
        case {"config": {"batch_shape": _}} | {"config": {"dtype": {"class_name": "DTypePolicy" | "FloatDTypePolicy"}}}:
            return True
        case {"config": {"layers": list(layers)}}:
            return any(map(_shows_keras_3, layers))
    return False


def _limit(name: str) -> int:
    return MAX_UNPACKED_BYTES if name == _WEIGHTS else MAX_CONFIG_BYTES


def _read(path: Path) -> bytes:
    check_limit(f"the size of {path.name}", path.stat().st_size, _limit(path.name))
    return path.read_bytes()


def _check_member(name: str, member: zipfile.ZipInfo) -> None:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Error(f"{name} is packed in a way that Keras does not use; unpack the archive and give its folder")
    plausible = max(MAX_CONFIG_BYTES, _MAX_COMPRESSION * member.compress_size)
    check_limit(f"the unpacked size of {name}", member.file_size, min(plausible, _limit(name)))


def _unzip(path: Path) -> dict[str, bytes]:
    members = {}
    try:
        with zipfile.ZipFile(path) as archive:
            # A model that was unpacked and zipped again lies in a folder. Its assets lie deeper still.
            for member in sorted(archive.infolist(), key=lambda each: each.filename.count("/")):
                name = member.filename.rpartition("/")[2]
                if name in (_CONFIG, _METADATA, _WEIGHTS) and name not in members:
                    _check_member(name, member)
                    with archive.open(member) as file:
                        members[name] = file.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Error(f"the zip archive is damaged or cut short ({error}); copy or download it again") from None
    return members
