"""``flipbound demo``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from flipbound.cli.terminal import tell
from flipbound.errors import InputError
from flipbound.utils.output import failing_to_write, require_writable, write_whole

EVERY = 10  # every tenth row is a target


def demo(
    context: typer.Context,
    out: Annotated[Path, Option(metavar="FOLDER", help="Folder for the two tables and the runs.")] = Path(
        "flipbound-demo"
    ),
) -> None:
    """Run bounds and an audit on Fisher's iris measurements, and write their reports."""
    require_writable(out / "train.csv")
    from sklearn.datasets import load_iris

    iris = load_iris(as_frame=True)
    table = iris.data.assign(species=iris.target_names[iris.target]).query("species != 'setosa'")
    is_target = table.index % EVERY == 0
    train, targets = out / "train.csv", out / "targets.csv"
    for path, rows in ((train, table[~is_target]), (targets, table[is_target])):
        _write_once(path, rows.to_csv(index_label="flower", lineterminator="\n").encode())

    def run(*words: str | Path) -> None:
        arguments = list(map(str, words))
        tell(f"\n  flipbound {shlex.join(arguments)}\n")
        if status := context.find_root().command.main(arguments, standalone_mode=False):
            raise typer.Exit(status)

    tables = train, targets, "--label", "species", "--id", "flower"
    tell("Two species of iris, four measurements each. How many wrong labels would change a flower's species?")
    tell("First, for any linear classifier:")
    run("bounds", *tables, "--out", out / "run")
    run("verify", out / "run")
    run("report", out / "run")
    tell("\nNow for one model, a logistic regression:")
    run("audit", *tables, "--model", "logistic", "--out", out / "audit")
    run("report", out / "audit")


def _write_once(path: Path, content: bytes) -> None:
    with failing_to_write(path):
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and is not the demo's. Give --out another folder.")
    write_whole(path, content)
