"""``flipbound transfer``."""

import flipbound

from ..data.output import require_writable, write_whole
from ..data.spreadsheet import csv_bytes, csv_text
from ..runs.settings import Settings
from .options import Folder, Jobs, Limit, Seed
from .terminal import progress_bar, show


def transfer(run: Folder, limit: Limit = None, seed: Seed = 0, jobs: Jobs = None) -> None:
    """See whether the flips of a bounds run move real learners.

    Retrains SGD with three losses after 0, r/4, r/2, r, 2r and 4r flips for each target.
    """
    from ..report.transfer import Transfer
    from ..runs.transfer import retrain_on

    settings = Settings(seed=seed, n_jobs=jobs)
    results = flipbound.load(run)
    require_writable(run / "transfer.csv")
    with progress_bar() as progress:
        result = Transfer(retrain_on(results, limit, settings, progress))
    show(str(result))
    write_whole(run / "transfer.csv", csv_bytes(csv_text(result.trials.columns, result.trials.itertuples(index=False))))
    result.plot(run / "transfer.png")
    show(f"\nWrote {run / 'transfer.csv'} and {run / 'transfer.png'}.")
