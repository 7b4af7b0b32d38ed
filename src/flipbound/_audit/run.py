"""An audit from start to end: prepare the model, do the shared work, bound the targets, and measure the yardstick."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flipbound._audit.audited import UNKNOWN, AuditedModel
from flipbound._audit.effort import EFFORTS
from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.families.base import Family
from flipbound._audit.families.convex import AgainstRestFamily, SoftmaxFamily, TwoClassFamily
from flipbound._audit.families.search import SearchFamily, with_candidates
from flipbound._audit.families.several import SeveralFamily, prepare_several
from flipbound._audit.families.significance import SignificanceFamily
from flipbound._audit.families.unknown import UnknownFamily, prepare_unknown
from flipbound._audit.families.vote import VoteFamily
from flipbound._audit.ledger import LEAST_REFITS, YARDSTICK, AuditEntry, AuditRun, Draw, Yardstick
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.provers.base import Lemmas
from flipbound._audit.results.results import AuditResults
from flipbound._audit.trials import RandomFits
from flipbound.errors import InputError, quoted
from flipbound.evidence.audit.certificate import Lemma
from flipbound.evidence.audit.families import AgainstRest, AuditProblem, Softmax, TwoClasses, Vote
from flipbound.evidence.audit.findings import Finding, Findings
from flipbound.evidence.audit.threats import Flip
from flipbound.runs.settings import Settings
from flipbound.runs.solve import each_batch, finished, opened
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import Progress, silently

FAMILIES: dict[type[AuditProblem], type[Family]] = {
    AuditProblem: Family,
    TwoClasses: TwoClassFamily,
    AgainstRest: AgainstRestFamily,
    Softmax: SoftmaxFamily,
    Vote: VoteFamily,
}
SETS_SHARE, LEMMA_SHARE = 0.6, 0.7  # the most that each takes of the time that is left under a time limit
CHEAP_CELLS = 250_000  # up to here a fit of a model with a known objective takes a few hundredths of a second
DEARER = 8  # any other model gets this many times fewer random fits


def run_audit(
    estimator: Any,
    examples: ModelInput,
    options: AuditOptions,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None = None,
    on_prepared: Callable[[AuditedModel], None] = lambda _: None,
    progress: Progress = silently,
) -> AuditResults:
    """Run an audit. This is the one way into it, for Python and for the command."""
    family = family_of(estimator, examples, options, settings)
    on_prepared(family.audited)
    settings = replace(settings, n_jobs=family.affordable_threads(settings.threads))
    fresh = family.run_type(family.audited, settings.effort, settings.seed, train_path)
    # Each refit would repeat the warnings of the clean fit.
    with warnings.catch_warnings(action="ignore"), opened(fresh, settings, deadline, folder) as (run, pool):
        is_whole = _bound(run, pool, family, family.audited.open, family.audited.open, progress)
        if family.has_yardstick:
            _measure_yardstick(run, pool, family, is_whole, progress)
        return finished(AuditResults(run, deadline.interrupted.is_set()), folder)


def family_of(estimator: Any, examples: ModelInput, options: AuditOptions, settings: Settings) -> Family:
    """Fit what the user gave on the clean labels, and say what kind of model it is."""
    effort, seed = EFFORTS[settings.effort], settings.seed

    single = partial(single_family, settings=settings)
    if isinstance(estimator, str):
        if options.subject.one_by_one:
            _require_flips_of_decisions(examples, options)
        if estimator != UNKNOWN:
            raise InputError(
                f"The model is the text {quoted(estimator)}. Give a classifier, a list of classifiers, or {UNKNOWN!r}."
            )
        return UnknownFamily(*prepare_unknown(examples, options, effort.panel, seed), effort, seed)
    if isinstance(estimator, list | tuple):
        _require_flips_of_decisions(examples, options)
        audited, fits = prepare_several(estimator, examples, options, seed)
        return SeveralFamily(audited, fits[0], effort, seed, list(map(single, audited.members, fits)))
    audited, clean = prepare(estimator, examples, options, seed)
    audited, fits = with_candidates(estimator, audited, clean, options)
    return (
        SearchFamily(audited, clean, effort, seed, list(map(single, audited.members, fits)))
        if fits
        else single(audited, clean)
    )


def single_family(audited: AuditedModel, clean: FittedModel, settings: Settings) -> Family:
    kind = SignificanceFamily if audited.record.significance else FAMILIES[type(audited.problem)]
    return kind(audited, clean, EFFORTS[settings.effort], settings.seed)


def _require_flips_of_decisions(examples: ModelInput, options: AuditOptions) -> None:
    unsupported = {
        f"the threat {options.threat!r}": options.threat != Flip.name,
        "sources": examples.sources[0] is not None,
        "coefficients": not options.subject.question(examples).targets_are_rows,
    }
    if asked := [name for name, is_asked in unsupported.items() if is_asked]:
        raise InputError(
            "An audit of an unknown learner or a list of models counts the flipped labels that change a decision. "
            f"For {' and '.join(asked)}, audit one model at a time."
        )


def _bound(
    run: AuditRun, pool: Workers, family: Family, studied: np.ndarray, asked: np.ndarray, progress: Progress
) -> bool:
    """Find the bounds of the ``asked`` targets, with lemmas for the ``studied`` ones. Say whether all work is done."""
    family = replace(
        family, deadline=pool.deadline, members=[replace(m, deadline=pool.deadline) for m in family.members]
    )
    is_whole = True
    for number, member in enumerate(family.members, 1):
        own, (own_studied, own_asked) = run.member(number), family.member_targets(member)
        if own_asked.any():
            share = replace(pool, deadline=pool.deadline.share(1 / (len(family.members) - number + 2)))
            is_whole &= _bound(own, share, member, own_studied, own_asked, partial(of_member, progress, number))
        family = replace(family, alone=[*family.alone, tuple(AuditResults(own))])

    if batches := run.batches(len(asked), family.batch):
        progress("Studying the model", 0, 0)
        if not pool.gather([family.warm_up]):
            return False
        if not run.is_complete("shared"):
            if family.has_lemmas and pool.deadline.at < math.inf:  # under a time limit, sets come before proofs
                early = replace(pool, deadline=pool.deadline.share(SETS_SHARE))
                each_batch(
                    run,
                    early,
                    batches,
                    partial(batch_entry, family.set_only, asked, early.deadline, False),
                    "Sets",
                    progress,
                )
            progress("Bounding how far changes move the model", 0, 0)
            keep_lemmas(run, pool, partial(family.lemmas, np.flatnonzero(studied).tolist()))
        find, is_whole = partial(family.find, lemmas=run.lemmas), is_whole and run.is_complete("shared")
        each_batch(run, pool, batches, partial(batch_entry, find, asked, pool.deadline, is_whole), "Targets", progress)
    return not run.batches(len(asked), family.batch)


def of_member(progress: Progress, number: int, stage: str, done: int, total: int) -> None:
    progress(f"Model {number}: {stage}", done, total)


def keep_lemmas(run: AuditRun, pool: Workers, lemmas: Callable[[Deadline], Lemmas]) -> None:
    """Keep the lemmas found so far, also if the work has to be left behind."""
    deadline = pool.deadline.share(LEMMA_SHARE)
    found: dict[tuple[str, float], tuple[Lemma, object]] = {}

    def work() -> bool:
        for lemma, established in lemmas(deadline):
            found[lemma.kind, lemma.tol_multiple] = lemma, established
        return not deadline.passed

    is_done, reached = pool.gather([work]) == [True], dict(found)
    findings = Findings(is_done, lemmas=tuple(lemma for lemma, _ in reached.values()))
    run.keep("shared", AuditEntry.of(findings, {key: established for key, (_, established) in reached.items()}))


def batch_entry(
    find: Callable[[int], Finding], asked: np.ndarray, deadline: Deadline, whole: bool, batch: range
) -> AuditEntry:
    """Find and check one batch's findings. ``whole`` says that all work before this batch was finished."""
    findings = tuple(find(i) for i in batch if asked[i] and not deadline.passed)
    return AuditEntry.of(Findings(whole and not deadline.passed, findings), {})


