"""A run of `audit_metric` as it is stored: an audit's data and proofs, and the evidence for each budget."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import msgspec

from flipbound._audit.audited import SEVERAL, AuditedModel
from flipbound._audit.ledger import AuditEntry, AuditRun
from flipbound.errors import VerificationError
from flipbound.evidence.audit.findings import Findings
from flipbound.evidence.audit.questions import AnyOtherClass, Question
from flipbound.evidence.metric.counts import NEEDS_LABELS, Direction, MetricName, ModelMetric
from flipbound.evidence.metric.limit import BudgetFinding
from flipbound.evidence.records import plain, read
from flipbound.runs.archive import Archive, packed

AT_BUDGET = "at_budget"  # the key of a budget's evidence in its file
PROOFS = "proofs"  # the name of an empty entry, which says that all proofs have been tried


@dataclass(frozen=True)
class MetricSettings:
    """What is asked, as run.json records it."""

    metric: MetricName
    direction: Direction
    budgets: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]

    def of(self, audited: AuditedModel) -> ModelMetric:
        parts = audited.prediction, audited.record.positive, audited.target_labels, audited.target_groups
        return ModelMetric(self.metric, self.direction, *parts)


@dataclass(frozen=True, eq=False)
class BudgetEntry(AuditEntry):
    found: BudgetFinding | None = None

    @classmethod
    def holding(cls, found: BudgetFinding, complete: bool) -> BudgetEntry:
        return cls(packed(Findings(complete).to_json() | {AT_BUDGET: plain(found)}), complete, (), found=found)


@dataclass(frozen=True, eq=False)
class MetricRun(AuditRun):
    question = "metric"

    inherited: ModelMetric | None = None  # a member is held to the metric of its list or search

    @cached_property
    def settings(self) -> MetricSettings:
        return read(self.method, MetricSettings)

    @cached_property
    def metric(self) -> ModelMetric:
        return self.inherited or self.settings.of(self.dataset)

    @property
    def found(self) -> list[BudgetFinding]:
        entries = (entry for _, entry in sorted(self.ledger.items()) if not entry.model)
        return [entry.found for entry in entries if isinstance(entry, BudgetEntry) and entry.found]

    def left(self, stage: str) -> dict[str, range]:
        """Return the budgets at which a stage is still to do, each as a batch of one, by the name of its entry."""
        budgets = (k for k in self.settings.budgets if self.allows_changes(k))
        return {name: range(k, k + 1) for k in budgets if not self.is_complete(name := f"{stage}-{k:07}")}

    def allows_changes(self, budget: int) -> bool:
        return budget > 0 and self.dataset.problem.threat.size > 0

    def member(self, model: int) -> MetricRun:
        own, metric = super().member(model), self.metric
        if self.dataset.record.victim == SEVERAL:  # each model of a list has decisions of its own to change
            metric = replace(metric, clean=own.dataset.prediction)
        return replace(self, dataset=own.dataset, ledger=own.ledger, on_keep=own.on_keep, inherited=metric)

    def models(self) -> list[MetricRun]:
        """Return the runs that proofs are made in: those of its members, or else itself."""
        return [self.member(number) for number in range(1, len(self.dataset.members) + 1)] or [self]

    @staticmethod
    def method_in_words(method: dict[str, Any] | None) -> dict[str, Any]:
        return {f"the {name.removesuffix('s')}": value for name, value in (method or {}).items()}

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> AuditedModel:
        audited = AuditRun.read(archive, manifest)
        settings = read(manifest["settings"]["method"], MetricSettings)
        if list(settings.budgets) != sorted(set(settings.budgets)) or not settings.budgets:
            raise ValueError("the budgets must rise")
        for model in (audited, *audited.members):
            any_change = AnyOtherClass if len(audited.classes) > 2 else Question
            if type(model.question) is not any_change or not model.open.all() or model.classes != audited.classes:
                raise ValueError("every target must be asked about any change of its decision")
            if settings.metric == "auc" and model.record.auc is None:
                raise ValueError("the AUC is not recorded")
        has_groups = audited.target_groups is not None and len(set(audited.target_groups.tolist()) - {-1}) > 1
        if (settings.metric in NEEDS_LABELS and audited.target_labels is None) or (
            settings.metric == "rate_gap" and not has_groups
        ):
            raise ValueError("the metric lacks the targets' labels or groups")
        return audited

    def _checked(self, content: bytes, data: Any, proofs: bool) -> AuditEntry:
        if AT_BUDGET not in data:
            return super()._checked(content, data, proofs)
        found = read(data[AT_BUDGET], BudgetFinding)
        if found.budget not in self.settings.budgets:
            raise VerificationError(f"there is no budget {found.budget}")
        found = found if proofs else replace(found, limit=None)
        found.check(self.dataset.problem, self.metric, self.lemmas)
        return BudgetEntry(content, self._parsed(data).complete, (), found=found)

    def _unchecked(self, content: bytes, data: Any) -> AuditEntry:
        if AT_BUDGET not in data:
            return super()._unchecked(content, data)
        return BudgetEntry(content, self._parsed(data).complete, (), found=read(data[AT_BUDGET], BudgetFinding))

    def merged(self, old: AuditEntry, new: AuditEntry) -> AuditEntry:
        """Keep the more harmful of two attacks, and the later of two limits: its lemmas have got at least as far."""
        if not (isinstance(old, BudgetEntry) and isinstance(new, BudgetEntry) and old.found and new.found):
            return super().merged(old, new)
        first, second = old.found.attack, new.found.attack
        return old if first and second and self.metric.sign * (first.figure - second.figure) > 0 else new
