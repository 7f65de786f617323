"""A built plan and its files: the plain TensorRT plan, and beside it what a plan cannot hold."""

import hashlib
import json
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, ValidationError

from .._errors import Error, located
from .._files import PathLike, refuse_placeholder, refuse_special_file, replacing
from .._limits import bounded_integer
from ..schema.base import Frozen
from ..system.backend import BackendName, Precision
from .kernel_file import KERNELS_FORMAT
from .signature import Signature

INFO_FORMAT = 2


class Bucket(Frozen):
    """A further plan, for sequences of up to `length` steps."""

    length: PositiveInt
    size: PositiveInt
    sha256: str


class KernelsInfo(Frozen):
    """Describes model.plan.kernels."""

    format: PositiveInt
    sha256: str


class LayerInfo(Frozen):
    """What runs one recurrent layer, or another loop."""

    place: str
    cell: str
    runs_on: Literal["kernel", "loop", "rnn_v2"]
    reason: str = ""  # why a kernel does not


class PlanInfo(Frozen):
    """The content of model.plan.json."""

    format: int = INFO_FORMAT
    backend: BackendName
    backend_version: str
    compute_capability: str | None  # None if the plan is for any GPU that its TensorRT supports
    precision: Precision
    capturable: bool
    sha256: str
    signature: Signature
    mixes_rows: bool = False  # a row's result depends on the other rows of its batch
    bucket_axis: str | None = None
    buckets: tuple[Bucket, ...] = ()
    kernels: KernelsInfo | None = None
    layers: tuple[LayerInfo, ...] = ()
    notes: tuple[str, ...] = ()  # where the build fell back to something slower, and why

    @property
    def tensorrt(self) -> str:
        return f"{'TensorRT-RTX' if self.backend == 'tensorrt_rtx' else 'TensorRT'} {self.backend_version}"


@dataclass(frozen=True)
class Plan:
    content: bytes = field(repr=False)
    info: PlanInfo | None  # None for a plan found without its .json
    buckets: dict[int, bytes] = field(default_factory=dict, repr=False)
    kernels: bytes = field(default=b"", repr=False)

    @cached_property
    def sha256(self) -> str:
        return digest(self.content)

    def save(self, path: PathLike) -> None:
        """Every file is written in full before any of them replaces an old one."""
        files = {Path(path): [self.content]}
        if self.info:
            files[info_path(path)] = [self.info.model_dump_json(indent=1).encode()]
        if self.buckets:
            files[buckets_path(path)] = list(self.buckets.values())
        if self.kernels:
            files[kernels_path(path)] = [self.kernels]
        with ExitStack() as stack:
            for target, parts in files.items():
                with stack.enter_context(replacing(target)).open("wb") as file:
                    file.writelines(parts)
        for stale in set(plan_files(path)) - set(files):
            stale.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: PathLike) -> "Plan":
        with located(str(path)):
            content = _read(Path(path))
            refuse_placeholder(content[:100])
        if not info_path(path).exists():
            return cls(content, None)
        with located(str(info_path(path))):
            info = _parse_info(_read(info_path(path)))
        plan = cls(content, info, _load_buckets(buckets_path(path), info))
        if plan.sha256 != info.sha256:
            raise Error(
                f"{path} is not the plan that {info_path(path).name} describes: one of them is damaged, or from "
                "another build. Copy both again, or build the engine again"
            )
        return replace(plan, kernels=_load_kernels(kernels_path(path), info))


def info_path(plan: PathLike) -> Path:
    return Path(f"{plan}.json")


def buckets_path(plan: PathLike) -> Path:
    return Path(f"{plan}.buckets")


def kernels_path(plan: PathLike) -> Path:
    return Path(f"{plan}.kernels")


def plan_files(plan: PathLike) -> tuple[Path, ...]:
    """All the files that an engine may be saved as."""
    return Path(plan), info_path(plan), buckets_path(plan), kernels_path(plan)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    refuse_special_file(path)
    try:
        return path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read it: {error.strerror}") from error


def _parse_info(text: bytes) -> PlanInfo:
    try:
        fields = json.loads(text, parse_int=bounded_integer)
        if fields["format"] > INFO_FORMAT:
            raise Error(f"it is of format {fields['format']}, from a newer release; upgrade lstmtrt_direct")
        return PlanInfo.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(f"it is damaged at {first['loc']}: {first['msg']}; build the engine again") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Error(f"it does not describe a plan ({error}); build the engine again") from error


def _is_missing(path: Path) -> bool:
    """Buckets and kernels only add speed, so the plain plan may travel without them."""
    if is_missing := not path.exists():
        warnings.warn(f"{path} is missing, so the slower plain plan runs in its place; copy it too", stacklevel=2)
    return is_missing


def _load_buckets(path: Path, info: PlanInfo) -> dict[int, bytes]:
    if not info.buckets or _is_missing(path):
        return {}
    with located(str(path)):
        content, start, buckets = _read(path), 0, {}
        for bucket in info.buckets:
            buckets[bucket.length], start = content[start : start + bucket.size], start + bucket.size
            if digest(buckets[bucket.length]) != bucket.sha256:
                raise Error("it is damaged, or from another build; delete it or build the engine again")
    return buckets


def _load_kernels(path: Path, info: PlanInfo) -> bytes:
    if info.kernels is None or _is_missing(path):
        return b""
    with located(str(path)):
        if info.kernels.format > KERNELS_FORMAT:
            raise Error(f"it is of format {info.kernels.format}, from a newer release; upgrade lstmtrt_direct")
        if digest(content := _read(path)) != info.kernels.sha256:
            raise Error("it is damaged, or from another build; delete it or build the engine again")
    return content
