"""An audit in plain words. Users' ids and labels are quoted, so control characters stay harmless."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low
from textwrap import shorten
from typing import Any

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.audited import AuditedModel
from flipbound._audit.results.decision import OF_MINIMISER, ChangedRows, Decision
from flipbound._audit.results.measures import Measures, confident_yet_fragile
from flipbound._audit.results.wording import Wording
from flipbound.errors import counted, quoted
from flipbound.evidence.audit.threats import Flip
from flipbound.report.content import Section, fragility, interval
from flipbound.runs.results import Results
from flipbound.utils.phrases import aligned, brief, percent, span

Decisions = Results[Decision, AuditedModel]

CURE = "To see what a sturdier model would cost in accuracy, use tradeoff."
ALONE = "Each model alone"
SHOWN, SHOWN_ROWS = 10, 25


def model_lines(audited: AuditedModel, notes: Sequence[str] | None = None) -> list[str]:
    """Describe the model and its rows. ``notes`` replace those on whom the bounds are about."""
    model = audited.record
    lines = [
        f"Model: {shorten(model.name, 300, placeholder=' ...')}",
        *model.details,
        *(Wording.of(audited).victim.notes if notes is None else notes),
    ]
    lines += Wording.of(audited).subject.legend(audited)
    if model.threshold is not None:
        response = "probability" if model.response == "predict_proba" else "score"
        positive = quoted(audited.classes[model.positive])
        lines.append(f"Cut-off: {positive} where its {response} is {model.threshold:g} or more.")
    if audited.sources is not None:
        sizes = np.bincount(audited.sources)
        lines.append(f"The rows come from {counted(len(sizes), 'source')}, of {brief(sizes.min(), sizes.max())} rows.")
    if not audited.flippable.all():
        edited = "edited" if Wording.of(audited).nouns.relabels else "removed"
        lines.append(f"{audited.flippable.sum():,} of {counted(len(audited.y), 'training row')} can be {edited}.")
    if audited.is_weighted:
        lines.append(
            f"The {counted(len(audited.y), 'training row')} stand for {subjects(audited, audited.weights.sum())}."
        )
    return lines + [f"Warning: {warning}" for warning in model.warnings]


def nearly_constant(audited: AuditedModel) -> list[str]:
    """Warn of a model that passes a gate by hardly deciding anything."""
    if (found := audited.nearly_constant()) is None:
        return []
    rows = "its training rows" if audited.record.decided else "the targets"
    return [
        f"Warning: the model gives almost everyone one class, {quoted(found[0])} for {percent(found[1])} of {rows}. "
        "Such a model is hard to move whatever its merit, so also require a balanced accuracy."
    ]


def subjects(audited: AuditedModel, weight: float) -> str:
    """Put a total weight in words. Whole weights are taken to count subjects."""
    return counted(round(weight), "subject") if (audited.weights % 1 == 0).all() else f"a weight of {weight:,.6g}"


def set_notes(audited: AuditedModel, item: Decision) -> list[str]:
    """Say what the size of an item's set leaves out."""
    notes = []
    if audited.is_weighted and item.weight is not None:
        notes.append(f"The set has {counted(len(item.flips), 'row')}, standing for {subjects(audited, item.weight)}.")
    if item.fresh_seeds:
        notes.append(
            f"The model is random, and the set worked on {item.fresh_seeds_worked} of {item.fresh_seeds} fresh seeds."
        )
    return notes


def findings_lines(results: Decisions, refit_errors: list[str]) -> list[str]:
    wording, statuses = Wording.of(results.dataset), Counter(item.status for item in results)
    total = counted(len(results), wording.subject.noun)
    lines = [f"{total}; the number of {wording.nouns.heading} is known exactly for {statuses['exact']:,}."]
    lines += wording.scope
    if settled := sum(item.upper == 0 for item in results):
        lines.append(f"{settled:,} of them had {wording.nouns.settled}.")
    meanings = _statuses(results.dataset)
    lines += [f"{statuses[status]:,} of them {words}." for status, words in meanings.items() if statuses[status]]
    limited = (replace(item, reason=reasons.apart(item.reason)[0]) for item in results if item.reason)
    limits = Counter(_limit(item) for item in limited if item.lower == item.lower_converged > 0 and item.reason)
    lines += [f"For {count:,} of them {limit}." for limit, count in limits.items()]
    if wide := [item for item in results if reasons.WIDE in item.reason]:  # whose reasons all differ a little
        widest = min(wide, key=lambda item: item.lower / (item.upper or 1))
        lines.append(
            f"For {len(wide):,} of them the lower bound is under a third of the upper. Where they are furthest apart, "
            f"{reasons.apart(widest.reason)[1]}."
        )
    if failed := sum(item.failed_refits for item in results):
        lines.append(_failures(refit_errors, failed))
    return lines


