"""``flipbound transfer``."""

from typing import cast

import flipbound
from flipbound.cli.options import Folder, Jobs, Limit, Seed
from flipbound.cli.terminal import show
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_writable, write_whole
from flipbound.utils.progress import progress_bar
from flipbound.utils.spreadsheet import csv_bytes, csv_text


def transfer(run: Folder, limit: Limit = None, seed: Seed = 0, jobs: Jobs = None) -> None:
    """See whether the flips of a run move real learners.

    Takes a run of bounds, or of audit --model unknown. Retrains SGD with three losses after 0, r/4, r/2, r, 2r and
    4r flips for each target.
    """
    from flipbound.published.transfer.entry import run_transfer
    from flipbound.runs.results import Results

    settings = Settings(seed=seed, n_jobs=jobs)
    results = flipbound.load(run)
    require_writable(run / "transfer.csv")
    with progress_bar() as progress:
        result = run_transfer(cast(Results, results), limit, settings, progress)
    show(str(result))
    write_whole(run / "transfer.csv", csv_bytes(csv_text(result.trials.columns, result.trials.itertuples(index=False))))
    result.plot(run / "transfer.png")
    show(f"\nWrote {run / 'transfer.csv'} and {run / 'transfer.png'}.")
