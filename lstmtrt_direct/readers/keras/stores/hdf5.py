"""The texts and arrays of an HDF5 file, and nothing that lies outside it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ...._errors import Error
from ...._limits import MAX_NESTING, MAX_NODES, MAX_UNPACKED_BYTES, check_limit, check_tensor_size
from ....schema.base import NDArray

_ATTRIBUTES = ("model_config", "keras_version", "backend", "layer_names", "weight_names")
_TRAINING_STATE = ("optimizer_weights", "optimizer", "_optimizer", "metrics", "_metrics")


@dataclass
class Contents:
    """By path, with forward slashes and none in front. Every attribute is a list of texts."""

    attributes: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    arrays: dict[str, NDArray] = field(default_factory=dict)

    def text(self, name: str) -> str | None:
        """An attribute of the file itself."""
        parts = self.attributes[""].get(name)
        return None if parts is None else "".join(parts)


def load(file: Path | IO[bytes]) -> Contents:
    try:
        with h5py.File(file, "r", **({"locking": False} if isinstance(file, Path) else {})) as root:
            return _contents(root)
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError, MemoryError) as error:
        raise Error(f"the HDF5 data is damaged or cut short ({error}); copy or download the file again") from None


def _contents(root: Any) -> Contents:
    contents, total_bytes, count = Contents(), 0, 0
    groups = [("", root, 0)]
    while groups:
        path, group, depth = groups.pop()
        check_limit("the nesting of HDF5 groups", depth, 4 * MAX_NESTING)
        contents.attributes[path] = {name: texts for name in _ATTRIBUTES if (texts := _texts(group, name)) is not None}
        for name in group:
            # Keras 2 on Windows joins paths with backslashes.
            inner = f"{path}/{name}".replace("\\", "/").lstrip("/")
            count += 1
            check_limit("the number of HDF5 objects", count, MAX_NODES)
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise Error(f"{inner} is a link, which Keras never writes and which is not followed")
            item = group[name]
            if isinstance(item, h5py.Dataset):
                _check_dataset(inner, item)
                total_bytes += item.nbytes
                check_limit("the size of all weights", total_bytes, MAX_UNPACKED_BYTES)
                contents.arrays[inner] = _array(item)
            elif isinstance(item, h5py.Group) and inner.partition("/")[0] not in _unwanted(contents):
                groups.append((inner, item, depth + 1))
    return contents


def _unwanted(contents: Contents) -> set[str]:
    return set(_TRAINING_STATE) - set(contents.attributes[""].get("layer_names", ()))


def _texts(group: Any, name: str) -> list[str] | None:
    """Keras splits an attribute that is too long for HDF5 into name0, name1 and so on."""
    keys = [name] if name in group.attrs else []
    while name not in keys and f"{name}{len(keys)}" in group.attrs:
        keys.append(f"{name}{len(keys)}")
    items = [item for key in keys for item in np.ravel(np.asarray(group.attrs[key], dtype=object))]
    return [item.decode() if isinstance(item, bytes) else str(item) for item in items] if keys else None


def _check_dataset(path: str, dataset: Any) -> None:
    if dataset.is_virtual or dataset.external:
        raise Error(f"{path} keeps its data in another file, which Keras never does and which is not opened")
    if dataset.shape is None or not (dataset.dtype.kind in "fiub" or _is_bfloat16(dataset)):
        raise Error(f"{path} holds {dataset.dtype} data, not numbers")
    check_tensor_size(path, dataset.shape, max(dataset.dtype.itemsize, 4))
    stored = dataset.id.get_storage_size()
    if stored < (min(dataset.nbytes, 1) if dataset.compression else dataset.nbytes):
        raise Error(f"{path} has shape {dataset.shape} but holds {stored} bytes; the file was not written to its end")


def _is_bfloat16(dataset: Any) -> bool:
    """HDF5 has no such type, so Keras writes pairs of bytes."""
    return bool(dataset.dtype.kind == "V" and dataset.dtype.itemsize == 2 and not dataset.dtype.names)


def _array(dataset: Any) -> NDArray:
    array = np.asarray(dataset[()])
    if _is_bfloat16(dataset):
        return np.asarray(array.view("<u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array
