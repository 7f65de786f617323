"""The result of `verify`, for a terminal, a notebook, a script or a browser."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from ..._errors import Error
from ..._files import PathLike, refuse_overwriting, write_atomically
from . import page, terminal
from .findings import Findings


class Report:
    """What `verify` compared and found. Print it, show it in a notebook, or `save` it.

    Examples:
        >>> report = lt.verify("weights/sensor_bilstm.h5", io="weights/sensor_bilstm.io.npz")
        >>> report.ok, report.to_dict()["causes"]
        (True, [])
        >>> report.save("report.html")
    """

    def __init__(self, findings: Findings, source_files: tuple[str, ...] = ()) -> None:
        self._findings, self._source_files = findings, source_files

    @property
    def ok(self) -> bool:
        """Whether every comparison is within its tolerance, and neither the source nor a given engine failed to run."""
        return self._findings.ok

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain data that is valid JSON. An infinite error is None."""
        data = _plain(dataclasses.asdict(self._findings))
        for entry, comparison in zip(data["comparisons"], self._findings.comparisons):
            entry["ok"] = comparison.ok
        return {"ok": self.ok, **data}

    def save(self, path: PathLike) -> None:
        """Write the report to a file.

        Args:
            path: A name that ends in .json, or in .html for a page that needs no other file.

        Raises:
            Error: The name has another ending, the file cannot be written, or the model was read from it.
        """
        suffix = Path(path).suffix.lower()
        if suffix not in (".json", ".html", ".htm"):
            raise Error(f"cannot tell a report's format from the name {str(path)!r}; end it in .json or .html")
        refuse_overwriting(path, self._source_files)
        content = json.dumps(self.to_dict(), indent=2) if suffix == ".json" else page.document(self._findings)
        write_atomically(path, content + "\n")

    def __bool__(self) -> bool:
        return self.ok  # so that `assert verify(...)` cannot pass by accident

    def __repr__(self) -> str:
        return terminal.plain_text(self._findings)

    def __rich__(self) -> RenderableType:
        return terminal.renderable(self._findings)

    def _repr_html_(self) -> str:
        return page.fragment(self._findings)


def _plain(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, tuple):
        return [_plain(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item
