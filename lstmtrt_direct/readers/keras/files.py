"""Opens the files of Keras, and finds in them the architecture, the version and the weights."""

import json
import os
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported, located
from ..._files import refuse_placeholder
from ..._limits import MAX_CONFIG_BYTES, MAX_UNPACKED_BYTES, check_limit
from . import config
from .keras_1 import shows_keras_1
from .stores import hdf5
from .version import LATEST, Version

_CONFIG, _METADATA, _WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
# That of an IntegerLookup which was adapted. It lies at the same path as a layer's weights would.
_VOCABULARY = re.compile(r"(?:.*/)?assets/(.*/integer_lookup(?:_\d+)?)/vocabulary\.txt")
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
    assets = {file.relative_to(path).as_posix(): file for file in path.glob("assets/**/vocabulary.txt")}
    assets = {name: file for name, file in assets.items() if _VOCABULARY.fullmatch(name)}
    named = {file.name: file for file in files} | assets
    members = {name: _read(file) for name, file in named.items()} if path.is_dir() else _unzip(path)
    for name in (_CONFIG, _WEIGHTS):
        if name not in members:
            raise Unsupported(f"the archive has no {name}; save the model with model.save('model.keras')")
        with located(name):
            refuse_placeholder(members[name][:512])
    metadata = config.decode(members.get(_METADATA, "{}"), _METADATA)
    version = metadata.get("keras_version") if isinstance(metadata, dict) else None
    weights = hdf5.load(members[_WEIGHTS])
    for name, content in members.items():
        if found := _VOCABULARY.fullmatch(name):
            weights.arrays[f"{found[1]}/vars/0"] = _integers(name, content)
    return Opened(weights, config.decode(members[_CONFIG], _CONFIG), version, tuple(named.values()))


def _integers(name: str, content: bytes) -> Any:
    try:
        return np.array([int(line) for line in content.split()], "int64")
    except (ValueError, OverflowError) as error:
        raise Error(f"{name} is not a list of integers ({error}); copy or download the model again") from None


@dataclass(frozen=True)
class StatedArchitecture:
    """The fact `architecture`: what `model.to_json()` gave, the same parsed, or the path of a file that holds it."""

    text: str | bytes
    files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, fact: str | Path | dict[str, Any] | None) -> "StatedArchitecture | None":
        if not fact:
            return None
        if isinstance(fact, dict):
            return cls(json.dumps(fact, default=str))
        if isinstance(fact, str) and fact.lstrip().startswith("{") and not os.path.exists(fact):
            return cls(fact)
        with located(f"the architecture {str(fact)[:200]}"):
            if not os.path.isfile(fact):
                raise Error("there is no such file; give what model.to_json() returns, or the path of a file with it")
            content = _read(Path(fact))
            refuse_placeholder(content[:512])
        return cls(content, (Path(fact),))

    def decoded(self) -> Any:
        with located(" ".join(["the architecture", *map(str, self.files)])):
            architecture = config.decode(self.text, "it")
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
    elif not known and shows_keras_1(architecture):
        known.append(Version.parse(LATEST[1], backend, guessed=True))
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
                is_vocabulary = _VOCABULARY.fullmatch(member.filename)
                name = member.filename if is_vocabulary else member.filename.rpartition("/")[2]
                if (is_vocabulary or name in (_CONFIG, _METADATA, _WEIGHTS)) and name not in members:
                    _check_member(name, member)
                    with archive.open(member) as file:
                        members[name] = file.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Error(f"the zip archive is damaged or cut short ({error}); copy or download it again") from None
    return members