def solver_lines(results: Decisions) -> list[str]:
    """Say where a tighter solver would raise the lower bound: by how much, and with which setting."""
    by_reason: dict[str, list[Decision]] = defaultdict(list)
    for item in results:
        if item.lower < item.lower_converged and item.lower_basis != OF_MINIMISER:
            by_reason[reasons.apart(item.reason)[0]].append(item)
    noun = Wording.of(results.dataset).subject.noun
    lines = []
    for reason, items in by_reason.items():
        now, then = (median_low(getattr(item, bound) for item in items) for bound in ("lower", "lower_converged"))
        lines.append(
            f"For {counted(len(items), noun)} the median lower bound could rise from {now:,} to {then:,}: {reason}."
        )
    return lines


def surprises(results: Decisions) -> Section | None:
    """List the decisions that are confident and yet fragile."""
    if not (found := confident_yet_fragile(results.dataset, results.contested)):
        return None
    nouns = Wording.of(results.dataset).nouns
    table = [(nouns.item, "score", nouns.heading, "others near that score")]
    table += [(quoted(item.id), f"{item.score:.3g}", interval(item), f"{usual:,}") for item, usual in found[:SHOWN]]
    note = (
        f"{counted(len(found), 'decision')} far from the cut-off took under half the {nouns.change}s of those just "
        "nearer to it. Such a decision rests on few training rows, so look at those first."
    )
    return Section("Confident and yet fragile", [note], table)


def _statuses(audited: AuditedModel) -> dict[str, str]:
    wording, up_to = Wording.of(audited), audited.record.up_to
    threat, subject = wording.threat, wording.subject
    return {
        "withstands": f"withstood {counted(up_to or 0, wording.nouns.change)}, as is proven; no more were asked about",
        "impossible": f"cannot be {wording.nouns.broken} by {threat.nouns.changing} {threat.editable}",
        "not found": "withstood every set that was tried, which proves no more than the lower bound",
        "cut short": "ran out of time: the bounds hold, but more time may tighten them",
        "not reproduced": f"could not be audited: a clean refit does not give the fitted model's {subject.noun}",
    }


def _limit(item: Decision) -> str:
    """Say what is missing from the lower bound, and why."""
    if item.lower_basis == OF_MINIMISER:
        return f"the lower bound may not hold for the model's solver: {reasons.FORMAT_1}"
    if item.lower < item.lower_converged:
        return f"the lower bound could rise to {item.lower_converged:,}: {item.reason}"
    return f"the lower bound {'is only the trivial 1' if item.lower == 1 else 'stops early'}: {item.reason}"


def _failures(refit_errors: list[str], count: int) -> str:
    return (
        f"{counted(count, 'refit')} failed, raising {', '.join(refit_errors)}. The search went on without "
        "the rows that caused it."
    )


def summary(
    results: Decisions,
    measures: Measures,
    budgets: list[tuple[str, ...]],
    groups: Section | None,
    recurring: list[tuple[Any, int]],
) -> str:
    wording = Wording.of(results.dataset)
    nouns = wording.nouns
    lines = [wording.question, *model_lines(results.dataset), *measures.accuracy_lines()]
    lines += ["", *findings_lines(results, measures.refit_errors)]
    if results.contested:
        lines += ["", *aligned(budgets), *measures.notes()]
    if groups:
        lines += ["", f"{groups.heading}:", *aligned(groups.table), *groups.paragraphs]
    if results.contested:
        lines += ["", *_most_fragile(results, wording)]
    if news := surprises(results):
        lines += ["", f"{news.heading}:", *aligned(news.table), *news.paragraphs]
    if tighter := solver_lines(results):
        lines += ["", *tighter]
    if recurring:
        units = "Training rows" if results.dataset.sources is None else "Sources"
        ids = ", ".join(f"{quoted(id)} ({count:,})" for id, count in recurring)
        lines += ["", f"{units} in the most {nouns.item}s' sets: {ids}.", wording.caveat]
    if (
        results.dataset.record.threat == Flip.name
        and results.dataset.question.targets_are_rows
        and wording.victim.is_one_model
    ):
        lines += ["", CURE]
    return "\n".join(lines)


