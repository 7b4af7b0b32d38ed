"""The words that differ between audits: for the threat, for the question, and for whom it is about."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from flipbound._audit.audited import ONE, SEARCH, SEVERAL, UNKNOWN, AuditedModel
from flipbound._audit.results.decision import Decision
from flipbound.errors import quoted
from flipbound.evidence.audit.questions import AnyOtherClass, Question, Sign, Significance
from flipbound.report.content import ItemColumn, Nouns, UserText
from flipbound.report.flips import FLIPS, ONLY_LABELS

RETRAINING = (
    "is trained again from scratch, with the same settings, seed and weights. Its settings are not tuned again "
    "unless it does so itself, as a search does."
)
STOPPING_RULE = (
    "A lower bound covers every fit that meets the solver's own stopping rule. It says nothing of a fit that runs "
    "out of iterations. Every fit that this audit made was checked against that rule."
)


@dataclass(frozen=True)
class VictimWords:
    question: str  # from the threat's {changes} and the subject's {outcome}
    fits: str  # as in "... with these labels changed gave it the class"
    trained: str  # as in "trained on it, ... gives the target the class"
    caveat: str
    assumptions: tuple[str, ...]
    title: str = ""  # as in "audit of ...", where it is not the subject's
    notes: tuple[str, ...] = ()  # under the model's name, wherever that is shown
    verified: tuple[str, ...] = ()  # what `verify` adds
    is_one_model: bool = False


ONE_MODEL = VictimWords(
    question="how many {changes} before THIS model, trained again, {outcome}?",
    fits="A fresh fit",
    trained="the model",
    caveat="This is about one model and its training procedure. Another model on the same rows may differ widely.",
    assumptions=(f"The model {RETRAINING}", STOPPING_RULE),
    is_one_model=True,
)
VICTIMS: dict[str, VictimWords] = {
    ONE: ONE_MODEL,
    SEARCH: replace(ONE_MODEL, notes=("Every refit repeats its search. A lower bound holds whatever that chooses.",)),
    SEVERAL: VictimWords(
        question="how many {changes}, in one set, before ALL of these models give a target its desired class?",
        fits="A fresh fit of each model",
        trained="each model",
        caveat="A target counts as safe while one of the models holds out. Any single one may need far fewer flips.",
        assumptions=(f"Each model {RETRAINING}", STOPPING_RULE),
        title="several models",
        notes=(
            "A lower bound is the highest that is proved for any one model, in fits that converge. A decision and "
            "its score are those of the first model that has to be changed.",
        ),
        verified=("Each lower bound is proved of one of the models, and each set was confirmed on them all.",),
    ),
    UNKNOWN: VictimWords(
        question="how many {changes} before an UNKNOWN linear learner, trained on them, {outcome}?",
        fits="Each of the panel's fresh fits",
        trained="each of the panel's fits",
        caveat=(
            "Nothing is proved of an unknown learner. The numbers are about a panel of fits that stands in for it, "
            "and any one learner may need far fewer flips, or withstand these."
        ),
        assumptions=(
            "The learner is linear, and is trained from scratch on the encoded features. One with a much stronger "
            "penalty, class weights, another cut-off or unscaled features is unlike the panel.",
        ),
        title="an unknown linear learner",
        notes=(
            "Each set moved all of those fits, which also chose its size; transfer tries it on others. A decision and "
            "its score are the least favourable to the desired class that the panel gave.",
        ),
        verified=("The refits are those of the panel that chose the sets. Nothing is proved of an unknown learner.",),
    ),
}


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


class DecisionWords:
    """The words for a question about decisions. Another question overrides those that differ."""

    noun = "decision"  # for what may change
    verb = "change"
    asked = "changes its decision"  # as in "before THIS model, trained again, ..."
    title = "a model"
    chance = "probability"  # what an item's is called
    none_needed = "the model already gives every target its desired class"
    nouns: ClassVar[dict[str, str]] = {}  # the fields of `Nouns` that it sets
    assumptions: tuple[str, ...] = ()

    def outcomes(self, audited: AuditedModel) -> tuple[Any, ...]:
        """Name what a target's prediction can be."""
        return audited.classes

    def settled_outcome(self, outcome: Any) -> Any:
        """Name the outcome of a target that needs no change."""
        return outcome

    def legend(self, audited: AuditedModel) -> list[str]:
        return []

    def columns(self) -> list[ItemColumn[Decision]]:
        """List what a table shows of each item, beside its id and its interval."""
        return [ItemColumn("Decision", lambda item: item.prediction), ItemColumn("Desired", lambda item: item.desired)]

    def cells(self, item: Decision) -> list[str]:
        """Give the cells of `columns` as a terminal shows them."""
        return [quoted(item.prediction), quoted(item.desired)]

    def standing(self, audited: AuditedModel, item: Decision) -> str:
        before = _scored(audited, item, item.score, item.probability)
        return f"Target {quoted(item.id)} gets the decision {quoted(item.prediction)} ({before})."

    def succeeds(self, item: Decision) -> str:
        return f"gives it {quoted(item.desired)}"

    def reached(self, item: Decision) -> str:
        return f"the class {quoted(item.desired)}"

    def settled(self, change: str) -> str:
        return f"That is the desired class already, so no {change} is needed."

    def after(self, audited: AuditedModel, item: Decision) -> str:
        """Say what a fresh fit with the changes gave the item."""
        return f"{quoted(item.desired)} ({_scored(audited, item, item.score_after, item.probability_after)})"

    def score(self, audited: AuditedModel, item: Decision) -> list[str | UserText]:
        return ["The score of “", UserText(_scored_class(audited, item)), "”"]


