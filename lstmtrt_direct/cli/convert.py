"""lstmtrt convert"""

from typing import Annotated

from typer import Option

from .flags import SourceFlags
from .verb import Result


def convert(
    source: SourceFlags, out: Annotated[str, Option("-o", "--out", metavar="FILE", help="The file to write.")]
) -> Result:
    """Save a model as a portable file, which opens with no framework.

    Example: lstmtrt convert model.ckpt-300 -o model.safetensors
    """
    from ..api.loaded_model import LoadedModel
    from .console import text

    loaded = LoadedModel.read(source.task())
    loaded.check_output(out)
    loaded.model.save(out)
    return Result([text(f"Wrote {out}: {loaded.model}")], {"path": out})
