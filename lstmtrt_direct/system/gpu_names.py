"""The names that users have for GPUs, as compute capabilities."""

import re

from .._errors import Error

TURING = "7.5"
RTX_DEFAULT_TARGETS = ("8.0", "8.6", "8.9", "12.0")

_BY_NAME = {
    r"turing|t4|rtx20\d\d.*|gtx16\d\d.*": (TURING,),
    r"ampere": ("8.0", "8.6"),
    r"a100|a30": ("8.0",),
    r"a2|a10g?|a16|a40|rtx30\d\d.*": ("8.6",),
    r"ada|l4|l40s?|rtx40[5-9]0.*": ("8.9",),
    r"hopper|h100|h200": ("9.0",),
    r"rtx50[5-9]0.*": ("12.0",),
}


def compute_capabilities(name: object) -> tuple[str, ...]:
    """Those of "8.6", 8.6, "sm_86", "Ampere" or "GeForce RTX 3090"."""
    plain = re.sub(r"nvidia|geforce|tesla|[\s_-]", "", str(name).lower())
    if number := re.fullmatch(r"(?:sm)?([5-9]|1\d)\.?(\d)", plain):
        return (f"{number[1]}.{number[2]}",)
    for pattern, capabilities in _BY_NAME.items():
        if re.fullmatch(pattern, plain):
            return capabilities
    raise Error(f"the GPU {name!r} is not one that is known by name; give its compute capability, such as 7.5 or 8.9")
