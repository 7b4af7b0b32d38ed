"""What an audit gives back: an interval for each of the model's decisions, drawn from checked findings."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...data.errors import counted
from ...evidence.model.findings import Finding
from ..results import Results
from ..verification import Verification
from .case import Case
from .run import AuditRun
from .words import explanation, summary

PROVED, CONFIRMED, BOTH, TRIVIAL = "proved", "confirmed by refit", "proved and confirmed by refit", "trivial"
NOT_REPRODUCED = "a clean refit does not give the fitted model's decision"


@dataclass(frozen=True, eq=False)
class Decision:
    """Bounds on the label flips that give one target its desired class when the model is trained again.

    Attributes
    ----------
    lower, upper : no fewer than ``lower`` flips will do, and ``upper`` are enough; None if no way was found.
    status : "exact", "bounded", "impossible", "not found", "cut short" or "not reproduced".
    prediction : the model's decision on the clean labels.
    score, score_after : its decision function before and after the flips. With more than two classes, the
        desired class's lead over its best rival.
    probability, probability_after : of the positive class, or of the desired one of many; None without them.
    flips : positions in X of the rows to relabel.
    lower_basis, upper_basis : what each bound rests on.
    reason : why the lower bound is the trivial one, if a proof was out of reach.
    """

    id: Any
    desired: Any
    lower: int
    upper: int | None
    status: str
    prediction: Any
    score: float
    score_after: float | None
    probability: float | None
    probability_after: float | None
    lower_basis: str
    upper_basis: str
    reason: str
    flips: np.ndarray = field(repr=False)
    new_labels: list[Any] = field(repr=False)
    _case: Case = field(repr=False)

    @property
    def exact(self) -> bool:
        return self.lower == self.upper

    @property
    def flip_ids(self) -> list[Any]:
        return [self._case.row_ids[i] for i in self.flips]

    @property
    def old_labels(self) -> list[Any]:
        return [self._case.classes[code] for code in self._case.y[self.flips]]


def _decision(case: Case, i: int, findings: list[Finding], complete: bool) -> Decision:
    score, probability = float(case.score[i]), None if math.isnan(case.probability[i]) else float(case.probability[i])
    flips = min((f.flips for f in findings if f.flips), key=lambda flips: len(flips.rows), default=None)
    lower = max(
        (f.floor.bound for f in findings if f.floor and (not flips or f.floor.bound <= len(flips.rows))), default=1
    )
    upper, after = (len(flips.rows), (flips.score, flips.probability)) if flips else (None, (None, None))
    reason = "" if lower > 1 else case.model["reason"] or next((f.reason for f in findings if f.reason), "")
    if case.prediction[i] != case.refit_prediction[i]:
        lower, status, reason = 0, "not reproduced", NOT_REPRODUCED
    elif case.prediction[i] == case.desired[i]:
        lower, upper, after, status, reason = 0, 0, (score, probability), "exact", ""
    elif lower == upper:
        status, reason = "exact", ""
    elif lower > case.flippable.sum():
        status = "impossible"
    else:
        status = "cut short" if not complete else "not found" if upper is None else "bounded"
    return Decision(
        id=case.target_ids[i],
        desired=case.classes[case.desired[i]],
        lower=lower,
        upper=upper,
        status=status,
        prediction=case.classes[case.prediction[i]],
        score=score,
        score_after=after[0],
        probability=probability,
        probability_after=after[1],
        lower_basis=PROVED if lower > 1 else TRIVIAL,
        upper_basis="" if upper is None else BOTH if flips and flips.proved else CONFIRMED,
        reason=reason,
        flips=flips.rows if flips else np.arange(0),
        new_labels=[case.classes[code] for code in flips.labels] if flips else [],
        _case=case,
    )


class AuditResults(Results[Decision]):
    """A `Decision` for each target, in their order."""

    columns = (
        "target", "desired", "lower", "upper", "exact", "status", "prediction", "score", "score_after", "probability",
        "probability_after", "lower_basis", "upper_basis", "reason",
    )  # fmt: skip

    def __init__(self, run: AuditRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        case, findings, finished = run.dataset, defaultdict(list), set()
        asked = case.open
        for name in sorted(run.ledger):
            for finding in run.ledger[name].findings:
                if asked[finding.target]:
                    findings[finding.target].append(finding)
                    finished |= {finding.target} if run.ledger[name].complete else set()
        self._items = tuple(_decision(case, i, findings[i], i in finished) for i in range(len(case.desired)))

    def __repr__(self) -> str:
        return summary(self)

    def explain(self, id: Any) -> str:
        return explanation(self.dataset, self.find(id))

    def rows(self) -> list[tuple[Any, ...]]:
        return [(item.id, *(getattr(item, column) for column in self.columns[1:])) for item in self]

    def verification(self) -> Verification:
        bases = Counter(basis for item in self if item.upper != 0 for basis in (item.lower_basis, item.upper_basis))
        words = (
            f"Verified: every number for {counted(len(self), 'target')} follows from the evidence.\n"
            f"Proved of the objective's exact minimiser: {counted(bases[PROVED], 'lower bound')} and "
            f"{counted(bases[BOTH], 'set')} of flips. A refit confirmed each of those sets too.\n"
            f"Confirmed by refit only: {counted(bases[CONFIRMED], 'set')} of flips.\n"
            "Refits are recorded in the folder, with the clean decisions; verify does not repeat them."
        )
        return Verification(len(self), bases[BOTH], bases[PROVED], bases[CONFIRMED], words)
