"""lstmtrt migrate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .flags import BuildFlags, SkipVerifying, parsed_facts
from .verb import Result


def migrate(
    models: Annotated[str, Argument(metavar="MANIFEST.toml|FOLDER", help="A list of models, or a folder to search.")],
    options: BuildFlags,
    facts: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="State something for every model, such as start_token=1."),
    ] = None,
    out: Annotated[str, Option("-o", "--out", metavar="FOLDER", help="Where the plans and the report go.")] = "engines",
    jobs: Annotated[
        int | None, Option("-j", "--jobs", min=1, metavar="N", help="The number of models to build at once.")
    ] = None,
    timeout: Annotated[int | None, Option(min=1, metavar="SECONDS", help="Give up on a model after this long.")] = None,
    force: Annotated[bool, Option("--force", help="Also rebuild the plans that are up to date.")] = False,
    no_verify: SkipVerifying = False,
) -> Result:
    """Build and verify many models in parallel.

    Example: lstmtrt migrate old_models/ --shape batch=1:8:64 -o engines
    """
    from ..api.migration.batch import Batch
    from ..api.migration.listing import list_models
    from .console import metering
    from .migration_summary import summarise

    flags = options.options() | ({"verify": False} if no_verify else {})
    flags |= {"facts": parsed_facts(facts)} if facts else {}
    listing = list_models(Path(models), Path(out), flags)
    with metering() as meter:
        outcomes = Batch(listing.tasks, Path(out), meter).run(jobs, timeout, force)
    return summarise(outcomes, listing, Path(out))
