"""The one way into an audit, for Python and for the command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from flipbound._audit.case import Case
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.panel.entry import audit_panel, is_panel
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditRun
from flipbound._audit.schedule import solve
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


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
    if is_panel(estimator):
        return audit_panel(estimator, examples, options, settings, deadline, folder, train_path, on_prepared, progress)
    case, clean = prepare(estimator, examples, options, int(settings.seed))
    on_prepared(case)
    return solve(
        AuditRun(case, settings.effort, int(settings.seed), train_path), clean, settings, deadline, folder, progress
    )
