"""What the text of the model's code says of the line that is running, where its bytecode would not tell."""

import ast
import linecache
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_ARITHMETIC = (
    ast.BinOp, ast.operator, ast.USub, ast.UnaryOp, ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Tuple,
    ast.List, ast.Load,
)  # fmt: skip


def found_at(frame: FrameType, find: Callable[[ast.FunctionDef], Iterable[tuple[int, T]]]) -> T | None:
    """What `find` gives for the frame's line, when it is shown the frame's function."""
    code = frame.f_code
    found: dict[int, T] = _by_line(
        "".join(linecache.getlines(code.co_filename)), code.co_name, code.co_firstlineno, find
    )
    return found.get(frame.f_lineno)


@lru_cache(256)
def _by_line(
    source: str, name: str, line: int, find: Callable[[ast.FunctionDef], Iterable[tuple[int, Any]]]
) -> dict[int, Any]:
    function = _functions(source).get((name, line))
    return dict(find(function)) if function else {}


@lru_cache(16)
def _functions(source: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """By name and first line, so that a file which has changed since it was imported is seldom taken for the code."""
    try:
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:  # a notebook's cell may hold magics
        return {}
    return {(each.name, min([each.lineno, *(x.lineno for x in each.decorator_list)])): each for each in functions}


def resolved(dotted: str, frame: FrameType) -> Any:
    first, *others = dotted.split(".")
    return reduce(lambda item, name: getattr(item, name, None), others, frame.f_globals.get(first))


def is_arithmetic(node: ast.AST) -> bool:
    """Whether an expression does no more than read sizes and compute with them."""
    match node:
        case ast.Call(func=ast.Attribute(attr="size") | ast.Name(id="len")):
            pass
        case _ if not isinstance(node, _ARITHMETIC):
            return False
    return all(map(is_arithmetic, ast.iter_child_nodes(node)))
