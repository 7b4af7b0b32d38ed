"""``flipbound sanitize``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from flipbound.cli.options import Train, table_options, with_groups
from flipbound.cli.terminal import show_table, tell
from flipbound.data.options import TableOptions
from flipbound.resilient import NEIGHBOURS, THRESHOLD


@with_groups(table=table_options)
def sanitize(
    train: Train,
    out: Annotated[Path, Option(metavar="FILE", help="New file to write, in the training file's format.")],
    table: TableOptions,
    k: Annotated[int, Option("--neighbours", "--k", metavar="K", help="How many other rows vote.")] = NEIGHBOURS,
    threshold: Annotated[float, Option(metavar="SHARE", help="Of them, needed to change a label.")] = THRESHOLD,
    scale: Annotated[bool, Option(help="Whether numeric columns count in units of their spread.")] = True,
) -> None:
    """Relabel rows that their nearest neighbours outvote.

    Copies the training file with those labels changed, and lists the changes as CSV.
    """
    from flipbound.data.files import from_files
    from flipbound.data.poison import require_copy, write_poisoned
    from flipbound.resilient.sanitize import run_sanitize

    require_copy(train, out)
    data = from_files(train, None, table)
    result = run_sanitize(data, k, threshold, scale)
    flips = dict(zip(result.changed.tolist(), result.codes[result.changed].tolist(), strict=True))
    write_poisoned(data, train, flips, out)
    for note in data.notes:
        tell(note)
    show_table(result.columns, result.rows())
    tell(f"{result} Wrote {out}.")
