"""The saved samples, and altered copies of them."""

import json
import shutil
import zipfile
from contextlib import contextmanager

import h5py

from tests.support import DATA, load_io

FOLDER = DATA / "keras"
SAMPLES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.glob("*/*") if path.suffix in (".h5", ".keras"))
TAGGER = "keras-2.0.8/sequential_tagger.h5"


def beside(sample, suffix):
    return FOLDER / f"{sample.rpartition('/')[0]}/{sample.rpartition('/')[2].partition('.')[0]}{suffix}"


def io_of(sample):
    return load_io(beside(sample, ".npz"))


def facts_of(sample):
    if not sample.endswith(".weights.h5"):
        return {}
    return {"architecture": beside(sample, ".json"), **({"keras_version": "3.16"} if "keras-3" in sample else {})}


@contextmanager
def edited_hdf5(sample, path):
    shutil.copyfile(FOLDER / sample, path)
    with h5py.File(path, "r+") as file:
        yield file


@contextmanager
def edited_config(sample, path):
    with edited_hdf5(sample, path) as file:
        config = json.loads(file.attrs["model_config"])
        yield config
        file.attrs["model_config"] = json.dumps(config)


def members_of(sample):
    with zipfile.ZipFile(FOLDER / sample) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def datasets(file):
    found = []
    file.visititems(lambda name, item: found.append(name) if isinstance(item, h5py.Dataset) else None)
    return found
