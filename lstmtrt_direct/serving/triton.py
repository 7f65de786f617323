"""Writes an engine into a model repository of Triton Inference Server."""

import warnings
from pathlib import Path

from .._errors import Error
from .._files import PathLike, refuse_overwriting, replacing, write_atomically
from ..runtime.engine import Engine
from ..runtime.plan import PlanInfo
from ..schema import Model
from .configs import PlanConfig, PythonConfig

_MODEL_PY = '''\
"""Written by `lstmtrt export-triton`."""

import lstmtrt_direct as lt
from lstmtrt_direct.serving.python_backend import PythonModel


class TritonPythonModel(PythonModel):
    def load(self, folder):
        return {loading}
'''


def export_repository(
    engine: Engine, folder: PathLike, name: str, *, python_backend: bool = False, simulated: Model | None = None
) -> Path:
    """Write `folder`/`name`/config.pbtxt and the files of version 1, and give `folder`/`name`.

    `simulated` is the model that the engine was built from, for the Python backend to simulate in its place.
    """
    info, home = engine._plan.info, Path(folder, name)
    if info is None:
        raise Error("the plan came without its .json, which says how it is called; export from the source model")
    if not name or name.startswith(".") or not name.isprintable() or set(name) & set("/\\"):
        raise Error(f"the model's name is {name!r}; give one that can be a folder's, with no slash and no leading dot")
    is_python = python_backend or simulated is not None
    config = PythonConfig(info, name, is_simulated=simulated is not None) if is_python else PlanConfig(info, name)
    text, version = config.text(), home / "1"
    for target in (home / "config.pbtxt", version / "model.plan", version / "model.py"):
        refuse_overwriting(target, engine._source_files)
    with replacing(home / "config.pbtxt") as new_config:
        if later := [each.name for each in home.iterdir() if each.name.isdecimal() and int(each.name) > 1]:
            raise Error(f"{home} holds version {later[0]}, which Triton would serve instead; choose another name")
        new_config.write_text(text, encoding="ascii")
        if simulated is not None:
            simulated.save(version / "model.safetensors")
            write_atomically(version / "model.py", _MODEL_PY.format(loading=_simulating(info)))
        elif is_python:
            engine.save(version / "model.plan")
            write_atomically(version / "model.py", _MODEL_PY.format(loading='lt.load_engine(folder / "model.plan")'))
        else:
            write_atomically(version / "model.plan", engine._plan.content)
    for warning in config.warnings():
        warnings.warn(warning, stacklevel=2)
    return home


def _simulating(info: PlanInfo) -> str:
    return f'lt.simulate(folder / "model.safetensors", shapes={info.signature.ranges!a}, precision={info.precision!r})'
