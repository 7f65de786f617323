"""Writing files so that a kill or a full disk leaves the old one whole."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._errors import Error

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place once the block has written it."""
    if "\0" in os.fspath(path):
        raise Error(f"cannot write {os.fspath(path)!r}: a path cannot hold a null character")
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if target.exists() and not target.is_file():
            raise Error(f"cannot write {path}: it is not a regular file; give a file name")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        os.replace(scratch, target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_atomically(path: PathLike, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_special_file(path: PathLike) -> None:
    """Reading a pipe or a device may never end."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error("this is not a regular file; give the name of one")


def refuse_overwriting(path: PathLike, sources: Iterable[PathLike]) -> None:
    for source in sources:
        if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise Error(f"cannot write {path}: the model was read from that file; choose another output name")


def refuse_placeholder(head: bytes) -> None:
    """Refuse what often stands where weights should be, given a file's first bytes."""
    if not head:
        raise Error("the file is empty; copy or download it again")
    if head.startswith(b"version https://git-lfs"):
        raise Error("this is a Git LFS pointer, not the weights; run `git lfs pull` to get them")
