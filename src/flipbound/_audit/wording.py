"""The words that differ between audits: for what an attacker changes, and for what is changed by it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from flipbound._audit.case import Case
from flipbound._audit.victims import VICTIMS, VictimWords
from flipbound.report.content import Nouns
from flipbound.report.flips import FLIPS, ONLY_LABELS


@dataclass(frozen=True)
class ThreatWords:
    nouns: Nouns
    title: str
    asked: str  # as in "how many ..."
    applied: str  # as in "a fresh fit ..."
    assumption: str
    at_random: str  # what the yardstick's changes are
    editable: str = "the rows that can be edited"


FLIPPED = ThreatWords(
    nouns=FLIPS,
    title="Label-flip audit",
    asked="training labels must be flipped",
    applied="with these labels changed",
    assumption=ONLY_LABELS,
    at_random="random flips",
)
REMOVED = ThreatWords(
    nouns=Nouns(
        "removal",
        "row removal",
        "removing",
        "row",
        "remove",
        participle="removed",
        heading="rows removed",
        no_blame="any row is wrong",
    ),
    title="Row-removal audit",
    asked="training rows must be removed",
    applied="without these rows",
    assumption="Training rows are only removed. No row is added, and no label or feature is altered.",
    at_random="random removals",
    editable="the rows that can be removed",
)
CORRUPTED = ThreatWords(
    nouns=Nouns(
        change="corrupted source",
        change_in_full="corrupted source",
        changing="corrupting",
        changed="source",
        remedy="relabel",
        participle="corrupted",
        heading="sources corrupted",
        unit="source",
        no_blame="any source is corrupt",
    ),
    title="Corrupt-source audit",
    asked="sources of training rows must be corrupted",
    applied="with these labels changed",
    assumption=(
        "Whoever corrupts a source may set any of its labels. No row is added or removed, and no feature is altered."
    ),
    at_random="random sources, each with all its labels flipped,",
    editable="the sources that can be edited",
)
WITHDRAWN = ThreatWords(
    nouns=Nouns(
        change="withdrawn source",
        change_in_full="withdrawn source",
        changing="withdrawing",
        changed="source",
        remedy="remove",
        participle="withdrawn",
        heading="sources withdrawn",
        unit="source",
        no_blame="any source is wrong",
    ),
    title="Withdrawn-source audit",
    asked="sources of training rows must be withdrawn",
    applied="without these rows",
    assumption="A source may withdraw any of its rows. No row is added, and no label or feature is altered.",
    at_random="random sources, each withdrawn whole,",
    editable="the sources that can be withdrawn",
)
# By the threat's name, and whether sources are counted in place of rows.
THREATS = {("flip", False): FLIPPED, ("remove", False): REMOVED, ("flip", True): CORRUPTED, ("remove", True): WITHDRAWN}


@dataclass(frozen=True)
class SubjectWords:
    noun: str  # for what may change
    verb: str
    asked: str  # as in "before THIS model, trained again, ..."
    title: str
    none_needed: str  # why, if nothing is left to change
    nouns: dict[str, str] = field(default_factory=dict)  # the fields of `Nouns` that it sets


DECISIONS = SubjectWords(
    noun="decision",
    verb="change",
    asked="changes its decision",
    title="a model",
    none_needed="the model already gives every target its desired class",
)
COEFFICIENTS = SubjectWords(
    noun="coefficient",
    verb="reverse",
    asked="reverses a coefficient's sign",
    title="a model's coefficients",
    none_needed="every coefficient is 0, and has no sign to reverse",
    nouns={
        "item": "feature",
        "aim": "reverse its coefficient's sign",
        "reach": "become",
        "broken": "reversed",
        "settled": "a coefficient of 0",
        "settled_briefly": "no sign",
    },
)


FROZEN = (
    "This is about training only the last model again: its features, tuned settings, calibration and cut-off are "
    "frozen as they were on the clean rows."
)
WEIGHTED = "This counts rows, not subjects: a row is one change, however many subjects its weight stands for."


@dataclass(frozen=True)
class Wording:
    threat: ThreatWords
    subject: SubjectWords
    victim: VictimWords
    scope: list[str]  # sentences that stand beside the numbers

    @classmethod
    def of(cls, case: Case) -> Wording:
        return cls(
            THREATS[case.record.threat, case.sources is not None],
            COEFFICIENTS if case.record.coefficients else DECISIONS,
            VICTIMS[case.record.victim],
            [FROZEN] * case.record.frozen + [WEIGHTED] * (case.is_weighted and case.sources is None),
        )

    @property
    def nouns(self) -> Nouns:
        return replace(self.threat.nouns, **self.subject.nouns)

    @property
    def question(self) -> str:
        return "Question: " + self.victim.question.format(changes=self.threat.asked, outcome=self.subject.asked)

    @property
    def caveat(self) -> str:
        unit, no_blame = self.nouns.unit, self.nouns.no_blame
        return f"The {unit}s are one set that works, among others. They are not evidence that {no_blame}."