def _most_fragile(results: Decisions, wording: Wording) -> list[str]:
    nouns, subject = wording.nouns, wording.subject.noun
    fragile = sorted([results[i] for i in results._featured if results[i].upper != 0][:SHOWN], key=fragility)
    columns = {nouns.item: [quoted(item.id) for item in fragile]}
    headings = [column.heading.lower() for column in wording.subject.columns()]
    columns |= dict(zip(headings, map(list, zip(*map(wording.subject.cells, fragile), strict=True)), strict=True))
    columns[nouns.heading] = [interval(item) for item in fragile]
    columns["status"] = [item.status for item in fragile]
    if results.dataset.is_weighted:
        columns["the set stands for"] = [
            "" if i.weight is None else subjects(results.dataset, i.weight) for i in fragile
        ]
    if any(item.fresh_seeds for item in fragile):
        columns["fresh seeds"] = [f"{i.fresh_seeds_worked} of {i.fresh_seeds}" * bool(i.fresh_seeds) for i in fragile]
    turns = "" if results.dataset.question.targets_are_rows else ", from as many columns as can be"
    heading = [f"The {SHOWN} {subject}s that take the fewest {nouns.change}s{turns}:"] * (
        len(results.contested) > SHOWN
    )
    return heading + aligned([tuple(columns), *zip(*columns.values(), strict=True)])


def explanation(audited: AuditedModel, item: Decision, refit_errors: list[str]) -> str:
    wording = Wording.of(audited)
    standing = wording.subject.standing(audited, item)
    return "\n".join([wording.question, *model_lines(audited), "", standing, *_answer(audited, item, refit_errors)])


def _answer(audited: AuditedModel, item: Decision, refit_errors: list[str]) -> list[str]:
    wording = Wording.of(audited)
    threat, nouns, succeeds = wording.threat, wording.nouns, wording.subject.succeeds(item)
    if item.status == "not reproduced":
        cure = "Give the rows, weights and random_state that it was trained with, or give the model unfitted."
        return [f"It was not audited: {item.reason}. {cure}"]
    if item.upper == 0:
        return [wording.subject.settled(nouns.change)]
    if item.status == "impossible":
        never = f"No way of {nouns.changing} {threat.editable} {succeeds}."
        return [never, *wording.scope, *([f"But {_limit(item)}."] if item.reason else [])]
    lines = [f"The number of {nouns.change}s that {succeeds} is {span(item.lower, item.upper)}.", *wording.scope]
    if item.lower > 1 and item.lower_basis != OF_MINIMISER:
        lines.append(f"A checked proof shows that no fewer than {item.lower:,} will do.")
    if item.lower_basis == OF_MINIMISER:
        lines.append(f"A checked proof shows that no fewer than {item.lower_converged:,} tip the exact minimiser.")
    if item.reason:
        lines.append(f"Here {_limit(item)}.")
    if item.failed_refits:
        lines.append(_failures(refit_errors, item.failed_refits))
    if meaning := _statuses(audited).get(item.status):
        lines.append(f"It {meaning}.")
    if item.upper is not None:
        if item.sources:
            parts = source_parts(audited, item)
            shown = ", ".join(f"{quoted(source)} ({rows})" for source, rows in parts)
            lines.append(f"One set that is enough: {shown}{', and others' if item.upper > len(parts) else ''}.")
        lines += [f"{wording.victim.fits} {threat.applied} gave it {wording.subject.after(audited, item)}:", ""]
        lines += [*row_lines(item, wording), "", *set_notes(audited, item), wording.caveat]
    return lines


def source_parts(audited: AuditedModel, item: Decision) -> list[tuple[Any, str]]:
    """Return the sources with the most rows in an item's set, and how many of their rows those are."""
    if audited.sources is None:
        return []
    sizes, used = np.bincount(audited.sources), Counter(audited.sources[item._rows].tolist()).most_common(SHOWN)
    return [(audited.source_ids[code], f"{rows:,} of its {counted(sizes[code], 'row')}") for code, rows in used]


def row_lines(item: ChangedRows, wording: Wording) -> list[str]:
    columns = {"row": item.flip_ids, "label": item.old_labels}
    if wording.nouns.relabels:
        columns = {"row": item.flip_ids, "old label": item.old_labels, "new label": item.new_labels}
    if item.sources:
        columns["source"] = item.flip_sources
    rows = [tuple(map(quoted, row)) for row in zip(*columns.values(), strict=True)]
    lines = aligned([tuple(columns), *rows[:SHOWN_ROWS]])
    if len(rows) > SHOWN_ROWS:
        lines.append(
            f"and {len(rows) - SHOWN_ROWS:,} more, which flipbound explain --rows lists (in Python, flip_ids)."
        )
    return lines


def members_table(members: Sequence[Decisions], id: Any) -> list[str]:
    """Show one target's result in each model of a list."""
    table = [("model", "decision", "flips", "status")]
    for number, item in enumerate((member.find(id) for member in members), 1):
        table.append((str(number), quoted(item.prediction), brief(item.lower, item.upper), item.status))
    return ["", f"{ALONE}:", *aligned(table)]
