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
    """What `find` gives for the frame's line, when it is shown each function of the frame's file."""
    found: dict[int, T] = _by_line("".join(linecache.getlines(frame.f_code.co_filename)), find)
    return found.get(frame.f_lineno)


@lru_cache(64)
def _by_line(source: str, find: Callable[[ast.FunctionDef], Iterable[tuple[int, Any]]]) -> dict[int, Any]:
    try:
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:  # the file has changed since it was imported, or is a notebook's cell
        return {}
    return dict(pair for function in functions for pair in find(function))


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
