"""TensorRT's kernel and timing caches, kept on disk so that a second start is quick. Losing them costs only time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import Error
from .._files import write_atomically

CACHE_VARIABLE = "LSTMTRT_CACHE"
_MAX_BYTES = 1 << 30


def cache_folder() -> Path | None:
    """None if caching is turned off."""
    chosen = os.environ.get(CACHE_VARIABLE)
    if chosen:
        return None if chosen == "off" else Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "lstmtrt_direct"


class CacheEntry:
    """A file that starts with a checksum of the rest, since TensorRT trusts what it is given."""

    def __init__(self, *key: object) -> None:
        folder = cache_folder()
        self._path = folder and folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.cache"

    def load(self) -> bytes:
        with suppress(OSError):
            stored = self._path.read_bytes() if self._path else b""
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return stored[32:]
        return b""

    def store(self, content: bytes) -> None:
        if self._path:
            with suppress(OSError, Error):
                write_atomically(self._path, hashlib.sha256(content).digest() + content)
                _drop_oldest(self._path.parent)


def attach_timing_cache(config: Any, stored: bytes) -> Any:
    """The cache that the build will fill. TensorRT turns down one from another device, which an empty one replaces."""
    for content in (stored, b""):
        cache = config.create_timing_cache(content)
        if cache is not None and config.set_timing_cache(cache, False):
            return cache
    return None


def _drop_oldest(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.cache"), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > _MAX_BYTES:
            path.unlink()
