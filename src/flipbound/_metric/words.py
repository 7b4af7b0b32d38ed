"""A metric's figures in plain words, for the terminal and for the page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flipbound._audit.audited import ONE, SEARCH, SEVERAL, UNKNOWN, AuditedModel
from flipbound._audit.results.report import NAMED_LEVEL, REFITS
from flipbound._audit.results.summary import model_lines, row_lines
from flipbound._audit.results.wording import STOPPING_RULE, Wording
from flipbound._metric.conclusions import BudgetFigures
from flipbound.errors import counted, quoted
from flipbound.evidence.metric.counts import NEEDS_LABELS, ModelMetric
from flipbound.report.budgets import share_of
from flipbound.report.content import Nouns, PageWords, Section
from flipbound.utils.phrases import aligned, bound_percent, percent

NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "changed": "share of decisions changed",
    "positive_rate": "positive rate",
    "rate_gap": "gap in the positive rate",
    "auc": "AUC",
}
# Whose figure it is, and what stands under the model's name.
WHOSE: dict[str, tuple[str, tuple[str, ...]]] = {
    ONE: ("THIS model", ()),
    SEARCH: ("THIS model", ("Every refit repeats its search. A proven limit holds whatever that chooses.",)),
    SEVERAL: ("ALL of these models", ("Each figure is that of the model which is harmed least.",)),
    UNKNOWN: ("an UNKNOWN linear learner", ("Each figure is that of the mean of those fits.",)),
}
CURE = "To see what a model with a proven limit would cost in accuracy, use tradeoff."
IN_WORDS = {"not proved": "nothing proved", "exact": "the same"}  # a proven limit, by its status
FEW_TARGETS = 30


@dataclass(frozen=True, eq=False)
class MetricWords:
    audited: AuditedModel
    metric: ModelMetric
    items: Sequence[BudgetFigures]

    @property
    def wording(self) -> Wording:
        return Wording.of(self.audited)

    @property
    def nouns(self) -> Nouns:
        return self.wording.nouns

    @property
    def name(self) -> str:
        return NAMES[self.metric.name]

    @property
    def past(self) -> str:
        return "over" if self.metric.sign > 0 else "under"

    @property
    def question(self) -> str:
        push, whose = "raise" if self.metric.sign > 0 else "lower", WHOSE[self.audited.record.victim][0]
        changes = f"{self.nouns.change_in_full}s"
        return f"Question: how far can ONE set of {changes} {push} the {self.name} of {whose}, trained again?"

    def changes(self, item: BudgetFigures) -> str:
        return counted(item.budget, self.nouns.change)

    def limit(self, figure: float | None) -> str:
        return "" if figure is None else bound_percent(figure, self.metric.sign)

    def about(self) -> list[str]:
        """Describe the model, and what the figure is measured on."""
        audited, metric, positive = self.audited, self.metric, quoted(self.audited.classes[self.metric.positive])
        on = counted(len(metric.clean), "target")
        if metric.name in NEEDS_LABELS and metric.labels is not None:
            on = counted(int((metric.labels >= 0).sum()), "labelled target")
        lines = [*model_lines(audited, WHOSE[audited.record.victim][1])]
        if metric.name == "changed":
            return [*lines, f"The decisions are those on {on}."]
        meaning = f" The positive class is {positive}." * (metric.name in ("positive_rate", "rate_gap"))
        return [*lines, f"Without any change, the {self.name} is {percent(self.items[0].clean)} on {on}.{meaning}"]

    def groups(self) -> Section | None:
        if (groups := self.metric.groups) is None or self.audited.record.victim == SEVERAL:
            return None
        rates, sizes = self.metric.rates(self.metric.clean), np.bincount(groups + 1)[1:]
        table = [("group", "targets", "positive rate")]
        for group in sorted(rates, key=lambda group: -rates[group]):
            table.append((quoted(self.audited.group_ids[group]), f"{sizes[group]:,}", percent(float(rates[group]))))
        notes = ["The gap is the highest of these rates less the lowest."]
        if small := int(((sizes > 0) & (sizes < FEW_TARGETS)).sum()):
            notes.append(f"In {counted(small, 'group')} of under {FEW_TARGETS} targets, a few decisions move it far.")
        return Section("The groups, without any change", notes, table)

    def table(self) -> list[tuple[str, ...]]:
        items, units = self.items, len(self.audited.source_ids or self.audited.row_ids)
        is_joint = any(item.one_by_one != item.proven for item in items)
        columns = {
            self.nouns.heading: [f"{item.budget:,}" for item in items],
            f"of the {self.nouns.unit}s": [share_of(item.budget, units) for item in items],
            "at random": [_cell(item.random) for item in items],
            "worst found": [percent(item.attacked) for item in items],
            "on fresh seeds": [_cell(item.fresh_seeds) for item in items],
            "proven limit": [IN_WORDS.get(item.status) or self.limit(item.proven) for item in items],
            "each alone": [self.limit(item.one_by_one) * is_joint for item in items],
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        return [tuple(columns), *zip(*columns.values(), strict=True)]

    def table_notes(self) -> list[str]:
        nouns, threat, headings = self.nouns, self.wording.threat, self.table()[0]
        meanings = {
            "at random": f"the mean after so many {threat.at_random.removesuffix(',')}. It is measured, not proved.",
            "worst found": "a fresh fit gave this after one chosen set.",
            "on fresh seeds": "the model is random, and this is the same set's mean with other seeds.",
            "proven limit": f"no set of so many {nouns.change}s takes the {self.name} {self.past} this.",
            "each alone": "the weaker limit if each decision had the whole budget to itself, as in audit.",
        }
        if all(item.status == "not proved" for item in self.items):
            del meanings["proven limit"]
        return [f"{heading.capitalize()}: {meanings[heading]}" for heading in headings if heading in meanings]

    def limits(self, items: Sequence[BudgetFigures] | None = None) -> list[str]:
        """Say where nothing is proved, or less than could be, and why."""
        by_reason: dict[tuple[bool, str], list[str]] = defaultdict(list)
        for item in items or self.items:
            if item.reason:
                by_reason[item.status == "not proved", item.reason].append(f"{item.budget:,}")
        lines = [
            f"At {', '.join(budgets)} {self.nouns.change}{'s' * (budgets != ['1'])} "
            f"{'nothing is proved' if is_void else 'more could be proved'}: {reason}."
            for (is_void, reason), budgets in by_reason.items()
        ]
        return lines + [CURE] * (self.metric.name != "auc" and any(is_void for is_void, _ in by_reason))

    def headline(self) -> str:
        last, is_cut = self.items[-1], any(item.status == "cut short" for item in self.items)
        return f"{'Unfinished: the work was cut short. ' * is_cut}{self.found(last)} {self.proved(last)}"

    def found(self, item: BudgetFigures) -> str:
        changes, clean = self.changes(item), percent(item.clean)
        if item.attacked == item.clean:
            return f"No set of {changes} was found that takes the {self.name} {self.past} {clean}."
        return f"One set of {changes} can take the {self.name} from {clean} to {percent(item.attacked)}."

    def proved(self, item: BudgetFigures) -> str:
        if item.proven is None or item.status == "not proved":
            return "No limit is proved."
        return (
            "None can do more."
            if item.status == "exact"
            else f"None can take it {self.past} {self.limit(item.proven)}."
        )

    def summary(self, failures: list[str]) -> str:
        lines = [self.question, *self.about(), *self.wording.scope, "", *aligned(self.table()), *self.table_notes()]
        if groups := self.groups():
            lines += ["", f"{groups.heading}:", *aligned(groups.table), *groups.paragraphs]
        return "\n".join([*lines, *([""] * bool(rest := [*self.limits(), *failures])), *rest])

    def explanation(self, item: BudgetFigures) -> str:
        lines = [self.question, *self.about(), "", f"{self.found(item)} {self.proved(item)}"]
        lines += [*self.wording.scope, *self.limits([item])]
        if len(item.flips):
            lines += [f"A fresh fit {self.wording.threat.applied} gave {percent(item.attacked)}:", ""]
            lines += [*row_lines(item, self.wording), "", self.wording.caveat]
        return "\n".join(lines)

    def page(self, values: bool, failures: list[str]) -> PageWords:
        audited, wording, limits = self.audited, self.wording, self.limits()
        assumptions = [
            wording.threat.assumption,
            "The attacker knows the training rows and the targets, and makes one set of changes for them all. A figure "
            "is about these targets: on other rows it may differ, as any measured figure does.",
            *(line for line in wording.victim.assumptions if line != STOPPING_RULE or not audited.record.vote),
            REFITS,
            *[f"The model in full: {audited.record.description}"] * values,  # its settings can hold cell values
        ]
        return PageWords(
            title=f"{wording.threat.title} of a model's {self.name}",
            headline=self.headline(),
            scope=wording.scope,
            question=self.question,
            caveat=wording.victim.caveat
            if audited.record.victim != SEVERAL
            else "Any single model may fare far worse.",
            details=[
                *self.about(),
                *(line if values else NAMED_LEVEL.sub("a level", line) for line in limits),
                *failures,
            ],
            assumptions=assumptions,
            nouns=self.nouns,
            sections=[groups] if (groups := self.groups()) else [],
            items_are_rows=False,
        )


def _cell(figure: float | None) -> str:
    return "" if figure is None else percent(figure)
