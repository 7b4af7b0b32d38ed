"""The words that differ between audits: for what an attacker changes, and for what is changed by it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from flipbound._audit.case import Case
from flipbound.report.content import Nouns
from flipbound.report.flips import FLIPS, ONLY_LABELS


@dataclass(frozen=True)
class ThreatWords:
    nouns: Nouns
    title: str
    asked: str  # as in "how many ..."
    applied: str  # as in "a fresh fit ..."
    assumption: str
    editable: str = "the rows that can be edited"


FLIPPED = ThreatWords(
    nouns=FLIPS,
    title="Label-flip audit",
    asked="training labels must be flipped",
    applied="with these labels changed",
    assumption=ONLY_LABELS,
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
    assumption="A source is withdrawn by removing its rows. No row is added, and no label or feature is altered.",
    editable="the sources that can be withdrawn",
)
# By the threat's name, and whether sources are counted in place of rows.
THREATS = {("flip", False): FLIPPED, ("remove", False): REMOVED, ("flip", True): CORRUPTED, ("remove", True): WITHDRAWN}


@dataclass(frozen=True)
class SubjectWords:
    noun: str  # for what may change
    item: str  # for what it belongs to
    verb: str
    participle: str
    asked: str  # as in "before THIS model, trained again, ..."
    aim: str  # as in "no 3 flips can ..."
    title: str


DECISIONS = SubjectWords(
    "decision", "target", "change", "changed", "changes its decision", "give it its desired class", "a model"
)
COEFFICIENTS = SubjectWords(
    noun="coefficient",
    item="feature",
    verb="reverse",
    participle="reversed",
    asked="reverses a coefficient's sign",
    aim="reverse its coefficient's sign",
    title="a model's coefficients",
)


@dataclass(frozen=True)
class Wording:
    threat: ThreatWords
    subject: SubjectWords

    @classmethod
    def of(cls, case: Case) -> Wording:
        return cls(
            THREATS[case.record.threat, case.sources is not None],
            COEFFICIENTS if case.record.coefficients else DECISIONS,
        )

    @property
    def nouns(self) -> Nouns:
        return replace(self.threat.nouns, item=self.subject.item, aim=self.subject.aim)

    @property
    def question(self) -> str:
        return f"Question: how many {self.threat.asked} before THIS model, trained again, {self.subject.asked}?"

    @property
    def caveat(self) -> str:
        return f"The rows are one set that works, among others. They are not evidence that {self.nouns.no_blame}."
