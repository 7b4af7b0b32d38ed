"""``flipbound demo``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from flipbound.cli.bounds import bound_files
from flipbound.cli.review import report, verify
from flipbound.cli.terminal import show, tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.output import failing_to_write, require_writable, write_whole

EVERY = 10  # every tenth row is a target


def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Folder for the two tables and the run.")] = Path(
        "flipbound-demo"
    ),
) -> None:
    """Run bounds, verify and report on Fisher's iris measurements."""
    require_writable(out / "train.csv")
    from sklearn.datasets import load_iris

    iris = load_iris(as_frame=True)
    table = iris.data.assign(species=iris.target_names[iris.target]).query("species != 'setosa'")
    is_target = table.index % EVERY == 0
    train, targets = out / "train.csv", out / "targets.csv"
    for path, rows in ((train, table[~is_target]), (targets, table[is_target])):
        _write_once(path, rows.to_csv(index_label="flower", lineterminator="\n").encode())

    tell("Two species of iris, four measurements each. How many wrong labels would change a flower's species?")
    tell(f"  flipbound bounds {train} {targets} --label species --id flower --out {out / 'run'}\n")
    bound_files(train, targets, TableOptions(label="species", id="flower"), Settings(), out / "run")
    show("")
    verify(out / "run")
    report(out / "run")


def _write_once(path: Path, content: bytes) -> None:
    with failing_to_write(path):
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and is not the demo's. Give --out another folder.")
    write_whole(path, content)
