"""lstmtrt convert"""

from typing import Annotated

from typer import Option

from .flags import SourceFlags
from .verb import Result


def convert(
    source: SourceFlags, out: Annotated[str, Option("-o", "--out", metavar="FILE", help="The file to write.")]
) -> Result:
    """Write the portable file, which needs no framework."""
    from .console import text
    from .subject import Subject

    subject = Subject.read(source.task())
    subject.check_output(out)
    subject.model.save(out)
    return Result([text(f"Wrote {out}: {subject.model}")], {"path": out})
