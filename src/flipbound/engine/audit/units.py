"""Choose how a model is audited, and let only checked findings through."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...evidence.failure import VerificationError
from ...evidence.model.findings import Finding
from ...evidence.model.region import Region
from .auditor import Auditor
from .logistic import LogisticAudit
from .refits import RefitAudit
from .ridge import RidgeAudit

ILL_POSED = "the objective is too ill-conditioned for a proof"


@dataclass(frozen=True, eq=False)
class Method:
    auditor: Auditor
    exact: RidgeAudit | LogisticAudit | None
    loss: str
    penalty: float

    @cached_property
    def refits(self) -> RefitAudit:
        return RefitAudit.of(self.auditor, self.loss, self.penalty)

    def find(self, target: int, regions: Mapping[int, Region]) -> Finding:
        question = self.auditor.question
        finding = Finding(target, reason=ILL_POSED if question.form else "")
        with np.errstate(all="ignore"):
            if self.exact is not None:
                with suppress(VerificationError):
                    found = self.exact.find(target)
                    question.check(found, regions)
                    finding = found
            impossible = (finding.floor.bound if finding.floor else 1) > question.flippable.sum()
            if finding.flips is not None or impossible or self.auditor.deadline.passed:
                return finding
            flips = self.refits.flips(target)
        if flips is not None and finding.floor is not None and len(flips.rows) < finding.floor.bound:
            finding = replace(finding, floor=None, reason="the model's solver does not follow the exact minimiser")
        finding = replace(finding, flips=flips)
        question.check(finding, regions)
        return finding


def choose_audit(auditor: Auditor, loss: str, penalty: float) -> Method:
    """``loss`` and ``penalty`` describe a stand-in, for ranking rows where the exact objective is no help."""
    form, exact = auditor.question.form, None
    if form is not None:
        with suppress(VerificationError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            exact = RidgeAudit.of(auditor) if form.loss == "ridge" else LogisticAudit.of(auditor)
    return Method(auditor, exact, loss, penalty)
