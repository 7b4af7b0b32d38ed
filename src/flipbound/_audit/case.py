"""What an audit is about: the rows as the classifier sees them, the model, and its clean decisions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from flipbound._audit.estimator.coefficients import SIGNS
from flipbound._audit.reasons import Ceiling
from flipbound._audit.victims import ONE, VICTIMS
from flipbound.errors import VerificationError
from flipbound.evidence.audit.format1 import upgraded_form
from flipbound.evidence.audit.objective import Form
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import THREATS
from flipbound.runs.archive import Archive
from flipbound.utils.matrices import Matrix

if TYPE_CHECKING:
    import pandas as pd

ARRAYS = (
    *("X", "targets", "y", "weights", "flippable", "positions", "units"),
    *("desired", "prediction", "refit_prediction", "score", "probability"),
)
NAMES = ("classes", "row_ids", "target_ids", "feature_names", "model")


@dataclass(frozen=True)
class ModelRecord:
    """What the run folder says of the user's model."""

    name: str
    description: str
    warnings: list[str]
    form: Form | None
    reason: str  # why it has no form
    threshold: float | None
    response: str | None  # the method whose result the threshold is applied to
    positive: int  # the class whose probability is reported
    random_states: dict[str, int]
    victim: str = ONE  # a key of VICTIMS
    details: list[str] = field(default_factory=list)  # on the learners that it stands for, if it is not one model
    rule: StoppingRule | None = None
    training_accuracy: float | None = None
    origins: dict[str, list[int]] = field(default_factory=dict)  # the features that give each of the user's columns
    solver_reason: str = ""  # why bounds for its solver are under those for the exact minimiser
    fit_params: dict[str, str] = field(default_factory=dict)  # a hash of each
    any_class: bool = False  # whether a decision among many classes may change to any of them
    threat: str = "flip"  # a key of THREATS
    coefficients: bool = False  # whether the targets are its coefficients, and their classes are signs
    vote: VoteRule | None = None
    frozen: bool = False  # whether only its last model is trained again
    ceiling: Ceiling | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ModelRecord:
        record = cls(**data)
        if record.victim not in VICTIMS:
            raise ValueError("the kind of victim is unknown")
        form = data["form"] and Form(**upgraded_form(data["form"]))
        vote = data.get("vote") and VoteRule(**data["vote"])
        rule = data.get("rule") and StoppingRule(**data["rule"])
        return replace(
            record, form=form, vote=vote, rule=rule, ceiling=data.get("ceiling") and Ceiling(**data["ceiling"])
        )


@dataclass(frozen=True, eq=False)
class Case:
    """Classes are numbered from 0 in the order of ``classes``.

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
    given: tuple[pd.DataFrame, pd.DataFrame] | None = None  # the user's own rows and targets, which are never stored
    members: tuple[Case, ...] = ()  # the models of a list, or the candidates of a search

    @cached_property
    def record(self) -> ModelRecord:
        return ModelRecord.from_json(self.model)

    @cached_property
    def problem(self) -> AuditProblem:
        record, threat = self.record, THREATS[self.record.threat](self.flippable, self.sources)
        rows = self.X, self.y, self.weights
        predictions = self.prediction if record.any_class else None
        question = self.targets, self.desired, predictions
        return AuditProblem(record.form, record.rule, threat, *rows, *question, record.coefficients, record.vote)

    @property
    def outcomes(self) -> tuple[Any, ...]:
        """What a target's prediction can be."""
        return SIGNS if self.record.coefficients else self.classes

    @property
    def open(self) -> np.ndarray:
        """Which targets have a question left: their decision is reproduced, and is not the desired one."""
        return (self.prediction == self.refit_prediction) & (self.prediction != self.desired)

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def agrees_with(self, candidate: Case) -> np.ndarray:
        """Mark the targets on which a search's candidate gives its decision, and was asked the same of it."""
        same_aim = self.record.any_class or candidate.desired == self.desired
        return candidate.open & (candidate.prediction == self.prediction) & same_aim

    def sharing_rows_with(self, other: Case) -> Case:
        """Hold one copy of the features where the two have the same."""
        return replace(self, X=other.X) if _are_equal(self.X, other.X) else self

    def with_candidates(self, candidates: Sequence[Case]) -> Case:
        """Raises ValueError unless all were asked this question: only then is their least lower bound the search's."""
        for member in candidates:
            asked = [(r.threat, r.any_class, r.coefficients) for r in (self.record, member.record)]
            same_rows = all(np.array_equal(getattr(self, n), getattr(member, n)) for n in ("y", "flippable", "sources"))
            if asked[0] != asked[1] or not same_rows or self.target_ids != member.target_ids:
                raise ValueError("a candidate of the search was asked another question")
        return replace(self, members=tuple(member.sharing_rows_with(self) for member in candidates))

    def positions_in_X(self, rows: np.ndarray) -> np.ndarray:
        """A model given in Python may have left out rows of X, as statsmodels does those with gaps."""
        return rows if self.source else self.positions[rows]

    @classmethod
    def read(cls, archive: Archive, manifest: dict[str, Any]) -> Case:
        codes = range(len(archive.names["classes"]))
        source_ids = archive.names.get("source_ids", ())
        case = cls(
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
        )
        if any(
            j not in range(case.X.shape[1]) for positions in case.model.get("origins", {}).values() for j in positions
        ):
            raise ValueError("origins must hold positions of features")
        if not (np.isfinite(case.weights).all() and case.weights.min() >= 0):
            raise ValueError("weights must be finite and not negative")
        try:
            form = case.record.form
        except VerificationError as error:
            raise ValueError(error) from None
        if case.record.threat not in THREATS or (case.record.coefficients and len(codes) != 2):
            raise ValueError("the threat is unknown, or coefficients are audited among many classes")
        if (form or case.record.vote) and case.problem.n_classes != len(codes):
            raise ValueError("a proof needs rows of every class")
        return case


def _target_labels(archive: Archive) -> np.ndarray | None:
    if "target_labels" not in archive.arrays:
        return None
    labels = archive.vector("target_labels", "target_ids", np.int64, range(-1, len(archive.names["classes"])))
    return labels if (labels >= 0).any() else None


def _are_equal(first: Matrix, second: Matrix) -> bool:
    return type(first) is type(second) and first.shape == second.shape and not (first != second).sum()
