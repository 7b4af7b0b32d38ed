"""The one way into `bounds`, for Python and for the command."""

from dataclasses import asdict
from pathlib import Path

from flipbound._bounds.algorithm1.options import RobustRange
from flipbound._bounds.results import BoundsResults
from flipbound._bounds.run import BoundsRun
from flipbound._bounds.schedule import solve
from flipbound.data.dataset import Dataset
from flipbound.runs.run import Progress, silently
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


def run_bounds(
    dataset: Dataset,
    method: RobustRange | None,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None = None,
    progress: Progress = silently,
) -> BoundsResults:
    """Without a ``method`` it is flipbound's own. With a ``folder``, the run is saved there and resumed from there."""
    run = BoundsRun(dataset, settings.effort, settings.seed, train_path, method=asdict(method) if method else None)
    return solve(run, settings, deadline, folder, progress)
