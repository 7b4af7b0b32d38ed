"""What an audit is about: the rows as the classifier sees them, the model, and its clean decisions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from textwrap import shorten
from typing import TYPE_CHECKING, Any, Final, Literal

import numpy as np

from flipbound._audit.reasons import Ceiling
from flipbound.errors import VerificationError, quoted
from flipbound.evidence.audit.families import AuditProblem, ConvexProblem, Vote, WaldTest
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.questions import QUESTIONS, AnyOtherClass, Question, Sign, Significance
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import THREATS, Flip
from flipbound.evidence.records import plain, read
from flipbound.report.columns import OwnColumns
from flipbound.runs.archive import Archive
from flipbound.utils.matrices import Matrix

if TYPE_CHECKING:
    import pandas as pd

ARRAYS = (
    *("X", "targets", "y", "weights", "flippable", "positions", "units"),
    *("desired", "prediction", "refit_prediction", "score", "probability"),
)
SHARED_BY_A_LIST = ("y", "flippable", "desired", "positions", "classes", "row_ids", "target_ids")
ONE: Final = "one"
SEVERAL: Final = "several"
SEARCH: Final = "search"
UNKNOWN: Final = "unknown"
ALMOST_ALL, FEWEST_DECIDED = 0.95, 20
NAMES = ("classes", "row_ids", "target_ids", "feature_names", "model")


@dataclass(frozen=True)
class ModelRecord:
    """What the run folder says of the user's model."""

    name: str
    description: str
    warnings: list[str]
    form: Formulation | None
    reason: str  # why it has no form
    threshold: float | None
    response: str | None  # the method whose result the threshold is applied to
    positive: int  # the class whose probability is reported
    random_states: dict[str, int]
    victim: Literal["one", "several", "search", "unknown"] = "one"  # whom the audit is about
    details: list[str] = field(default_factory=list)  # on the learners that it stands for, if it is not one model
    rule: StoppingRule | None = None
    training_accuracy: float | None = None
    origins: dict[str, list[int]] = field(default_factory=dict)  # the features that give each of the user's columns
    solver_reason: str = ""  # why bounds for its solver are under those for the exact minimiser
    fit_params: dict[str, str] = field(default_factory=dict)  # a hash of each
    question: str = "decision"  # a key of QUESTIONS
    threat: str = "flip"  # a key of THREATS
    vote: VoteRule | None = None
    frozen: bool = False  # whether only its last model is trained again
    ceiling: Ceiling | None = None
    up_to: int | None = None  # neither bound is pursued beyond so many changes
    decided: list[int] | None = None  # how many of its training rows it gives each class
    significance: float | None = None  # the level of the Wald tests, where those are what is audited
    auc: float | None = None  # on the targets, where that is what is audited

    def to_json(self) -> dict[str, Any]:
        return dict(plain(self))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ModelRecord:
        """Read a record. Formats 1 and 2 have flags for the question, and format 1 has two other names in its form."""
        asked = Sign if data.get("coefficients") else AnyOtherClass if data.get("any_class") else Question
        names = {"intercept": "intercept_penalty", "cut": "threshold"}
        form = data["form"] and {names.get(key, key): value for key, value in dict(data["form"]).items()}
        return read({"question": asked.name} | data | {"form": form}, cls)


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """The rows as the classifier sees them, the model, and its clean decisions. Classes are numbered from 0.

    Attributes
    ----------
    prediction, score, probability : of the fitted model if one was given, or else of the clean fit.
    refit_prediction : of a fresh fit on the clean labels.
    model : a `ModelRecord` as it is stored.
    """

    X: Matrix
    targets: Matrix
    y: np.ndarray
    weights: np.ndarray
    flippable: np.ndarray
    positions: np.ndarray
    desired: np.ndarray
    prediction: np.ndarray
    refit_prediction: np.ndarray
    score: np.ndarray
    probability: np.ndarray  # NaN if the model gives none
    units: np.ndarray  # (d, 2): a factor and an offset that give each feature in the user's units, for display
    classes: tuple[Any, ...]
    row_ids: tuple[Any, ...]
    target_ids: tuple[Any, ...]
    feature_names: tuple[str, ...]
    model: dict[str, Any]
    notes: tuple[str, ...]
    encoding: dict[str, Any]
    source: dict[str, Any] | None
    sources: np.ndarray | None = None  # each row's position in source_ids, if sources are counted in place of rows
    source_ids: tuple[Any, ...] = ()
    target_labels: np.ndarray | None = None  # their true classes, with -1 for one that is not known
    target_groups: np.ndarray | None = None  # each target's position in group_ids, with -1 for none
    group_ids: tuple[Any, ...] = ()
    given: tuple[pd.DataFrame, pd.DataFrame] | None = None  # the user's own rows and targets, which are never stored
    members: tuple[AuditedModel, ...] = ()  # the models of a list, or the candidates of a search

    @cached_property
    def record(self) -> ModelRecord:
        return ModelRecord.from_json(self.model)

    @cached_property
    def question(self) -> Question:
        return QUESTIONS[self.record.question](self.targets, self.desired, self.prediction)

    @cached_property
    def problem(self) -> AuditProblem:
        record = self.record
        rows = self.question, THREATS[record.threat](self.flippable, self.sources), self.X, self.y, self.weights
        if record.form is not None and record.question == Significance.name:
            return WaldTest(*rows, record.form, record.rule, level=record.significance or 0)
        if record.form is not None:
            return ConvexProblem.of(AuditProblem(*rows), record.form, record.rule)
        return AuditProblem(*rows) if record.vote is None else Vote(*rows, record.vote)

    @cached_property
    def own_columns(self) -> OwnColumns:
        return OwnColumns(self, self.units, self.record.origins, self.given)

    def recording(self, **changes: Any) -> AuditedModel:
        """Return a copy with these fields of its record changed."""
        return replace(self, model=replace(self.record, **changes).to_json())

    @property
    def open(self) -> np.ndarray:
        """Which targets have a question left: their decision is reproduced, and is not the desired one."""
        return (self.prediction == self.refit_prediction) & (self.prediction != self.desired)

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def agreement(self) -> np.ndarray:
        """Whether a search's candidate gives its decision, and was asked the same of it: (candidates, targets)."""
        return np.array([self._agrees_with(candidate) for candidate in self.members])

    def _agrees_with(self, candidate: AuditedModel) -> np.ndarray:
        same_aim = [candidate.problem.aims(i) == self.problem.aims(i) for i in range(len(self.desired))]
        return candidate.open & (candidate.prediction == self.prediction) & same_aim

    def nearly_constant(self) -> tuple[Any, float] | None:
        """Return the class that the model gives almost everyone, with its share; or None if there is none.

        The targets may have been picked for their class, so they stand in only where the training rows were not asked.
        """
        decided = np.array(self.record.decided or np.bincount(self.prediction))
        if (
            not self.question.targets_are_rows
            or decided.sum() < FEWEST_DECIDED
            or decided.max() < ALMOST_ALL * decided.sum()
        ):
            return None
        return self.classes[decided.argmax()], float(decided.max() / decided.sum())

    def sharing_rows_with(self, other: AuditedModel) -> AuditedModel:
        """Hold one copy of the features where the two have the same."""
        return replace(self, X=other.X) if _are_equal(self.X, other.X) else self

    def with_candidates(self, candidates: Sequence[AuditedModel]) -> AuditedModel:
        """Attach a search's candidates. Raises ValueError unless all were asked this question, as its bound needs."""
        for member in candidates:
            asked = [(r.threat, r.question) for r in (self.record, member.record)]
            same_rows = all(np.array_equal(getattr(self, n), getattr(member, n)) for n in ("y", "flippable", "sources"))
            if asked[0] != asked[1] or not same_rows or self.target_ids != member.target_ids:
                raise ValueError("a candidate of the search was asked another question")
        return replace(self, members=tuple(member.sharing_rows_with(self) for member in candidates))

    def positions_in_X(self, rows: np.ndarray) -> np.ndarray:
        """Map rows to positions in X. A model may have left some out, as statsmodels does those with gaps."""
        return rows if self.source else self.positions[rows]

    @classmethod
    def read(cls, archive: Archive, manifest: dict[str, Any]) -> AuditedModel:
        codes = range(len(archive.names["classes"]))
        source_ids = archive.names.get("source_ids", ())
        group_ids = archive.names["group_ids"] if "target_groups" in archive.arrays else ()  # a member has none
        audited = cls(
            archive.matrix("X", "row_ids"),
            archive.matrix("targets", "target_ids"),
            archive.vector("y", "row_ids", np.int64, codes),
            archive.vector("weights", "row_ids", np.float64),
            archive.vector("flippable", "row_ids", np.bool),
            archive.arrays["positions"],
            archive.vector("desired", "target_ids", np.int64, codes),
            archive.vector("prediction", "target_ids", np.int64, codes),
            archive.vector("refit_prediction", "target_ids", np.int64, codes),
            archive.vector("score", "target_ids", np.float64),
            archive.vector("probability", "target_ids", np.float64),
            archive.arrays["units"].reshape(len(archive.names["feature_names"]), 2),
            **{name: archive.names[name] for name in NAMES},
            notes=tuple(manifest["notes"]),
            encoding=manifest["encoding"],
            source=manifest["inputs"],
            sources=archive.vector("sources", "row_ids", np.int64, range(len(source_ids))) if source_ids else None,
            source_ids=source_ids,
            target_labels=_target_labels(archive),
            target_groups=archive.vector("target_groups", "target_ids", np.int64, range(-1, len(group_ids)))
            if group_ids
            else None,
            group_ids=group_ids,
        )
        if any(
            j not in range(audited.X.shape[1])
            for positions in audited.model.get("origins", {}).values()
            for j in positions
        ):
            raise ValueError("origins must hold positions of features")
        if not (np.isfinite(audited.weights).all() and audited.weights.min() >= 0):
            raise ValueError("weights must be finite and not negative")
        try:
            form = audited.record.form
        except VerificationError as error:
            raise ValueError(error) from None
        if audited.record.threat not in THREATS or audited.record.question not in QUESTIONS:
            raise ValueError("the threat or the question is unknown")
        if audited.record.question == Significance.name and (
            audited.desired.any() or not 0 < (audited.record.significance or 0) < 1
        ):
            raise ValueError("a test of significance needs a level, and the aim of reaching it")
        if len(audited.record.decided or codes) != len(codes):
            raise ValueError("decided needs a count for each class")
        if not audited.question.targets_are_rows and len(codes) != 2:
            raise ValueError("the question needs two classes")
        if (form or audited.record.vote) and audited.problem.n_classes != len(codes):
            raise ValueError("a proof needs rows of every class")
        return audited