def _measure_yardstick(run: AuditRun, pool: Workers, family: Family, is_whole: bool, progress: Progress) -> None:
    """Measure the yardstick last, so that it takes no time from the bounds. ``is_whole`` says if those are final."""
    if run.is_complete(YARDSTICK) or pool.deadline.passed:
        return
    plan, known = _random_draws(family, AuditResults(run).budgets()), run.yardstick.moved
    if not plan:
        return
    progress("Refitting after random changes", 0, 0)
    fits = RandomFits(run.dataset, family.clean.refitter, run.seed, pool.deadline)
    moved = {draw: known[draw] for draw in plan if draw in known}
    for _, found in pool.finished([partial(fits.moved, draw) for draw in plan if draw not in known]):
        moved |= found
    run.keep(YARDSTICK, AuditEntry.of_yardstick(Yardstick(moved), complete=is_whole and len(moved) == len(plan)))


def _random_draws(family: Family, budgets: list[int]) -> list[Draw]:
    """Plan the random refits. Their cost is counted in fits, so that a busy machine gives the same table."""
    audited, effort = family.audited, family.effort
    is_cheap = audited.record.form is not None and audited.X.size <= CHEAP_CELLS
    fits = min(effort.random_fits, effort.random_fits_each * int(audited.open.sum()) // (1 if is_cheap else DEARER))
    sizes = [k for k in budgets if k <= min(audited.problem.threat.size, family.up_to)][: fits // LEAST_REFITS]
    return [(k, draw) for draw in range(fits // len(sizes)) for k in sizes] if sizes else []
