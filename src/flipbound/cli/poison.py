"""``flipbound poison``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from flipbound.cli.options import Folder, TargetId
from flipbound.cli.terminal import show
from flipbound.errors import InputError, counted, quoted
from flipbound.utils.output import require_new


def poison(
    run: Folder,
    target: TargetId,
    out: Annotated[Path, Option(metavar="FILE", help="New file to write, in the training file's format.")],
    train: Annotated[Path | None, Option(metavar="FILE", help="The training file, if it or the run has moved.")] = None,
) -> None:
    """Copy the training file with one target's or budget's labels flipped, or its rows removed."""
    from flipbound.data.poison import write_poisoned, write_without
    from flipbound.loading import open_upper_bounds

    require_new(out)
    results = open_upper_bounds(run)
    item = results.find(target)
    data: Any = results.dataset
    if results.run.train_path is None or data.source is None:
        raise InputError(
            f"{run} was saved from Python, so it has no training file to copy. flipbound explain --rows lists the "
            "rows to change."
        )
    if (outcome := results._trained_on(target)) is None:
        raise InputError(f"The run has no set of rows for {quoted(target)}. See flipbound explain for why.")
    if train is None:
        train = run / results.run.train_path
        if not train.is_file():
            raise InputError(f"The training file is no longer at {train}. Name it with --train.")
    nouns = results._nouns
    if nouns.relabels:
        flips = dict(zip(item.flips.tolist(), map(data.classes.index, item.new_labels), strict=True))
        write_poisoned(data, train, flips, out)
        change = f"{counted(len(flips), 'label')} flipped"
    else:
        write_without(data, train, item.flips, out)
        change = f"{counted(len(item.flips), 'row')} removed"
    if nouns.unit == "source":
        change += f", from {counted(len(set(data.sources[item._rows].tolist())), 'source')}"
    show(f"Wrote {out} with {change}. {outcome}")
