"""The one way into an audit, for Python and for the command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..runs.run import Progress
from ..runs.settings import Settings
from ..solvers.deadline import Deadline
from .case import Case
from .estimator.examples import Examples
from .prepare import AuditOptions, prepare
from .results import AuditResults
from .run import AuditRun
from .schedule import solve


def run_audit(
    estimator: Any,
    examples: Examples,
    options: AuditOptions,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None = None,
    on_prepared: Callable[[Case], None] = lambda _: None,
    progress: Progress = lambda *_: None,
) -> AuditResults:
    case, clean = prepare(estimator, examples, options, int(settings.seed))
    on_prepared(case)
    return solve(
        AuditRun(case, settings.effort, int(settings.seed), train_path), clean, settings, deadline, folder, progress
    )
