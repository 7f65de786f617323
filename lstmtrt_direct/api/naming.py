"""Names for the files that are made from a source."""

import os
import re
import unicodedata
from pathlib import Path

_MAX_BYTES = 120
_SUFFIX = re.compile(
    r"(\.(py:.*|h5|hdf5|weights|keras|pt|pth|pt2|bin|safetensors|pb|pbtxt|ckpt|meta|index|data-\d+-of-\d+|plan|engine))+$",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(r"model(\.ckpt-\d+)?|weights|saved_model|checkpoint", re.IGNORECASE)


def stem(name: str) -> str:
    """A file's name without the suffixes of model files. Other dots are part of the name, as in lstm_v1.2."""
    return _SUFFIX.sub("", name) or name


def says_nothing(name: str) -> bool:
    return bool(_SAYS_NOTHING.fullmatch(stem(name)))


def default_name(source: str) -> str:
    """The source's name or, if that is merely `model.h5` or the like, its folder's."""
    path = Path(os.path.abspath(source))
    return safe_name(path.parent.name if says_nothing(path.name) and path.parent.name else stem(path.name))


def safe_name(name: str) -> str:
    """One visible part of a path, whatever `name` holds."""
    safe = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", name)).strip("._-")
    return safe.encode()[:_MAX_BYTES].decode(errors="ignore") or "model"
