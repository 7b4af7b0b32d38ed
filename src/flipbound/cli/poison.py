"""``flipbound poison``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..data.errors import InputError, counted, quoted
from .terminal import show


def poison(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    target: Annotated[str, Option(metavar="ID", help="The target's id, as in results.csv.")],
    out: Annotated[Path, Option(metavar="FILE", help="New file to write, in the training file's format.")],
    train: Annotated[Path | None, Option(metavar="FILE", help="The training file, if it or the run has moved.")] = None,
) -> None:
    """Copy the training file with one target's flips applied."""
    from ..data.poison import write_poisoned
    from ..runs.folder import RunFolder
    from ..runs.results import Results

    folder = RunFolder(run)
    stored = folder.read_ledger(folder.read_run(), proofs=False)  # the flips rest on a witness alone
    item = Results(stored).find(target)
    if stored.train_path is None:
        raise InputError(f"{run} was saved from Python, so it has no training file. Apply item.flips to y instead.")
    if train is None:
        train = (run / stored.train_path).resolve()
        if not train.is_file():
            raise InputError(f"The training file is no longer at {train}. Name it with --train.")
    write_poisoned(stored.dataset, train, item.flips, out)
    show(
        f"Wrote {out} with {counted(item.upper, 'label')} flipped. Some plane fits all its labels and gives "
        f"target {quoted(item.id)} the class {quoted(item.desired)}."
    )
