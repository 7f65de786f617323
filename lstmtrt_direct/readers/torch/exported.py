"""The front end for torch.export programs."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import torch

from ..._errors import Error, Unsupported
from ...schema import Dim, dims
from . import internals
from .constants import leaves
from .context import place_of
from .dispatch import Dispatcher
from .scalars import as_bool, as_number
from .shadowing import to_float, to_int
from .tensor import TracedTensor

_ASSERTIONS = ("_assert", "sym_constrain_range")
_SIZE_FUNCTIONS: dict[Any, Any] = {
    torch.sym_max: max,
    torch.sym_min: min,
    torch.sym_int: to_int,
    torch.sym_float: to_float,
    torch.sym_not: operator.not_,
}


def user_inputs(program: Any) -> list[Any]:
    """The placeholders that the caller fills with tensors."""
    kinds = [spec.kind.name for spec in program.graph_signature.input_specs]
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    return [
        node
        for node, kind in zip(placeholders, kinds)
        if kind == "USER_INPUT" and isinstance(node.meta.get("val"), torch.Tensor)
    ]


def recorded_examples(program: Any) -> list[Any]:
    """Tensors of the types and sizes with which the program was exported."""

    def example(size: Any) -> int:
        return size if isinstance(size, int) else int(size.node.hint or 2)

    fakes = [node.meta["val"] for node in user_inputs(program)]
    return [torch.zeros((), dtype=fake.dtype).expand([example(size) for size in fake.shape]) for fake in fakes]


def run_exported(program: Any, dispatch: Dispatcher, arguments: Sequence[Any]) -> Any:
    tensors = [each for each in leaves(arguments) if each is not None]
    _apply_declared_sizes(program, dispatch, tensors)
    given, stored = dict(zip(user_inputs(program), tensors)), {**program.state_dict, **program.constants}
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    inputs = [
        given[node] if node in given else stored[spec.target] if spec.target else node.meta.get("val")
        for node, spec in zip(placeholders, program.graph_signature.input_specs)
    ]
    results = list(zip(program.graph_signature.output_specs, _run_graph(program.graph_module, dispatch, inputs)))
    for spec, value in results:
        if spec.kind.name == "BUFFER_MUTATION":
            dispatch("copy_", stored[spec.target], value)
    outputs = [value for spec, value in results if spec.kind.name == "USER_OUTPUT"]
    return internals.exported_result(program, outputs)


def _apply_declared_sizes(program: Any, dispatch: Dispatcher, tensors: Sequence[TracedTensor]) -> None:
    """The graph is right only for the sizes that the export left dynamic."""
    cx, nodes = dispatch.cx, user_inputs(program)
    if len(tensors) != len(nodes):
        raise Error(f"the program takes {[node.name for node in nodes]}, but there are {len(tensors)} example input(s)")
    symbols: dict[str, Dim] = {}
    derived = []
    for node, tensor in zip(nodes, tensors):
        declared = tuple(node.meta["val"].shape)
        what = f"the shape of the example for {node.name} and the exported shape {declared}"
        if len(declared) != len(tensor.shape):
            raise Error(f"{what} differ in their number of axes")
        for theirs, ours in zip(declared, tensor.shape):
            if isinstance(theirs, int) or theirs.node.expr.is_number:
                if cx.sizes.example(ours) != int(theirs):
                    raise Error(f"{what} differ; export with dynamic_shapes to leave an axis dynamic")
                cx.sizes.fix(ours, "it was exported without dynamic_shapes for it")
            elif theirs.node.expr.is_symbol:
                cx.sizes.same(symbols.setdefault(str(theirs.node.expr), ours), ours, what)
            else:
                derived.append((dims.parse(str(theirs.node.expr)), ours, what))
    for expression, ours, what in derived:
        if dims.names(expression) <= set(symbols):
            cx.sizes.same(dims.substitute(expression, symbols), ours, what)
        else:
            cx.sizes.fix(ours, "it was exported as a function of a size that no input has")
    for symbol, limits in program.range_constraints.items():
        if (size := symbols.get(str(symbol))) is not None:
            if limits.lower > 2:  # export writes 2 for sizes that it takes to be valid from 0
                cx.sizes.require(size, ">=", int(limits.lower), "it was exported with this minimum size")
            if limits.upper < 2**31:
                cx.sizes.require(int(limits.upper), ">=", size, "it was exported with this maximum size")


def _run_graph(module: Any, dispatch: Dispatcher, inputs: Sequence[Any]) -> Any:
    values: dict[Any, Any] = {}
    remaining = iter(inputs)
    for node in module.graph.nodes:
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        dispatch.cx.locate = lambda node=node: _place(node)  # type: ignore[misc]
        if node.op == "output":
            return args[0]
        if node.op == "placeholder":
            values[node] = next(remaining)
        elif node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(module)
        else:
            values[node] = _called(dispatch, node.target, args, kwargs)
    raise Error("the exported graph has no output")


def _called(dispatch: Dispatcher, target: Any, args: Sequence[Any], kwargs: Any) -> Any:
    if internals.is_op(target):
        name = internals.schema_of(target).name.removeprefix("aten::")
        if name in ("item", "_local_scalar_dense"):
            with dispatch.cx.here():
                return as_number(dispatch, dispatch.internal(args[0]))
        return None if name.startswith(_ASSERTIONS) else dispatch.call(name, args, kwargs, target)
    name = getattr(target, "__name__", str(target))
    if name == "cond":
        condition, *sides, operands = args
        is_tensor = isinstance(condition, TracedTensor)
        with dispatch.cx.here():
            taken = as_bool(dispatch.cx, condition) if is_tensor else condition
        return _run_graph(sides[0 if taken else 1], dispatch, operands)
    if name == "wrap_with_set_grad_enabled":
        return _run_graph(args[1], dispatch, args[2:])
    with dispatch.cx.here():
        if target is operator.getitem:
            if args[1] < len(args[0]):
                return args[0][args[1]]
            raise Unsupported("the statistics that a normalisation returns have no translation")
        if getattr(target, "__module__", "") not in ("_operator", "math") and target not in _SIZE_FUNCTIONS:
            raise Unsupported(f"{name} has no translation")
        if any(isinstance(each, TracedTensor) for each in args):  # a number that depends on the data
            return dispatch({"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}.get(name, name), *args)
        return _SIZE_FUNCTIONS.get(target, target)(*args)


def _place(node: Any) -> str:
    path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
    lines = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    return place_of(path, *lines[-1]) if lines and not str(kind).startswith("torch.nn.") else path or node.name
