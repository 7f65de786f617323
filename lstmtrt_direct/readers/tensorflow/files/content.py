"""Tells from its bytes, without TensorFlow, which TensorFlow file this is, or what else."""

import mmap
import re
from collections import Counter
from enum import Enum
from pathlib import Path

from ...._errors import Error
from ...._files import refuse_placeholder
from ...._limits import MAX_NODES, check_limit

TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_GIVE = "give a TensorFlow checkpoint, frozen graph or SavedModel, a Keras file or a PyTorch file"
_NO_EXPORTS = "give the Keras, PyTorch or TensorFlow model (or its SavedModel) that it was exported from"


class Content(Enum):
    GRAPH = "GraphDef"
    META_GRAPH = "MetaGraphDef"
    SAVED_MODEL = "SavedModel"
    TABLE = "table"  # the index of a V2 checkpoint, or a whole V1 checkpoint
    POINTER = "pointer"  # the text file named `checkpoint`


_TEXT_OPENINGS = {
    Content.GRAPH: rb"(node|versions|library)\s*:?\s*[{<]",
    Content.META_GRAPH: rb"(meta_info_def|graph_def)\s*:?\s*[{<]",
    Content.SAVED_MODEL: rb"(saved_model_schema_version|meta_graphs)\b",
    Content.POINTER: rb"(all_)?model_checkpoint_paths?\s*:",
}
_FOREIGN = (
    (rb"(?s)....TFL3", f"this is a TensorFlow Lite file; {_NO_EXPORTS}"),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|(?s:.{257})ustar", "this is a compressed file or a tar archive; unpack it"),
    (rb"\x93NUMPY", f"this is a NumPy array, not a model; {_GIVE}"),
    (rb"(?i)\s*<(!doctype|html)", "this is a web page, not a model; download the raw file"),
    (rb"ftrt|ptrt", "this is a TensorRT plan, not a model; open it with load_engine"),
    (rb'(?s)\s*\{.*"(class_name|keras_version)"',
     "this is a Keras architecture, which holds no weights; give the weights file as the source, "
     "and this one as the fact architecture"),
    (rb'\s*[{\[]\s*"', f"this is a JSON file, not a model; {_GIVE}"),
)  # fmt: skip


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096).removeprefix(b"\xef\xbb\xbf")


def text_content(head: bytes) -> Content | None:
    """What a file in protobuf's text format holds."""
    text = re.sub(rb"(?m)^\s*#.*$", b"", head).lstrip()
    return next((content for content, opening in _TEXT_OPENINGS.items() if re.match(opening, text)), None)


def content_of(path: Path) -> Content:
    head = head_of(path)
    refuse_placeholder(head)
    if content := text_content(head):
        return content
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[-8:] == TABLE_MAGIC:
            return Content.TABLE
        fields = Counter() if data[4:8] == b"TFL3" else _top_level_fields(data)
    if fields[1, _VARINT] and fields[7, _BYTES]:
        raise Error(f"this is an ONNX file, which is never read; {_NO_EXPORTS}")
    if fields[1, _VARINT] and fields[2, _BYTES]:
        return Content.SAVED_MODEL
    if fields[2, _BYTES] and fields[1, _BYTES] <= 1:
        return Content.META_GRAPH
    if fields[1, _BYTES]:
        return Content.GRAPH
    for opening, message in _FOREIGN:
        if re.match(opening, head):
            raise Error(message)
    raise Error(f"the file is damaged, cut short, or of no known format; copy it again, or {_GIVE}")


def _top_level_fields(data: mmap.mmap) -> Counter[tuple[int, int]]:
    """How often each (number, wire type) occurs in a protobuf message. Empty if the bytes are not a whole one."""
    fields: Counter[tuple[int, int]] = Counter()
    position = count = 0
    while position < len(data):
        tag, position = _varint(data, position)
        number, wire_type = tag >> 3, tag & 7
        if not number or wire_type not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
            return Counter()
        if wire_type in (_VARINT, _BYTES):
            length, position = _varint(data, position)
            position += length if wire_type == _BYTES else 0
        else:
            position += 8 if wire_type == _FIXED64 else 4
        fields[number, wire_type] += 1
        count += 1
        check_limit("the number of nodes", count, MAX_NODES)
    return fields if position == len(data) else Counter()


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """A number and the position after it, which is past the end if the number is broken."""
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    return 0, len(data) + 1
