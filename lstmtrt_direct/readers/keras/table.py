"""Which class translates which Keras layer."""

from collections.abc import Callable
from typing import TypeVar

from .layer import Layer

LAYERS: dict[str, type[Layer]] = {}
GROUPS: dict[str, list[str]] = {}

L = TypeVar("L", bound=type[Layer])


def translates(group: str, *kinds: str) -> Callable[[L], L]:
    def register(translation: L) -> L:
        for kind in kinds:
            if kind in LAYERS:
                raise ValueError(f"{kind} is translated twice")
            LAYERS[kind] = translation
            GROUPS.setdefault(group, []).append(kind)
        return translation

    return register


def in_each_rank(*patterns: str) -> list[str]:
    return [pattern.format(rank) for pattern in patterns for rank in (1, 2, 3)]