def _scored_class(audited: AuditedModel, item: Decision) -> object:
    """Return the class that both the score and the probability are of."""
    return audited.classes[audited.record.positive] if len(audited.classes) == 2 else item.desired


def _scored(audited: AuditedModel, item: Decision, score: float | None, probability: float | None) -> str:
    label = quoted(_scored_class(audited, item))
    return f"for {label}: score {score:.4g}" + ("" if probability is None else f", probability {probability:.4g}")


class SignWords(DecisionWords):
    noun = "coefficient"
    verb = "reverse"
    asked = "reverses a coefficient's sign"
    title = "a model's coefficients"
    none_needed = "every coefficient is 0, and has no sign to reverse"
    nouns: ClassVar[dict[str, str]] = {
        "item": "feature",
        "aim": "reverse its coefficient's sign",
        "reach": "become",
        "broken": "reversed",
        "settled": "a coefficient of 0",
        "settled_briefly": "no sign",
    }
    assumptions = (
        "A coefficient is that of the feature as the classifier is given it, beside all the others. Where features "
        "overlap, as the levels of one category do, a sign alone may say little.",
    )

    def outcomes(self, audited: AuditedModel) -> tuple[Any, ...]:
        return "negative", "positive"

    def settled_outcome(self, outcome: Any) -> Any:
        return "zero"

    def legend(self, audited: AuditedModel) -> list[str]:
        return [f"A positive coefficient favours {quoted(audited.classes[1])}."]

    def columns(self) -> list[ItemColumn[Decision]]:
        return [ItemColumn("Coefficient", lambda item: f"{item.score:.4g}")]

    def cells(self, item: Decision) -> list[str]:
        return [f"{item.score:.4g}"]

    def standing(self, audited: AuditedModel, item: Decision) -> str:
        return f"Feature {quoted(item.id)} has the coefficient {item.score:.4g}."

    def succeeds(self, item: Decision) -> str:
        return f"makes it {item.desired}"

    def reached(self, item: Decision) -> str:
        return f"a {item.desired} coefficient"

    def settled(self, change: str) -> str:
        return "It has no sign to reverse."

    def after(self, audited: AuditedModel, item: Decision) -> str:
        return f"the coefficient {item.score_after:.4g}"

    def score(self, audited: AuditedModel, item: Decision) -> list[str | UserText]:
        return ["The coefficient"]


class SignificanceWords(SignWords):
    verb = "overturn"
    asked = "no longer finds a coefficient significant"
    title = "a model's significant coefficients"
    chance = "p-value"
    none_needed = "no coefficient is significant"
    nouns: ClassVar[dict[str, str]] = SignWords.nouns | {
        "aim": "take its p-value to the level",
        "broken": "overturned",
        "settled": "no significance to lose",
        "settled_briefly": "not significant",
    }

    def outcomes(self, audited: AuditedModel) -> tuple[Any, ...]:
        return "not significant", "significant"

    def settled_outcome(self, outcome: Any) -> Any:
        return outcome

    def legend(self, audited: AuditedModel) -> list[str]:
        test = f"A coefficient is significant while its Wald test's p-value is under {audited.record.significance:g}."
        return [f"{test} The count is its fragility index.", *super().legend(audited)]

    def columns(self) -> list[ItemColumn[Decision]]:
        return [*super().columns(), ItemColumn("p-value", lambda item: f"{item.probability:.3g}")]

    def cells(self, item: Decision) -> list[str]:
        return [str(column.cell(item)) for column in self.columns()]

    def standing(self, audited: AuditedModel, item: Decision) -> str:
        return f"Feature {quoted(item.id)} has the coefficient {item.score:.4g} and the p-value {item.probability:.3g}."

    def reached(self, item: Decision) -> str:
        return f"the p-value {item.probability_after:.3g}"

    def settled(self, change: str) -> str:
        return "It is not significant as it is."

    def after(self, audited: AuditedModel, item: Decision) -> str:
        return f"{super().after(audited, item)} and {self.reached(item)}"


# By the question's name.
SUBJECTS = {
    Question.name: DecisionWords(),
    AnyOtherClass.name: DecisionWords(),
    Sign.name: SignWords(),
    Significance.name: SignificanceWords(),
}

FROZEN = (
    "This is about training only the last model again: its features, tuned settings, calibration and cut-off are "
    "frozen as they were on the clean rows."
)
WEIGHTED = "This counts rows, not subjects: a row is one change, however many subjects its weight stands for."


@dataclass(frozen=True)
class Wording:
    threat: ThreatWords
    subject: DecisionWords
    victim: VictimWords
    scope: list[str]  # sentences that stand beside the numbers

    @classmethod
    def of(cls, audited: AuditedModel) -> Wording:
        return cls(
            THREATS[audited.record.threat, audited.sources is not None],
            SUBJECTS[audited.record.question],
            VICTIMS[audited.record.victim],
            [FROZEN] * audited.record.frozen + [WEIGHTED] * (audited.is_weighted and audited.sources is None),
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
