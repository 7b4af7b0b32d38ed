"""An audit of a model that tunes itself, such as a grid search.

Whichever candidate the search chooses after some changes, it trains that one on all the changed rows. So the least of
the candidates' lower bounds holds for the search. Its sets are confirmed by repeating the whole search.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from flipbound._audit import reasons
from flipbound._audit.audited import SEARCH, AuditedModel
from flipbound._audit.estimator.choices import UnknownCandidates, candidates, chosen
from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.estimator.unwrap import unwrap
from flipbound._audit.families.base import Family
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.results.decision import SETTLED
from flipbound._audit.trials import SolverWatch
from flipbound.errors import InputError
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.findings import STOPPED_SHORT, Finding
from flipbound.evidence.audit.questions import Question


def with_candidates(
    estimator: Any, audited: AuditedModel, clean: FittedModel, options: AuditOptions
) -> tuple[AuditedModel, list[FittedModel]]:
    """Give an audited search its candidates as members, if all of them have a proof; and else the reason why not."""
    if options.freeze or audited.record.form is not None or audited.record.significance:
        return audited, []
    hint = f"; {reasons.FREEZE}"
    try:
        found = candidates(clone(estimator, safe=False)) if hasattr(estimator, "get_params") else None
        prepared = [_prepared(candidate, audited, clean, options) for candidate in found or ()]
    except UnknownCandidates as refusal:
        reason = str(refusal).removesuffix(hint) + hint * audited.record.reason.endswith(hint)
        return audited.recording(reason=reason), []
    if not prepared:
        return audited, []
    # Its own choice comes first, as it has the best sets to offer. A weak penalty is the likeliest to end a proof.
    choice = _description(clean)
    prepared.sort(key=lambda pair: (pair[0].record.description != choice, getattr(pair[0].record.form, "penalty", 0)))
    members, fits = zip(*prepared, strict=True)
    return audited.recording(victim=SEARCH, reason="").with_candidates(members), list(fits)


def _prepared(
    candidate: Any, audited: AuditedModel, clean: FittedModel, options: AuditOptions
) -> tuple[AuditedModel, FittedModel]:
    refitter, examples = clean.refitter, clean.refitter.examples
    if type(audited.question) is Question:  # all must aim for the search's own second choice
        examples = replace(examples, desired=audited.desired)
    subject = options.subject.about(audited.target_ids)
    options = replace(options, fit_params=refitter.params_without_groups, subject=subject)
    try:
        member, fit = prepare(candidate, examples, options, refitter.seed)
    except InputError:
        raise UnknownCandidates("one of the search's candidates cannot be fitted and read on its own") from None
    record = member.record
    if record.form is None and record.vote is None:
        raise UnknownCandidates(f"the search may choose {record.name}, and {record.reason}")
    if refitter.cut_off and refitter.cut_off.method != record.response:
        raise UnknownCandidates("the cut-off is a probability for some of the search's candidates, and not for others")
    return member, fit


def _description(fit: FittedModel) -> str:
    """Describe the candidate that a fitted search chose, as that candidate's own record does."""
    examples: ModelInput = fit.refitter.examples
    return unwrap(clone(chosen(fit.model), safe=False), fit.refitter.seed, None, None, examples).description


@dataclass(frozen=True, eq=False)
class CandidateWatch(SolverWatch):
    """A watch that holds each fit of the whole search to the stopping rule of the candidate that it chose."""

    by_description: dict[str, SolverWatch] = field(default_factory=dict)

    def miss_of(self, fit: FittedModel, y: np.ndarray) -> str:
        watch = self.by_description.get(_description(fit))
        return STOPPED_SHORT if watch is None else watch.miss_of(fit, y)


class SearchFamily(Family):
    batch = 1  # a target takes many fits, so each is worth saving, and worth a worker of its own

    def member_targets(self, member: Family) -> tuple[np.ndarray, np.ndarray]:
        """Mark a candidate's targets. The search's own choice comes first; a target that one fails needs no more."""
        if not self.alone:
            return member.audited.open, member.audited.open
        unsettled = [[item.lower_converged > 1 or item.status == "cut short" for item in own] for own in self.alone]
        return self._provable, self._provable & np.all(unsettled, axis=0)

    @cached_property
    def _provable(self) -> np.ndarray:
        return self.audited.open & self.audited.agreement.all(axis=0)

    @cached_property
    def watch(self) -> SolverWatch:
        pairs = zip(self.members, self.alone, strict=True)
        return CandidateWatch(
            by_description={
                member.audited.record.description: member.watch
                if any(item.lower > 1 for item in own)
                else SolverWatch()
                for member, own in pairs
            }
        )

    def warm_up(self) -> None:
        self.watch  # noqa: B018

    def find(self, target: int, lemmas: Established) -> Finding:
        own, trials = [results[target] for results in self.alone], self.trials(target)
        if self._provable[target] and all(item.status in SETTLED for item in own):
            return Finding(target)
        offers = [item._changed_labels() for item in sorted(own, key=lambda item: item.upper or 0) if item.upper]
        with np.errstate(all="ignore"):
            return self._concluded(Finding(target, attack=self._refitting.confirmed(trials, offers)), trials)
