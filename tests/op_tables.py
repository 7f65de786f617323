"""A pytest plugin that fails the run unless its tests have used every translation in the readers' tables.

Names that share one function or class count as one entry. `tests/run` loads this when it is given no arguments.
"""

from collections.abc import Mapping
from importlib import import_module

import pytest

# Each table's name, and the modules that translate by it.
TABLES = {
    "Keras": ("LAYERS", ["keras.parsing"]),
    "PyTorch": ("TABLE", ["torch.dispatch"]),
    "TensorFlow": ("TRANSLATORS", ["tensorflow.scope", "tensorflow.lone_node"]),
}
used = set()
entries = set()


class Watched(Mapping):
    def __init__(self, reader, table):
        self._reader, self._table = reader, table
        firsts = {}
        self._first_names = {
            name: firsts.setdefault(id(getattr(entry, "handler", entry)), name) for name, entry in table.items()
        }
        entries.update((reader, name) for name in firsts.values())

    def __getitem__(self, name):
        entry = self._table[name]
        used.add((self._reader, self._first_names.get(name, name)))
        return entry

    def __contains__(self, name):
        return name in self._table

    def __iter__(self):
        return iter(self._table)

    def __len__(self):
        return len(self._table)


def pytest_collection_finish():
    """Under xdist, the workers collect and the controller does not."""
    for reader, (attribute, paths) in TABLES.items():
        for module in (import_module(f"lstmtrt_direct.readers.{path}") for path in paths):
            setattr(module, attribute, Watched(reader, getattr(module, attribute)))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    for name, found in {"used": used, "entries": entries}.items():
        found.update(map(tuple, getattr(node, "workeroutput", {}).get(name, ())))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput.update(used=list(used), entries=list(entries))
    elif session.exitstatus == pytest.ExitCode.OK and (entries - used or not entries):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    for reader in TABLES:
        if names := sorted(name for owner, name in entries - used if owner == reader):
            terminalreporter.write_line(
                f"No test uses these entries of the {reader} table: {', '.join(names)}", red=True
            )
