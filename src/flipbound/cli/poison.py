"""``flipbound poison``."""

from pathlib import Path
from typing import Annotated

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
    """Copy the training file with one target's flips applied."""
    from flipbound.data.poison import write_poisoned
    from flipbound.loading import open_upper_bounds

    require_new(out)
    results = open_upper_bounds(run)
    item, data = results.find(target), results.dataset
    if results.run.train_path is None or data.source is None:
        raise InputError(
            f"{run} was saved from Python, so it has no training file to copy. flipbound explain --rows lists the "
            "rows to change."
        )
    if item.upper is None:
        raise InputError(f"The run has no set of flips for target {quoted(item.id)}. See flipbound explain for why.")
    if train is None:
        train = run / results.run.train_path
        if not train.is_file():
            raise InputError(f"The training file is no longer at {train}. Name it with --train.")
    flips = dict(zip(item.flips.tolist(), map(data.classes.index, item.new_labels), strict=True))
    write_poisoned(data, train, flips, out)
    who = "Some plane fits all its labels and" if results.question == "bounds" else "Trained on it, the model"
    show(
        f"Wrote {out} with {counted(item.upper, 'label')} flipped. {who} gives target {quoted(item.id)} "
        f"the class {quoted(item.desired)}."
    )
