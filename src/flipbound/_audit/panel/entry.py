"""The way into an audit of an unknown learner or of a list of models."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from flipbound._audit.case import Case
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.memory import affordable_threads
from flipbound._audit.panel.joint.prepare import prepare_joint
from flipbound._audit.panel.joint.results import JointResults
from flipbound._audit.panel.joint.run import JointRun
from flipbound._audit.panel.joint.schedule import run_joint
from flipbound._audit.panel.unknown.effort import PANEL_EFFORTS
from flipbound._audit.panel.unknown.prepare import prepare_unknown
from flipbound._audit.panel.unknown.schedule import run_unknown
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditRun
from flipbound._audit.schedule import complete_audit
from flipbound._audit.victims import UNKNOWN
from flipbound.errors import InputError, quoted
from flipbound.evidence.audit.threats import Flip
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


def is_panel(estimator: Any) -> bool:
    return isinstance(estimator, str | list | tuple)


def _require_flips_of_decisions(examples: Examples, options: AuditOptions) -> None:
    unsupported = {
        f"the threat {options.threat!r}": options.threat != Flip.name,
        "sources": examples.sources[0] is not None,
        "coefficients": options.features is not None,
    }
    if asked := [name for name, is_asked in unsupported.items() if is_asked]:
        raise InputError(
            "An audit of an unknown learner or a list of models counts the flipped labels that change a decision. "
            f"For {' and '.join(asked)}, audit one model at a time."
        )


def audit_panel(
    estimator: Any,
    examples: Examples,
    options: AuditOptions,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None,
    on_prepared: Callable[[Case], None],
    progress: Progress,
) -> AuditResults:
    _require_flips_of_decisions(examples, options)
    effort, seed = settings.effort, settings.seed
    if not isinstance(estimator, str):
        joint, fits = prepare_joint(estimator, examples, options, seed)
        on_prepared(joint)
        threads = (affordable_threads(*member, settings.threads) for member in zip(joint.members, fits, strict=True))
        settings = replace(settings, n_jobs=min(threads))
        units = partial(run_joint, fits=fits, progress=progress)
        return complete_audit(
            JointRun(joint, effort, seed, train_path), JointResults, units, settings, deadline, folder
        )
    if estimator != UNKNOWN:
        raise InputError(
            f"The model is the text {quoted(estimator)}. Give a classifier, a list of classifiers, or {UNKNOWN!r}."
        )
    case, panel = prepare_unknown(examples, options, PANEL_EFFORTS[effort], seed)
    on_prepared(case)
    settings = replace(settings, n_jobs=affordable_threads(case, panel, settings.threads))
    units = partial(run_unknown, panel=panel, progress=progress)
    return complete_audit(AuditRun(case, effort, seed, train_path), AuditResults, units, settings, deadline, folder)
