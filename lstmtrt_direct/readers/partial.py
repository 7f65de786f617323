"""Weights that come with no graph or code give only their recurrent stack. Such a model is marked as partial."""

from ..schema import Builder, Model

_PARTIAL = (
    "the model is partial: it is the recurrent stack alone, since the file does not say how its other weights apply"
)


def mark_partial(builder: Builder) -> None:
    builder.note("changed", _PARTIAL)


def is_partial(model: Model) -> bool:
    return any(note.text == _PARTIAL for note in model.notes)
