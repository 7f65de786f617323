"""`if time % 4: x = F.pad(x, (0, 4 - time % 4))`, for every length.

Any other branch on a size holds for the example's side alone. This one is the usual way to reach a multiple of a
stride, and its other side is padding by nothing. So its body is always entered, with widths that suit both sides. The
same goes for a body that joins zeros to `x`, or that cuts off its end.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

import torch

from ...schema import Dim, dims
from ...schema.dims import Shape
from ...schema.sizes import Relation
from .context import BRANCH_ON_SIZE, Context
from .shadowing import calling_frame
from .source import found_at, is_arithmetic, resolved
from .tensor import TracedTensor

_OPS = {id(torch.nn.functional.pad): "pad", id(torch.cat): "cat"}
_MAKING_ZEROS = ("zeros", "new_zeros", "zeros_like", "to", "type_as", "size")


class _Statement(NamedTuple):
    answer: bool  # the value of the comparison that enters the body
    variable: str
    function: str | None  # that the body calls, unless it takes a slice


def entering_the_padding(cx: Context, gap: Dim, relation: Relation, *, is_opposite: bool) -> bool | None:
    """If `gap relation 0`, or its opposite, is the test of such an `if`, the answer that leads into its body."""
    gap, frame = cx.sizes.resolve(gap), calling_frame()
    if frame is None or isinstance(gap, int) or cx.depends_on_data(gap):
        return None
    statement = found_at(frame, _statements)
    if statement is None or not _is_real_tensor(frame.f_locals.get(statement.variable)):
        return None
    name = "slice" if statement.function is None else _OPS.get(id(resolved(statement.function, frame)))
    holds = statement.answer != is_opposite
    if relation == ">=":
        test = gap + 1 if holds else -gap
    elif holds == (relation == "!=") and dims.bounds(gap)[0] >= 0:
        test = gap
    else:
        return None
    if name is None or (name == "cat" and dims.bounds(test)[0] < 0):  # its zeros could have a negative size
        return None
    cx.pads_if[name] = test
    return statement.answer


def _is_real_tensor(item: object) -> bool:
    return type(getattr(item, "traced", None)) is TracedTensor


def widths_on_both_sides(cx: Context, test: Dim, widths: Shape) -> Shape:
    """The widths where `test` is at least 1, and zeros elsewhere."""
    test = cx.sizes.resolve(test)
    low, high = dims.bounds(test)

    def general(width: Dim) -> Dim | None:
        if width in (0, test):
            return dims.maximum(width, 0)
        if isinstance(multiple := width + test, int) and low >= 0 and high < multiple:  # the test is a remainder
            return dims.ceil_divide(test, multiple) * multiple - test
        return width * test if (low, high) == (0, 1) else None

    found = tuple(each for each in map(general, widths) if each is not None)
    if len(found) == len(widths):
        return found
    return widths if cx.decide(test, ">=", 1, BRANCH_ON_SIZE) else (0,) * len(widths)


def _statements(function: ast.FunctionDef) -> Iterator[tuple[int, _Statement]]:
    for node in ast.walk(function):
        if isinstance(node, ast.If) and not node.orelse and (body := _body(node, function)):
            test, answer = node.test, True
            while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                test, answer = test.operand, not answer
            operands = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
            if len(operands) < 3 and all(map(is_arithmetic, operands)):
                yield test.lineno, _Statement(answer, *body)


def _body(statement: ast.If, function: ast.FunctionDef) -> tuple[str, str | None] | None:
    """The variable and the function of its last line, if the lines before compute nothing that others read."""
    inside = set(map(id, ast.walk(statement)))
    outside = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and id(node) not in inside}
    *steps, last = statement.body
    for step in steps:
        match step:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name not in outside and _is_harmless(value):
                pass
            case _:
                return None
    if not isinstance(last, ast.Assign) or len(last.targets) != 1 or not isinstance(last.targets[0], ast.Name):
        return None
    name = last.targets[0].id
    match last.value:
        case ast.Subscript(value=ast.Name(id=source), slice=index) if source == name and _cuts_one_end(index):
            return name, None
        case ast.Call(args=[first, *others], keywords=keywords, func=called):
            padded, *joined = (first.elts if isinstance(first, ast.List | ast.Tuple) else None) or [first]
            arguments = [*joined, *others, *(each.value for each in keywords)]
            if getattr(padded, "id", None) == name and all(map(_is_harmless, arguments)):
                return name, ast.unparse(called)
    return None


def _is_harmless(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return is_arithmetic(node)
    parts = [node.func.value, *node.args, *(each.value for each in node.keywords)]
    return node.func.attr in _MAKING_ZEROS and all(map(_is_harmless, parts))


def _cuts_one_end(index: ast.expr) -> bool:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    match [each for each in parts if ast.unparse(each) not in (":", "...")]:
        case [ast.Slice(lower=None, upper=ast.expr() as end, step=None)]:
            return is_arithmetic(end)
    return False