def _target_labels(archive: Archive) -> np.ndarray | None:
    if "target_labels" not in archive.arrays:
        return None
    labels = archive.vector("target_labels", "target_ids", np.int64, range(-1, len(archive.names["classes"])))
    return labels if (labels >= 0).any() else None


def _are_equal(first: Matrix, second: Matrix) -> bool:
    return type(first) is type(second) and first.shape == second.shape and not (first != second).sum()


def jointly(members: Sequence[AuditedModel]) -> AuditedModel:
    """Join the first model's features with, for each target, the decision and score of its `leading_models`.

    Raises ValueError unless all were asked one question: only then is one's lower bound the list's.
    """
    first, leading = members[0], leading_models(members)
    for name in SHARED_BY_A_LIST:
        if not all(np.array_equal(_held(first, name), _held(member, name)) for member in members):
            raise ValueError(f"the models differ in {name}")
    for member in members:
        record = member.record
        if (record.question, record.threat) != (Question.name, Flip.name) or member.sources is not None:
            raise ValueError("every model must be asked how many flips give a target its desired class")
    decided = {
        name: np.array([getattr(member, name) for member in members])[leading, np.arange(len(leading))]
        for name in ("prediction", "refit_prediction", "score")
    }
    probability, model = np.full(len(leading), np.nan), joint_record(members).to_json()
    return replace(first, **decided, probability=probability, model=model, members=tuple(members))


