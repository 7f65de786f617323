"""What the user's code finds in `x.shape` for a dynamic axis.

TensorFlow gives None there, so `x.shape[1] == 1` would be false at every size, and `tf.zeros([x.shape[0], 8])` fail.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import tensorflow as tf

from ..config import is_keras_own

_SYMBOLIC_TENSOR = tf.__internal__.SymbolicTensor


class StaticShapes:
    """`size_of(tensor, axis)` takes the place of None."""

    def __init__(self, size_of: Callable[[Any, int], Any]) -> None:
        self._size_of, self.was_asked = size_of, False

    def size(self, tensor: Any, axis: int) -> Any:
        self.was_asked = True
        return self._size_of(tensor, axis)

    @contextmanager
    def given(self) -> Iterator[None]:
        """To the code that this thread runs. The caller holds the lock of `Keras.intercepted`."""
        thread, own = threading.get_ident(), tf.Tensor.shape.fget

        def shape(tensor: Any) -> Any:
            found = own(tensor)
            is_ours = _is_called_by_user() and threading.get_ident() == thread
            return _Shape(found, lambda axis: self.size(tensor, axis)) if is_ours and found.rank else found

        with patch.object(_SYMBOLIC_TENSOR, "shape", property(shape), create=True):
            yield


def as_tensor(tensor: Any, axis: int) -> Any:
    return tf.shape(tensor)[axis]


class Witness:
    """A size that only records whether it is compared with a number, which None would pass or fail for good."""

    def __init__(self) -> None:
        self.was_compared = False

    def _compared(self, other: object) -> bool:
        self.was_compared |= isinstance(other, int | float)
        return other is self

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _compared
    __hash__ = object.__hash__


class _Shape(tf.TensorShape):  # type: ignore[misc]
    def __init__(self, shape: Any, size: Callable[[int], Any]) -> None:
        super().__init__(shape)
        self._size = size

    def _sizes(self) -> list[Any]:
        return [self._size(axis) if size is None else size for axis, size in enumerate(super().as_list())]

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        if not _is_called_by_user():
            return found
        axes = range(self.rank)[key]
        if isinstance(axes, range):
            return _Shape(found, lambda at: self._size(axes[at]))
        return self._size(axes) if found is None else found

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sizes() if _is_called_by_user() else super().as_list())

    def as_list(self) -> Any:
        return self._sizes() if _is_called_by_user() else super().as_list()

    as_list.autograph_info__ = None  # type: ignore[attr-defined]  # or AutoGraph would rewrite it


def _is_called_by_user() -> bool:
    """Whether the function that asks was called by other code than the frameworks' and ours."""
    frame = sys._getframe(2)
    # AutoGraph makes every call on behalf of the code that it has rewritten.
    while frame.f_code.co_name in ("converted_call", "_call_unconverted") and frame.f_back:
        frame = frame.f_back
    module = str(frame.f_globals.get("__name__"))
    return not (is_keras_own(module) or module.startswith(__name__.partition(".")[0] + "."))
