"""The front end for TorchScript: an interpreter of its graphs, in which branches and loops are taken at once."""

import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from typing import Any

import torch

from ..._errors import Error, Unsupported
from ..._limits import MAX_NODES, check_limit
from ...schema import Dim
from . import internals, quantised
from .context import place_of
from .dispatch import Dispatcher
from .loops.attempts import is_worth_rolling
from .loops.counting import CountingLoop
from .loops.rolling import loop_indices
from .registry import REGISTERED
from .scalars import as_bool
from .script_builtins import BUILTINS, DTYPE_CODES, OF_ANYTHING
from .table import Handler, registering
from .tensor import TracedTensor

_STRUCTURE: dict[str, Callable[["Interpreter", Any, list[Any]], Sequence[Any]]] = {}
_MARGINS: dict[str, Callable[[Any, Any], Any]] = {
    "aten::lt": lambda a, b: b - a,
    "aten::le": lambda a, b: b - a + 1,
    "aten::gt": lambda a, b: a - b,
    "aten::ge": lambda a, b: a - b + 1,
}


class Interpreter:
    def __init__(self, dispatch: Dispatcher, place: str = "") -> None:
        self.dispatch, self.cx = dispatch, dispatch.cx
        self._outer_place = place
        self._node: Any = None
        self._values: dict[int, Any] = {}
        self._loop_tests: set[int] = set()  # those of the `while` loops that are being rolled
        self._assigned = dispatch.constants.attributes  # the real module is never written to

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A ScriptFunction or a ScriptMethod."""
        parameters = list(function.schema.arguments)
        given = [function.owner, *args] if internals.is_script_method(function) else list(args)
        wanted = ", ".join(each.name for each in parameters if each.name != "self")
        missing = [
            each for each in parameters[len(given) :] if each.name not in kwargs and not each.has_default_value()
        ]
        if len(given) > len(parameters) or missing:
            raise Error(f"{function.name} takes ({wanted}), but there are {len(args)} example input(s)")
        given += [kwargs.get(each.name, each.default_value) for each in parameters[len(given) :]]
        graph = function.inlined_graph
        outer, self.cx.locate = self.cx.locate, self._place
        try:
            (result,) = self._block(graph, given)
        finally:
            self.cx.locate = outer
        return result

    def _place(self) -> str:
        if self._node is None:
            return self._outer_place
        hierarchy = re.findall(r"(\w+)\(\w+\)", self._node.getModuleHierarchy())
        modules = [name for name in hierarchy if name not in ("SELF", "UNKNOWN_INSTANCE")]
        inner = ".".join(modules) or self._node.scopeName().rpartition("/")[2].removeprefix("__module").lstrip(".")
        outer, _, _ = self._outer_place.partition(" (")
        path = ".".join(part for part in (outer, inner) if part and ".py:" not in part)
        source = re.search(r'([^\s("]+\.py)(?:", line |\()(\d+)', self._node.sourceRange())
        if not source or "torch/nn/" in source[1]:
            return path or self._outer_place
        return place_of(path, source[1], source[2])

    def _block(self, block: Any, arguments: Sequence[Any]) -> list[Any]:
        self._values.update(zip((each.unique() for each in block.inputs()), arguments, strict=True))
        for node in block.nodes():
            self._node = node
            inputs = [self._values[each.unique()] for each in node.inputs()]
            self._values.update(zip((each.unique() for each in node.outputs()), self._results(node, inputs)))
        return [self._values[each.unique()] for each in block.outputs()]

    def _results(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        if node.kind() in _STRUCTURE:
            return _STRUCTURE[node.kind()](self, node, inputs)
        if self._loop_tests and node.kind() in _MARGINS and node.output().unique() in self._loop_tests:
            return [_margin(self, node)]
        try:
            result = self._operation(node, inputs)
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
            with self.cx.here():
                raise Error(f"{node.kind()} fails on these example inputs: {error}") from error
        return [result] if node.outputsSize() == 1 else result or ()

    def _operation(self, node: Any, inputs: list[Any]) -> Any:
        namespace, _, name = node.kind().partition("::")
        direct = [each for each in inputs if isinstance(each, TracedTensor | torch.Tensor)]
        if name == "Bool" and direct:
            with self.cx.here():
                site = self.cx.locate(), node.sourceRange(), node.output().unique()
                return as_bool(self.cx, self.dispatch.internal(inputs[0]), site)
        if name in OF_ANYTHING:
            with self.cx.here():
                return OF_ANYTHING[name](self.dispatch, *inputs)
        makes_tensor = any("Tensor" in str(each.type()) for each in node.outputs())
        if name in BUILTINS and not direct and (not makes_tensor or name in ("add", "add_", "mul", "slice", "copy")):
            return BUILTINS[name](*inputs)
        if namespace != "aten":
            name = node.kind()
            if name not in (*REGISTERED, *quantised.NAMES):
                with self.cx.here():
                    advice = "" if namespace == "prim" else "; say what it computes with lt.register_torch_op"
                    raise Unsupported(f"{name} has no translation{advice}")
        args, kwargs = [], {}
        for parameter, item in zip(internals.script_parameters(node), inputs):
            if parameter.name == "dtype" and isinstance(item, int):
                item = DTYPE_CODES.get(item, item)
            if parameter.kwarg_only:
                kwargs[parameter.name] = item
            else:
                args.append(item)
        return self.dispatch.call(name, args, kwargs)

    def truth(self, condition: Any) -> bool:
        return bool(OF_ANYTHING["Bool"](self.dispatch, condition)) if not isinstance(condition, bool) else condition


def _structure(*kinds: str) -> Callable[[Handler], Handler]:
    return registering(_STRUCTURE, *(f"prim::{kind}" for kind in kinds))


@_structure("Constant")
def _constant(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    return [None if node.output().type().kind() == "FunctionType" else node.output().toIValue()]


@_structure("If")
def _branch(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    with interpreter.cx.here():
        taken = interpreter.truth(inputs[0])
    return interpreter._block(list(node.blocks())[0 if taken else 1], [])


@_structure("Loop")
def _loop(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    most, condition, *carried = inputs
    (body,) = node.blocks()
    count, goes_on = interpreter.dispatch.internal(most), next(body.outputs()).toIValue()
    with interpreter.cx.here():
        count = interpreter.cx.dim(count)
    if condition is True and goes_on is True and count != sys.maxsize and is_worth_rolling(interpreter.cx, count):
        return _rolled_loop(interpreter, node, count, carried)
    if condition is True and count == sys.maxsize and _rolled_while(interpreter, node, carried):
        return carried
    with interpreter.cx.here():
        count = interpreter.cx.fix(count, "the code loops over it")
    for step in range(count):
        with interpreter.cx.here():
            if not interpreter.truth(condition):
                break
            check_limit("the number of steps of a loop", step, MAX_NODES // 10)
        condition, *carried = interpreter._block(body, [step, *carried])
    return carried


def _rolled_loop(interpreter: Interpreter, node: Any, count: Dim, carried: list[Any]) -> Sequence[Any]:
    site, roots = _site(node), [carried, interpreter._values, interpreter._assigned]
    for step in loop_indices(interpreter.dispatch, site, count, lambda: roots, lambda tensor: tensor):
        _step(interpreter, node, step, carried)
    return carried


def _rolled_while(interpreter: Interpreter, node: Any, carried: list[Any]) -> bool:
    """Rolls a loop that ends by a comparison of integers, or else gives False."""
    first, later = node.inputsAt(1), next(next(node.blocks()).outputs())
    for test in (first.node(), later.node()):
        if test.kind() not in _MARGINS or any(str(each.type()) != "int" for each in test.inputs()):
            return False
    if len(later.uses()) > 1 or later.unique() in interpreter._values:
        return False
    margin = _margin(interpreter, first.node())
    roots = [carried, interpreter._values, interpreter._assigned]
    loop = CountingLoop(interpreter.dispatch, _site(node), margin, lambda: roots, lambda tensor: tensor)
    if not loop.can_be_rolled:
        return False
    interpreter._loop_tests.add(later.unique())
    with closing(loop):
        while loop.goes_on(margin):
            margin = _step(interpreter, node, None, carried)
    interpreter._loop_tests.remove(later.unique())
    return True


def _margin(interpreter: Interpreter, test: Any) -> Any:
    """By how much a comparison holds."""
    operands = (interpreter._values[each.unique()] for each in test.inputs())
    return interpreter.dispatch.internal(_MARGINS[test.kind()](*operands))


def _site(loop: Any) -> Hashable:
    return loop.sourceRange(), next(next(loop.blocks()).inputs()).unique()


def _step(interpreter: Interpreter, loop: Any, index: Any, carried: list[Any]) -> Any:
    """Updates `carried`, and gives the loop's condition."""
    values, outer = interpreter._values, set(interpreter._values)
    condition, *carried[:] = interpreter._block(next(loop.blocks()), [index, *carried])
    for inner in values.keys() - outer:  # no later step can read them
        del values[inner]
    return condition