def _held(audited: AuditedModel, name: str) -> Any:
    value = getattr(audited, name)
    return value if isinstance(value, np.ndarray) else list(map(repr, value))


def leading_models(members: Sequence[AuditedModel]) -> np.ndarray:
    """Name each target's first model that a refit does not reproduce, or else the first that must be changed."""
    urgency = [2 * (member.prediction != member.refit_prediction) + member.open for member in members]
    return np.argmax(urgency, axis=0)


def joint_record(members: Sequence[AuditedModel]) -> ModelRecord:
    numbered = list(enumerate((member.record for member in members), 1))
    return ModelRecord(
        victim=SEVERAL,
        name=f"a list of {len(members):,}",
        details=[f"Model {n}: {_named(member)}" for n, member in enumerate(members, 1)],
        description="; ".join(record.description for _, record in numbered),
        warnings=[f"Model {n}: {warning}" for n, record in numbered for warning in record.warnings],
        form=None,
        reason="",
        threshold=None,
        response=None,
        positive=members[0].record.positive,
        random_states={},
        frozen=members[0].record.frozen,
        up_to=members[0].record.up_to,
        origins=members[0].record.origins,
    )


def _named(audited: AuditedModel) -> str:
    record = audited.record
    name = shorten(record.name, 300, placeholder=" ...")
    if record.threshold is None:
        return name
    return f"{name}, with the cut-off {record.threshold:g} for {quoted(audited.classes[record.positive])}"
