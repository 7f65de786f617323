"""Checks that the TensorRT names that the package uses exist in NVIDIA's bindings of TensorRT 10 and 11.

The bindings are on PyPI but their libraries are not, so empty libraries stand in. That is enough to list the classes
and their members, and nothing is run. Needs pip and a C compiler.
"""

import ast
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "lstmtrt_direct"
RELEASES = ("10.0.1", "10.16.1.11", "11.0.0.114", "11.4.0.106")
PLACES = (
    "emit/**/*.py", "check/simulator/*.py", "system/backend.py", "system/caches.py", "build/plans.py",
    "api/add_to_network.py", "runtime/executor.py", "runtime/contexts.py", "runtime/plan_signature.py",
)  # fmt: skip

# The classes, as a pattern, of the objects that the package keeps under these names.
HOLDERS = {
    "network": "INetworkDefinition", "definition": "INetworkDefinition", "layer": r"I\w*Layer", "loop": "ILoop",
    "tensor": "ITensor", "builder": "Builder", "config": "IBuilderConfig", "runtime": "Runtime",
    "profile": "IOptimizationProfile", "engine": "ICudaEngine", "context": "IExecutionContext",
}  # fmt: skip
# What is used only where a capability of system/backend.py says that it exists.
GUARDED = {
    "has_rnn_v2": {"has_implicit_batch_dimension"},
    "has_kernel_cache": {
        "create_runtime_config",
        "create_runtime_cache",
        "set_runtime_cache",
        "set_execution_context_allocation_strategy",
        "dynamic_shapes_kernel_specialization_strategy",
        "DynamicShapesKernelSpecializationStrategy",
    },
    "create_context": {"create_execution_context_without_device_memory"},
    "workspace_bytes": {"device_memory_size", "device_memory_size_v2"},
    "set_workspace": {"set_device_memory"},
    "has_cumulative": {"add_cumulative", "CumulativeOperation", "CUMULATIVE", "ICumulativeLayer"},
    "create_network": {"EXPLICIT_BATCH"},
    "create_config": {"FP16", "set_compute_capability", "num_compute_capabilities", "ComputeCapability"},
    "add_cast": {"set_output_type"},
}
# The simulator only reads what a layer has, so it may know the settings of other releases.
OF_OTHER_RELEASES = {"DEFAULT", "ISNAN", "axes"}
# The RNNv2 layer, which has_rnn_v2 guards, and Triton's names for types.
SKIPPED_FILES = re.compile("rnn_v2|triton")

Bindings = dict[str, set[str]]  # each class's members

_LINKED_FUNCTIONS = (
    "createInferBuilder_INTERNAL", "createInferRefitter_INTERNAL", "createInferRuntime_INTERNAL",
    "createNvOnnxParser_INTERNAL", "createNvOnnxParserRefitter_INTERNAL", "getBuilderPluginRegistry",
    "getNvOnnxParserVersion", "getPluginRegistry", "initLibNvInferPlugins",
)  # fmt: skip
_LIST_MEMBERS = """
import json
import tensorrt as trt
classes = {name: each for name, each in vars(trt).items() if isinstance(each, type)}
classes["Severity"] = trt.ILogger.Severity
print(json.dumps({"trt": dir(trt), **{name: dir(each) for name, each in classes.items()}}))
"""


def published_bindings(release: str, scratch: Path) -> Bindings:
    target = scratch / release
    install = [sys.executable, "-m", "pip", "install", "-qq", "--no-deps", "--only-binary=:all:", "--target", target]
    subprocess.run([*install, f"tensorrt-cu12-bindings=={release}"], check=True)
    folder = target / "tensorrt_bindings"
    source = "".join(f"void *{name}(void) {{ return 0; }}" for name in _LINKED_FUNCTIONS)
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        path = folder / f"lib{library}.so.{release.partition('.')[0]}"
        subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path], input=source, text=True, check=True)
    listed = subprocess.check_output([sys.executable, "-c", _LIST_MEMBERS], cwd=folder)
    return {name: set(members) for name, members in json.loads(listed).items()}


