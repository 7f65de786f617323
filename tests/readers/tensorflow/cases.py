"""The graphs in data/tensorflow, which the make scripts there describe."""

import json
import tarfile
from functools import cache
from pathlib import PurePosixPath

from tests.seq2seq_cases import Case
from tests.support import DATA, load_io


@cache
def _files():
    """Case -> path within it -> content."""
    files = {}
    for packed in sorted((DATA / "tensorflow").glob("*.tar.xz")):
        with tarfile.open(packed) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                name, *path = PurePosixPath(member.name).parts
                files.setdefault(name, {})["/".join(path)] = archive.extractfile(member).read()
    return files


def all_names():
    return list(_files())


def unpack(name, folder):
    """Write one case's files straight into `folder`."""
    for path, content in _files()[name].items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    case = json.loads((folder / "case.json").read_text())
    options = {"inputs": case["inputs"], "outputs": case["outputs"], **case["facts"]}
    return Case(folder / case["source"], options, *load_io(folder / "io.npz"))


def nodes_of(model, kind):
    return [node for node in model.graph.walk() if isinstance(node.op, kind)]


def edit_graph(path, change):
    """Rewrite a .meta file or a frozen graph. `change` is given its nodes by name."""
    from tensorflow.core.framework.graph_pb2 import GraphDef
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef

    is_meta = path.suffix == ".meta"
    message = (MetaGraphDef if is_meta else GraphDef).FromString(path.read_bytes())
    change({node.name: node for node in (message.graph_def if is_meta else message).node})
    path.write_bytes(message.SerializeToString())
