"""What a plan was built from, kept so that a later run can tell whether to build it again."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from ... import __version__
from ..._files import PathLike, write_atomically
from ...readers.formats import Format, detect, split_factory
from ...readers.tensorflow.files.locate import locate, parts_of
from ...runtime.plan import plan_files
from ...schema import Model
from ...schema.base import Frozen, NDArray
from ...system import cuda
from ...system.backend import load_backend
from ..task import Task
from .outcome import Outcome

_BLOCK_BYTES = 1 << 20


class Record(Frozen):
    ingredients: str
    products: str
    outcome: Outcome
    further_files: dict[str, str] = Field(default_factory=dict)  # path -> digest


@dataclass(frozen=True)
class Slot:
    """Where one model's files go."""

    folder: Path
    name: str

    @property
    def plan(self) -> Path:
        return self.folder / f"{self.name}.plan"

    @property
    def log(self) -> Path:
        return self.folder / "logs" / f"{self.name}.log"

    @property
    def _record(self) -> Path:
        return self.folder / ".records" / f"{self.name}.json"

    def up_to_date(self, ingredients: str) -> Outcome | None:
        """The outcome of the last build, if it was from the same ingredients and its plan is still as it left it."""
        try:
            record = Record.model_validate(json.loads(self._record.read_bytes()))
            products = _digest_files(plan_files(self.plan))
            further = _digest_each(record.further_files)
        except (OSError, ValueError):
            return None
        if (record.ingredients, record.products, record.further_files) != (ingredients, products, further):
            return None
        return record.outcome.model_copy(update={"status": "skipped", "plan": str(self.plan), "seconds": 0.0})

    def remember(self, ingredients: str, outcome: Outcome, further_files: Iterable[str]) -> None:
        products, further = _digest_files(plan_files(self.plan)), _digest_each(further_files)
        record = Record(ingredients=ingredients, products=products, outcome=outcome, further_files=further)
        write_atomically(self._record, json.dumps(record.model_dump()))  # pydantic writes no path that is not Unicode


def ingredients_of(task: Task, model: Model | None = None) -> str:
    """A digest of all that decides the plan. A script may open any file, so the model that it made stands for it."""
    settings = task.model_dump(exclude={"source": True, "io": True, "layers": True, "facts": {"architecture"}})
    gpu = None if cuda.why_no_gpu() else str(cuda.current_gpu())
    named = [path for path in (task.io, task.layers, task.facts.get("architecture")) if isinstance(path, str)]
    files = [factory[0] if (factory := split_factory(path)) else path for path in named]
    source = _digest_model(model) if model else _digest_files(source_files(Path(task.source)))
    return _digest([__version__, str(load_backend(task.backend)), gpu, settings, source, _digest_files(files)])


def source_files(path: Path) -> list[Path]:
    """Looked up on every run, since a folder or a `checkpoint` file may have come to mean a later checkpoint."""
    file_format = detect(path)
    if file_format not in (Format.TENSORFLOW, Format.KERAS_SAVED_MODEL):
        return sorted(path.iterdir()) if path.is_dir() else [path]
    found = locate(path.parent if path.name == "keras_metadata.pb" else path)
    graph = [found.graph, found.graph.with_name("keras_metadata.pb")] if found.graph else []
    return [*graph, *([found.prefix, *parts_of(found.prefix).values()] if found.prefix else [])]


def _digest_files(paths: Iterable[PathLike]) -> str:
    return _digest([_digest_file(path) if os.path.isfile(path) else None for path in paths])


def _digest_each(paths: Iterable[str]) -> dict[str, str]:
    return {path: _digest_file(path) for path in paths}


def _digest_file(path: PathLike) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _digest_model(model: Model) -> str:
    tensors: dict[str, NDArray] = {}
    description = model.model_dump(context=tensors)
    return _digest([description, [(x.shape, hashlib.sha256(x.tobytes()).hexdigest()) for x in tensors.values()]])


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()
