"""HTML and SVG as element trees, whose serialiser escapes every name for us."""

from xml.etree.ElementTree import Element

from .findings import printable


def tag(name: str, /, *content: Element | str, **attributes: object) -> Element:
    """An element holding text or other elements. In attribute names `_` stands for `-`, and `class_` for `class`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    element.text = printable("".join(part for part in content if isinstance(part, str)))
    element.extend(part for part in content if not isinstance(part, str))
    return element