class Checker:
    def __init__(self, trees: dict[str, ast.Module], bindings: Bindings) -> None:
        self.trees, self.bindings, self.checked = trees, bindings, set[str]()

    def missing(self) -> Iterator[str]:
        for path, tree in self.trees.items():
            excused = set().union(*GUARDED.values(), OF_OTHER_RELEASES if "simulator" in path else ())
            for line, owners, used in self._uses(tree):
                names = {name for name in used - excused if not name.startswith("_")}
                self.checked |= names
                classes = [members for name, members in self.bindings.items() if re.fullmatch(owners, name)]
                if names and owners not in excused and not any(names <= members for members in classes):
                    closest = max(classes, key=lambda members: len(names & members), default=set())
                    yield f"{path}:{line}: {owners} has no {', '.join(sorted(names - closest))}"

    def _uses(self, tree: ast.Module) -> Iterator[tuple[int, str, set[str]]]:
        """A line, a pattern of classes, and names that one of those classes must have."""
        holders = _holders_by_line(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and (owners := self._owners(node, holders)):
                yield node.lineno, owners, {node.attr}
            elif isinstance(node, ast.Dict):
                for side in (node.keys, node.values):
                    yield node.lineno, r"\w+", _strings(side, "[A-Z][A-Z0-9_]+")
            elif isinstance(node, ast.Compare | ast.Call):
                parts = node.comparators if isinstance(node, ast.Compare) else node.args
                yield node.lineno, r"\w+", _strings(parts, "[A-Z][A-Z0-9_]{2,}") - {"XDG_CACHE_HOME"}
            elif isinstance(node, ast.Constant):
                yield node.lineno, "trt", _strings([node], r"I[A-Z]\w+Layer")

    def _owners(self, node: ast.Attribute, holders: dict[int, dict[str, str]]) -> str | None:
        holder = _last_name(node.value)
        if holder == "trt":
            return holder
        if isinstance(node.value, ast.Attribute) and "trt" in ast.unparse(node.value).replace("_", "").split("."):
            return holder if holder[0].isupper() else None
        if node.attr.isupper() and holder == "flags":
            return "BuilderFlag|NetworkDefinitionCreationFlag"
        if owners := holders.get(node.lineno, {}).get(holder):
            return owners
        return HOLDERS.get(holder) if node.attr not in self._own_members(holder) else None

    def _own_members(self, holder: str) -> set[str]:
        """The package has classes of its own whose objects go by the same names."""
        return {
            name
            for tree in self.trees.values()
            for each in tree.body
            if isinstance(each, ast.ClassDef) and each.name.lower() == holder
            for name in _members(each)
        }


def _members(own_class: ast.ClassDef) -> Iterator[str]:
    for node in ast.walk(own_class):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
            yield _last_name(node)


def _holders_by_line(tree: ast.Module) -> dict[int, dict[str, str]]:
    """A kernel of the simulator names its layer's exact class."""
    return {
        line: {"layer": "|".join(classes)}
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
        if (classes := _strings((part for each in node.decorator_list for part in ast.walk(each)), r"I\w+Layer"))
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", getattr(node, "id", "")).lstrip("_")


def _strings(nodes, pattern: str) -> set[str]:
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str) and re.fullmatch(pattern, value)}


def package_trees() -> dict[str, ast.Module]:
    paths = (path for pattern in PLACES for path in sorted(PACKAGE.glob(pattern)))
    names = {str(path.relative_to(PACKAGE)): path for path in paths}
    return {name: ast.parse(path.read_text()) for name, path in names.items() if not SKIPPED_FILES.search(name)}


def main() -> int:
    trees, failed = package_trees(), False
    with tempfile.TemporaryDirectory() as scratch:
        for release in RELEASES:
            checker = Checker(trees, published_bindings(release, Path(scratch)))
            missing = list(checker.missing())
            print(
                f"TensorRT {release}: {len(checker.checked)} names checked, {len(missing)} uses fail",
                *missing,
                sep="\n  ",
            )
            failed |= bool(missing)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
