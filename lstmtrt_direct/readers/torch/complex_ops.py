"""The ordinary ops, on complex tensors. Most act on the real and the imaginary parts one after the other."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..._errors import Unsupported
from ...schema import Value, compose
from ...schema.arrays import Complex
from .aten import fourier, layout
from .complex_tensor import COMPLEX_OF, REAL_OF, ComplexTensor, operand, result_like
from .constants import leaves, mapped
from .context import Context
from .table import TABLE
from .tensor import TracedTensor

# Applies an op to real tensors.
Apply: TypeAlias = Callable[[str, Sequence[Any], Mapping[str, Any]], Any]

_OF_THE_FIRST = """
    chunk col2im constant_pad_nd cumsum dropout empty_like gather im2col index index_select mean narrow neg roll select
    slice split split_with_sizes sum take_along_dim tril triu unbind unfold zero zeros_like cat concat concatenate stack
    fft_fftshift fft_ifftshift tensor_split hstack vstack new_zeros new_empty pad reflection_pad1d
    reflection_pad2d replication_pad1d replication_pad2d
"""
# The linear ops, with the positions and the keywords of the arguments that hold entries.
_LINEAR: dict[str, tuple[int | str, ...]] = {
    **dict.fromkeys(_OF_THE_FIRST.split(), (0, "tensors")),
    **{name: (0,) for name, entry in TABLE.items() if entry.group == layout.op.title},
    **dict.fromkeys(("add", "sub", "subtract", "rsub"), (0, 1, "other")),
    **dict.fromkeys(("copy", "fill", "full_like"), (0, 1, "src", "value", "fill_value")),
    **dict.fromkeys(("masked_fill", "index_put", "constant_pad_nd"), (0, 2, "value", "values")),
    **dict.fromkeys(("tensor", "as_tensor"), (0,)),
    **dict.fromkeys(("zeros", "empty"), ()),
    "full": (1, "fill_value"),
    "pad": (0, 3, "value"),
    "where": (1, 2, "input", "other"),
}
_BILINEAR = {"matmul", "mm", "bmm", "mv", "dot", "outer", "einsum"}


def _power(z: Complex, exponent: Any) -> Complex:
    if isinstance(exponent, Value) and exponent.array is not None and exponent.rank == 0:
        exponent = exponent.array.item()
    if not isinstance(exponent, int | float):
        raise Unsupported("a complex tensor's power is translated for a real number as the exponent")
    return z**exponent


_FORMULAS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("mul", "multiply"), operator.mul),
    **dict.fromkeys(("div", "divide", "true_divide"), operator.truediv),
    "abs": Complex.abs,
    "exp": Complex.exp,
    "log": Complex.log,
    "pow": _power,
    "reciprocal": lambda z: 1 / z,
    "sgn": lambda z: z / compose.where(z.abs().equal(0), 1.0, z.abs()),
    "sqrt": lambda z: z**0.5,
    "square": lambda z: z * z,
    "isnan": lambda z: ~(z.real.equal(z.real) & z.imag.equal(z.imag)),
    "ones_like": lambda z: Complex.of(z.builder, compose.full(z.builder, z.shape, 1.0)),
}


def is_complex_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    if name in TABLE and TABLE[name].group == fourier.op.title:
        return False
    return any(map(_is_complex, leaves((args, kwargs))))


def _is_complex(item: Any) -> bool:
    return isinstance(item, ComplexTensor | complex) or (isinstance(item, str) and item in REAL_OF)


def applied(cx: Context, apply: Apply, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    plain = name.removesuffix("_")
    if name in ("to", "type_as", "_to_copy", "cpu", "cuda", "float", "double"):
        return _converted(apply, name, args, kwargs)
    if plain in _LINEAR:
        real, imag = (_on_part(apply, name, part, args, kwargs) for part in ("real", "imag"))
        return args[0] if name != plain else _joined(real, imag)
    if name in ("norm", "linalg_norm", "linalg_vector_norm"):
        return apply(name, [applied(cx, apply, "abs", args[:1], {}), *args[1:]], kwargs)
    if name in ("var", "std"):
        variance = apply("add", [apply("var", [part, *args[1:]], kwargs) for part in (args[0].real, args[0].imag)], {})
        return variance if name == "var" else apply("sqrt", [variance], {})
    if name in _BILINEAR:
        return _multilinear(apply, name, args, kwargs)
    if plain not in _FORMULAS or any(each is not None for each in kwargs.values()):
        raise Unsupported("it has no translation for a complex tensor; call torch.view_as_real first")
    first, *others = (operand(cx, each) for each in args)
    like = next(each for each in args if isinstance(each, TracedTensor))
    result = result_like(like, _FORMULAS[plain](Complex.of(cx.builder, first), *others))
    return result if name == plain else applied(cx, apply, "copy_", [args[0], result], {})


def _on_part(apply: Apply, name: str, part: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    holders = _LINEAR[name.removesuffix("_")]

    def taken(item: Any, *, holds_entries: bool) -> Any:
        if isinstance(item, ComplexTensor) or (holds_entries and isinstance(item, complex)):
            return getattr(item, part)
        if isinstance(item, complex):
            raise Unsupported("a complex factor has no translation here; multiply by it first")
        if holds_entries and part == "imag" and item is not None:
            return apply("zeros_like", [item], {}) if isinstance(item, TracedTensor) else 0.0
        return REAL_OF.get(item, item) if isinstance(item, str) else item

    def argument(key: int | str, item: Any) -> Any:
        return mapped(item, lambda each: taken(each, holds_entries=key in holders))

    parts = [argument(position, item) for position, item in enumerate(args)]
    return apply(name, parts, {key: argument(key, item) for key, item in kwargs.items()})


def _joined(real: Any, imag: Any) -> Any:
    if isinstance(real, list | tuple):
        return type(real)(map(_joined, real, imag))
    return ComplexTensor(real, imag) if isinstance(real, TracedTensor) else real


def _converted(apply: Apply, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    x, *targets = args
    types = [each.dtype if isinstance(each, TracedTensor) else each for each in (*targets, *kwargs.values())]
    wanted = next((each for each in types if each in (*REAL_OF, *COMPLEX_OF)), x.dtype)
    if name in ("float", "double") or wanted not in REAL_OF:
        return apply("clone", [apply(name, [x.real, *targets], kwargs)], {})  # PyTorch drops the imaginary part too
    parts = (x.real, x.imag) if isinstance(x, ComplexTensor) else (x, apply("zeros_like", [x], {}))
    copy = wanted != x.dtype or name == "_to_copy" or bool(kwargs.get("copy"))
    return ComplexTensor(*(apply("to", [part, REAL_OF[wanted]], {"copy": copy}) for part in parts))


def _multilinear(apply: Apply, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ComplexTensor:
    """A product of sums is the sum of the products of their parts, each times a power of i."""
    count = sum(isinstance(each, ComplexTensor) for each in leaves((args, kwargs)))
    sums: list[Any] = [None, None]
    for choice in itertools.product((0, 1), repeat=count):
        chosen = iter(choice)

        def part(item: Any, chosen: Any = chosen) -> Any:
            return (item.real, item.imag)[next(chosen)] if isinstance(item, ComplexTensor) else item

        term, power = apply(name, *mapped((args, dict(kwargs)), part)), sum(choice)
        so_far = sums[power % 2]
        sums[power % 2] = term if so_far is None else apply("sub" if power % 4 > 1 else "add", [so_far, term], {})
    return ComplexTensor(*sums)