@_structure("GetAttr")
def _get_attribute(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    owner, name = inputs[0], node.s("name")
    if isinstance(owner, dict):
        return [owner[name]]
    if (owner, name) not in interpreter._assigned:
        real = internals.script_attribute(owner, name)
        interpreter._assigned[owner, name] = False if name == "training" else real
    return [interpreter._assigned[owner, name]]


@_structure("SetAttr")
def _set_attribute(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    owner, value = inputs
    if isinstance(owner, dict):
        owner[node.s("name")] = value
    else:
        interpreter._assigned[owner, node.s("name")] = value
    return []


@_structure("CreateObject")
def _create_object(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    return [{}]


@_structure("CallMethod")
def _call_method(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    """Only the methods of module interfaces are left after inlining."""
    method = internals.script_method(inputs[0], node.s("name"))
    return [Interpreter(interpreter.dispatch, interpreter._place()).call(method, inputs[1:], {})]


@_structure("TupleConstruct")
def _tuple(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    return [tuple(inputs)]


@_structure("ListConstruct")
def _list(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    return [inputs]


@_structure("DictConstruct")
def _dict(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    return [dict(zip(inputs[::2], inputs[1::2]))]


@_structure("TupleUnpack", "ListUnpack")
def _unpack(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    if not isinstance(inputs[0], list | tuple) or len(inputs[0]) != node.outputsSize():
        with interpreter.cx.here():
            raise Error(f"the code unpacks {node.outputsSize()} values, which these example inputs do not give")
    return list(inputs[0])


@_structure("ConstantChunk")
def _chunk(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    return list(interpreter.dispatch("chunk", inputs[0], node.i("chunks"), node.i("dim")))


@_structure("isinstance")
def _is_instance(interpreter: Interpreter, node: Any, inputs: list[Any]) -> Sequence[Any]:
    classes: dict[str, Any] = {
        "TensorType": TracedTensor | torch.Tensor, "IntType": int | torch.SymInt, "FloatType": float, "BoolType": bool,
        "StringType": str, "NoneType": type(None), "AnyListType": list, "AnyTupleType": tuple,
    }  # fmt: skip
    kinds = [each.kind() for each in node.tys("types")]
    if not set(kinds) <= set(classes):
        with interpreter.cx.here():
            raise Unsupported(f"isinstance with {kinds} has no translation")
    return [any(isinstance(inputs[0], classes[kind]) for kind in kinds)]
