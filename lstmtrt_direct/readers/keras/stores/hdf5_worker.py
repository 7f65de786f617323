"""The program that hdf5.py runs: it writes the texts and arrays of an HDF5 file, and nothing that lies outside it.

Its arguments are the seconds that it may compute for, and the file's path unless the file is its standard input.
It writes one line of JSON, then each array in NumPy's format.
"""

import io
import json
import signal
import sys
from typing import Any

import h5py
import numpy as np
import numpy.typing as npt

from lstmtrt_direct._errors import Error
from lstmtrt_direct._limits import MAX_NESTING, MAX_NODES, MAX_UNPACKED_BYTES, check_limit, check_tensor_size

_ATTRIBUTES = ("model_config", "keras_version", "backend", "layer_names", "weight_names")
_TRAINING_STATE = {"optimizer_weights", "optimizer", "_optimizer", "metrics", "_metrics"}


def main(seconds: str, path: str | None = None) -> None:
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, float(seconds))
    arrays: dict[str, npt.NDArray[Any]] = {}
    header: dict[str, Any]
    try:
        with h5py.File(path, "r", locking=False) if path else h5py.File(io.BytesIO(sys.stdin.buffer.read())) as root:
            attributes, datasets = _survey(root)
            arrays = {name: _array(dataset) for name, dataset in datasets.items()}
        header = {"attributes": attributes, "arrays": list(arrays)}
    except Error as error:
        header = {"refused": str(error)}
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError, MemoryError) as error:
        header = {"damaged": str(error)}
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\n")
    for array in arrays.values():
        np.save(saved := io.BytesIO(), array)  # NumPy cannot write to a pipe itself
        sys.stdout.buffer.write(saved.getbuffer())


def _survey(root: Any) -> tuple[dict[str, dict[str, list[str]]], dict[str, Any]]:
    """Each group's attributes and each dataset, by path. No array is read yet."""
    attributes: dict[str, dict[str, list[str]]] = {}
    datasets: dict[str, Any] = {}
    own = _own_members(root)
    groups = [("", root, 0)]
    while groups:
        path, group, depth = groups.pop()
        check_limit("the nesting of HDF5 groups", depth, 4 * MAX_NESTING)
        check_limit("the number of HDF5 objects", len(attributes) + len(datasets) + len(groups), MAX_NODES)
        attributes[path] = {name: texts for name in _ATTRIBUTES if (texts := _texts(group, name)) is not None}
        for name in group if path else own:
            inner = f"{path}/{name}".replace("\\", "/").lstrip("/")  # Keras 2 on Windows joins with backslashes
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise Error(f"{inner} is a link, which Keras never writes and which is not followed")
            item = group[name]
            if isinstance(item, h5py.Dataset) and (_lists_layers(attributes) or "vars/" in inner):
                _check_dataset(inner, item)
                datasets[inner] = item
            elif isinstance(item, h5py.Group):
                groups.append((inner, item, depth + 1))
    check_limit("the size of all weights", sum(dataset.nbytes for dataset in datasets.values()), MAX_UNPACKED_BYTES)
    return attributes, datasets


def _own_members(root: Any) -> list[str]:
    """The groups that may hold weights. An application may keep data of its own beside them."""
    if (layers := _texts(root, "layer_names")) is not None:
        return [name for name in root if name in {layer.partition("/")[0] for layer in layers}]
    if "model_weights" in root:
        return ["model_weights"]
    return [name for name in root if name.replace("\\", "/").partition("/")[0] not in _TRAINING_STATE]


def _lists_layers(attributes: dict[str, dict[str, list[str]]]) -> bool:
    """True of the older layout. In the newer one, all weights are in groups named vars."""
    return any("layer_names" in attributes.get(path, ()) for path in ("", "model_weights"))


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


def _array(dataset: Any) -> npt.NDArray[Any]:
    array = np.asarray(dataset[()])
    if _is_bfloat16(dataset):
        return np.asarray(array.view("<u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array.astype(array.dtype.name, copy=False)  # in native byte order


if __name__ == "__main__":
    main(*sys.argv[1:])
