"""Read what is asked of a metric, and fit the user's models on the clean labels."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral
from typing import Any, get_args

import numpy as np
import pandas as pd

from flipbound._audit.audited import joint_record
from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.subjects import WholeModel
from flipbound._audit.families.base import Family
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.run import family_of, single_family
from flipbound._metric.figures import figure_of
from flipbound._metric.ledger import MetricSettings
from flipbound.data.cells import plain, text
from flipbound.data.roles import TARGET_GROUPS, TARGET_LABELS
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.evidence.metric.counts import NEEDS_LABELS, MetricName
from flipbound.runs.settings import Settings

HARMFUL = {"accuracy": "down", "balanced_accuracy": "down", "auc": "down", "changed": "up", "rate_gap": "up"}
DEFAULT_BUDGETS = ("0.1%", "0.5%", "1%")
PERCENTAGE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*")
MOST_GROUPS = 60


@dataclass(frozen=True)
class MetricOptions:
    """What is asked, as the user gave it. The fields are `flipbound.audit_metric`'s parameters."""

    metric: Any = "accuracy"
    budget: Any = None
    direction: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str) or self.metric not in get_args(MetricName):
            raise InputError(
                f"The metric {quoted(self.metric)} is unknown. Choose one of {', '.join(get_args(MetricName))}."
            )
        if not isinstance(self.direction, str | None) or self.direction not in (None, "down", "up"):
            raise InputError(f"The direction is {quoted(self.direction)}. Give 'down' or 'up'.")
        if self.direction is None and self.metric not in HARMFUL:
            raise InputError(
                "Either way may harm the positive rate. Give direction (--direction): 'up' for more targets in the "
                "positive class, or 'down' for fewer."
            )
        if (self.metric, self.direction) == ("changed", "down"):
            raise InputError(
                "The share of decisions changed starts at 0, so it cannot go down. Leave out the direction."
            )
        self.budgets(1)

    def budgets(self, units: int) -> list[int]:
        """Return the budgets, rising. A percentage is of so many rows or sources, rounded down but at least 1."""
        given = DEFAULT_BUDGETS if self.budget is None else self.budget
        given = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not given:
            raise InputError("The list of budgets is empty. Give a number of changes, or leave it out.")
        return sorted({_changes(each, units) for each in given})


def _changes(budget: Any, units: int) -> int:
    if isinstance(budget, str) and (share := PERCENTAGE.fullmatch(budget)):
        return max(int(Fraction(share[1]) * units / 100), int(float(share[1]) > 0))
    if isinstance(budget, str) and budget.strip().isdecimal():
        return int(budget)
    if not isinstance(budget, Integral) or isinstance(budget, bool) or budget < 0:
        raise InputError(
            f"The budget is {quoted(plain(budget))}. Give a whole number of changes, or a percentage such as '0.5%'."
        )
    return int(budget)


def prepared(
    estimator: Any, examples: ModelInput, options: AuditOptions, asked: MetricOptions, settings: Settings
) -> tuple[Family, MetricSettings]:
    """Fit the model, or each of a list, and settle the question."""
    groups, group_ids, notes = _groups(examples, asked.metric)
    _require_answerable(examples, options, asked.metric)
    budgets = asked.budgets(len(examples.sources[1] or examples.y))
    budgets = sorted({min(k, options.up_to or k) for k in budgets})
    question = MetricSettings(asked.metric, asked.direction or HARMFUL[asked.metric], tuple(budgets))  # type: ignore[arg-type]
    options = replace(options, subject=WholeModel(), up_to=max(budgets[-1], 1))
    examples = replace(examples, notes=(*examples.notes, *notes))

    def with_auc(family: Family) -> Family:
        auc = figure_of(question.of(family.audited), family.clean.predict_targets()) if asked.metric == "auc" else None
        return replace(family, audited=family.audited.recording(auc=auc))

    if isinstance(estimator, list | tuple):
        family = _as_one([with_auc(each) for each in _listed(estimator, examples, options, settings)], question)
    else:
        family = with_auc(family_of(estimator, examples, options, settings))
    return replace(family, audited=replace(family.audited, target_groups=groups, group_ids=group_ids)), question


def _listed(estimators: Any, examples: ModelInput, options: AuditOptions, settings: Settings) -> Iterable[Family]:
    if not estimators:
        raise InputError("The list of models is empty. Give one or more classifiers.")
    for number, estimator in enumerate(estimators, 1):
        try:
            yield single_family(*prepare(estimator, examples, options, settings.seed), settings)
        except InputError as error:
            raise InputError(f"Model {number} of the list: {error}") from error.__cause__


def _as_one(members: list[Family], question: MetricSettings) -> Family:
    """Join a list's models. The first one's rows stand for them all."""
    first, audited = members[0], [member.audited for member in members]
    record = replace(joint_record(audited), question=first.audited.record.question, threat=first.audited.record.threat)
    if question.metric == "auc":
        record = replace(record, auc=question.of(first.audited).least_harmed(each.record.auc or 0 for each in audited))
    joined = replace(first.audited, model=record.to_json()).with_candidates(audited)
    return Family(joined, first.clean, first.effort, first.seed, members)


def _require_answerable(examples: ModelInput, options: AuditOptions, metric: str) -> None:
    labels = examples.roles.get(TARGET_LABELS)
    if metric in NEEDS_LABELS and labels is None:
        raise InputError(
            f"The metric {metric!r} needs the targets' true labels. Give target_labels, or give the command a file of "
            "targets that has the label column. 'changed' and 'positive_rate' need none."
        )
    if metric == "auc" and labels is not None and len(set(labels.tolist()) - {-1}) < 2:
        raise InputError("All labelled targets are of one class, so they have no AUC. Add targets of another class.")
    if metric in ("positive_rate", "rate_gap") and len(examples.classes) > 2 and options.pos_label is None:
        raise InputError(
            f"With {len(examples.classes):,} classes none is the positive one. Name it with pos_label (--pos-label): "
            f"one of {listing(examples.classes)}."
        )


def _groups(examples: ModelInput, metric: str) -> tuple[np.ndarray | None, tuple[Any, ...], list[str]]:
    """Return each target's group as a position among the groups' ids, with -1 for a gap; those ids; and notes."""
    cells = examples.roles.get(TARGET_GROUPS)
    if (cells is None) == (metric == "rate_gap"):
        raise InputError(
            "The metric 'rate_gap' compares groups of targets. Give each target's group in groups (--by)."
            if cells is None
            else "Only 'rate_gap' compares groups. Leave out groups (--by), or give only one group's targets."
        )
    if cells is None:
        return None, (), []
    codes, ids = pd.factorize(np.array([plain(cell) if text(cell) else None for cell in cells], object))
    if not 2 <= len(ids) <= MOST_GROUPS:
        raise InputError(
            f"The targets are in {counted(len(ids), 'group')} ({listing(ids)}), and a gap needs from 2 to "
            f"{MOST_GROUPS}. Give a column of a few groups, such as age bands in place of ages."
        )
    gaps = int((codes < 0).sum())
    return (
        codes.astype(np.int64),
        tuple(ids),
        [f"The gap leaves out {counted(gaps, 'target')} in no group."] * bool(gaps),
    )
