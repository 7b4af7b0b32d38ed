"""``flipbound reproduce``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from flipbound.cli.options import Effort, Jobs, Names, Seed, names, table_options, with_groups
from flipbound.cli.running import as_private_as_inputs
from flipbound.cli.terminal import show, tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError, listing
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_writable, write_whole
from flipbound.utils.progress import progress_bar

Data = Annotated[Path | None, Option(metavar="FOLDER", help="With the files that docs/reference/data.md lists.")]
Out = Annotated[Path, Option(metavar="FOLDER", help="For the tables and figures.")]
MARK = ".flipbound-experiment"

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Run a paper's experiments again.")


@app.command()
@as_private_as_inputs
def resilient(
    out: Out,
    data: Data = None,
    sets: Annotated[int, Option(metavar="N", min=1, help="Random data sets, and subsets of Arrhythmia.")] = 20,
    draws: Annotated[int, Option(metavar="N", min=1, help="Attacks on each set at each budget, in Figure 4.")] = 5,
    seed: Seed = 0,
) -> None:
    """Figures 3 and 4 and Table 3 of Resilient Linear Classification."""
    from flipbound.published.experiments.tampering import reproduce

    Settings(seed=seed)
    _require_folder(out)
    write_whole(out / MARK, b"")
    if data is None:
        tell("Table 3 is left out: it needs arrhythmia.csv, in the folder that --data names.")
    with progress_bar() as progress:
        tables = reproduce(data, out, sets, draws, seed, progress)
    show("\n".join([*tables, f"The figures are in {out}."]))


@app.command()
@as_private_as_inputs
@with_groups(table=table_options)
def robustrange(
    out: Out,
    table: TableOptions,
    data: Data = None,
    quick: Annotated[bool, Option("--quick", help="Use two small sets that scikit-learn bundles.")] = False,
    train: Annotated[Path | None, Option(metavar="FILE", help="Use your own table, with the options for it.")] = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="Its labelled test rows. Default: a tenth.")] = None,
    sets: Annotated[Names, Option(metavar="NAMES", help="Only these, such as letter,sst-bow.")] = None,
    sample: Annotated[
        str | None,
        Option(metavar="A,B,C", help="Targets for our bounds, for the comparisons, and for all pairs of losses."),
    ] = None,
    effort: Effort = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """RobustRange's five experiments, for its method and ours. The same command resumes them."""
    from flipbound.published.experiments.flips import reproduce
    from flipbound.published.experiments.sets import ENCODER, EvaluationSet, Sample, paper_sets, quick_sets

    settings = Settings(effort, seed, jobs)
    sources = (paper_sets(data, table.embedding or ENCODER) if data else {}) | (quick_sets() if quick else {})
    sources |= {"yours": EvaluationSet(train, test, table)} if train else {}
    if not sources:
        raise InputError("Pass --quick, --data FOLDER or --train FILE.")
    if unknown := [name for name in names(sets) if name not in sources]:
        raise InputError(f"There is no set {listing(unknown)}. Choose from {', '.join(sources)}.")
    sources = {name: sources[name] for name in names(sets) or sources}
    if absent := [s.train for s in sources.values() if isinstance(s.train, Path) and not s.train.is_file()]:
        raise InputError(f"{absent[0]} is missing. docs/reference/data.md says where to get it; --sets picks others.")
    if sample is not None:
        counts = [int(count) if count.isdecimal() else -1 for count in names([sample])]
        if len(counts) != 3 or min(counts[:2]) < 1 or counts[2] < 0:
            raise InputError("Give --sample three numbers of targets, as in 32,16,4. Only the last may be 0.")
        sources = {name: replace(source, sample=Sample(*counts)) for name, source in sources.items()}
    _require_folder(out)
    for note in sources["yours"].load(seed).notes if "yours" in sources else ():
        tell(note)
    write_whole(out / MARK, b"")
    with progress_bar() as progress:
        tables = reproduce(sources, out, settings, progress)
    show("\n".join([*tables, f"The figures and runs are in {out}."]))


def _require_folder(out: Path) -> None:
    """Tables and figures are written over, so the folder must be new or an earlier experiment's."""
    require_writable(out / MARK)
    if out.exists() and not (out / MARK).exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} holds other files. Give --out a new or empty folder.")
