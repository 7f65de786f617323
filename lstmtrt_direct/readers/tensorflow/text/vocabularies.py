"""The text files that a graph fills its lookup tables from."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any

from ...._errors import Error
from ...._limits import MAX_TENSOR_BYTES, check_limit
from ..declared import TYPE_NAMES
from ..graph import TfNode

_WHOLE_LINE, _LINE_NUMBER = -2, -1


def find_vocabulary(written: str, folder: Path | None) -> Path | None:
    """The graph has the path that it was trained with, which is often another machine's. A copy near it comes first."""
    parts = [part for part in re.split(r"[/\\]", written) if part]
    tails = [Path(*parts[start:]) for start in range(len(parts))]
    places = [folder / "assets", *[folder, *folder.parents][:3]] if folder else []
    near = (place / tail for place in places for tail in tails)
    return next((path for path in (*near, Path(written)) if os.path.isfile(path)), None)


def read_vocabulary(path: Path, initializer: TfNode, table: TfNode) -> dict[Any, Any]:
    check_limit(f"the size of the vocabulary {path}", path.stat().st_size, MAX_TENSOR_BYTES)
    count, delimiter = initializer.attr("vocab_size", -1), initializer.attr("delimiter", "\t").encode()
    sides = [
        (initializer.attr(f"{side}_index"), TYPE_NAMES.get(table.attr(f"{side}_dtype"))) for side in ("key", "value")
    ]

    def field(line: bytes, number: int, index: int, dtype: str | None) -> Any:
        if index == _LINE_NUMBER:
            return number + initializer.attr("offset", 0)
        text = line if index == _WHOLE_LINE else line.split(delimiter)[index]
        return text if dtype == "string" else int(text) if dtype in ("int32", "int64") else float(text)

    entries = {}
    with path.open("rb") as file:
        for number, line in enumerate(islice(file, count if count > 0 else None)):
            try:
                key, value = (field(line.rstrip(b"\r\n"), number, *side) for side in sides)
            except (IndexError, ValueError):
                raise Error(
                    f"line {number + 1} of {path} lacks the columns that {initializer.name} reads; "
                    "put the vocabulary that the model was trained with beside it"
                ) from None
            entries[key] = value
    return entries
