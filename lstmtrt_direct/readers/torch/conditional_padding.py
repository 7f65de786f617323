"""`if time % 4: x = F.pad(x, (0, 4 - time % 4))`, for every length.

Any other branch on a size holds for the example's side alone. This one is the usual way to reach a multiple of a
stride, and its other side is padding by nothing. So its body is always entered, with widths that suit both sides.
"""

import ast
import linecache
from functools import lru_cache, reduce
from types import FrameType
from typing import Any

import torch

from ...schema import Dim, dims
from ...schema.dims import Shape
from ...schema.sizes import Relation
from .context import Context
from .shadowing import calling_frame

_ARITHMETIC = (
    ast.BinOp, ast.operator, ast.USub, ast.UnaryOp, ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Tuple,
    ast.List, ast.Load,
)  # fmt: skip


def entering_the_padding(cx: Context, gap: Dim, relation: Relation, *, is_opposite: bool) -> bool | None:
    """If `gap relation 0`, or its opposite, is the test of such an `if`, the answer that leads into its body."""
    gap, frame = cx.sizes.resolve(gap), calling_frame()
    if frame is None or isinstance(gap, int) or cx.depends_on_data(gap):
        return None
    statement = _padding_statements("".join(linecache.getlines(frame.f_code.co_filename))).get(frame.f_lineno)
    if statement is None or _resolved(statement[1], frame) is not torch.nn.functional.pad:
        return None
    answer = statement[0]
    holds = answer != is_opposite
    if relation == ">=":
        cx.pads_if = gap + 1 if holds else -gap
    elif holds == (relation == "!=") and dims.bounds(gap)[0] >= 0:
        cx.pads_if = gap
    else:
        return None
    return answer


def widths_on_both_sides(cx: Context, test: Dim, widths: Shape) -> Shape:
    """The widths where `test` is at least 1, and zeros elsewhere."""
    test = cx.sizes.resolve(test)
    low, high = dims.bounds(test)

    def general(width: Dim) -> Dim | None:
        if width in (0, test):
            return dims.maximum(width, 0)
        if isinstance(multiple := width + test, int) and low >= 0 and high < multiple:  # the test is a remainder
            return dims.ceil_divide(test, multiple) * multiple - test
        return None

    found = tuple(each for each in map(general, widths) if each is not None)
    if len(found) == len(widths):
        return found
    return widths if cx.decide(test, ">=", 1, "the code branches on a size") else (0,) * len(widths)


def _resolved(dotted: str, frame: FrameType) -> Any:
    first, *others = dotted.split(".")
    return reduce(lambda item, name: getattr(item, name, None), others, frame.f_globals.get(first))


@lru_cache(64)
def _padding_statements(source: str) -> dict[int, tuple[bool, str]]:
    """By line: the value of the comparison that enters the body, and the function that the body calls."""
    try:
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:  # the file has changed since it was imported, or is a notebook's cell
        return {}
    found = {}
    for function in functions:
        for node in ast.walk(function):
            if isinstance(node, ast.If) and not node.orelse and (call := _padding_call(node, function)):
                test, answer = node.test, True
                while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                    test, answer = test.operand, not answer
                is_comparison = isinstance(test, ast.Compare) and len(test.ops) == 1
                if all(map(_is_arithmetic, [test.left, *test.comparators] if is_comparison else [test])):  # type: ignore[attr-defined]
                    found[test.lineno] = answer, ast.unparse(call.func)
    return found


def _padding_call(statement: ast.If, function: ast.FunctionDef) -> ast.Call | None:
    """The body's `x = pad(x, ...)`, if all that comes before it is arithmetic that nothing else reads."""
    inside = set(map(id, ast.walk(statement)))
    outside = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and id(node) not in inside}
    *steps, last = statement.body
    for step in steps:
        match step:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name not in outside and _is_arithmetic(value):
                pass
            case _:
                return None
    match last:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(args=[ast.Name(id=padded), *others]) as call):
            others += [each.value for each in call.keywords]
            return call if name == padded and all(map(_is_arithmetic, others)) else None
    return None


def _is_arithmetic(node: ast.AST) -> bool:
    """Whether an expression does no more than read sizes and compute with them."""
    match node:
        case ast.Call(func=ast.Attribute(attr="size") | ast.Name(id="len")):
            pass
        case _ if not isinstance(node, _ARITHMETIC):
            return False
    return all(map(_is_arithmetic, ast.iter_child_nodes(node)))
