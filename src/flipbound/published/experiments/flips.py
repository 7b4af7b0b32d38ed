"""The evaluation of "On Robustness of Linear Classifiers to Targeted Data Poisoning", for both methods."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib

from flipbound.published.experiments import figures, summary
from flipbound.published.experiments.measure import Evaluation
from flipbound.published.experiments.sets import EvaluationSet
from flipbound.published.experiments.tables import write_table
from flipbound.report.style import save
from flipbound.runs.settings import Settings
from flipbound.utils.progress import Progress


def _evaluate(name: str, source: EvaluationSet, out: Path, settings: Settings) -> tuple[str, dict[str, Any]]:
    evaluation = Evaluation(source, out / name, settings.effort, settings.seed)
    measured = evaluation.measure()
    if source.picture and (
        drawn := figures.tipped_digits(evaluation.clean.data, measured["flipbound"]["flips"], source.picture)
    ):
        save(drawn, out / name / "tipped.png")
    return name, measured


def reproduce(sources: Mapping[str, EvaluationSet], out: Path, settings: Settings, progress: Progress) -> list[str]:
    """Measure what is left, a set to a process. Write the figures and tables, and return the tables as text."""
    done: dict[str, dict[str, Any]] = {}
    progress("Sets", 0, len(sources))
    parallel = joblib.Parallel(min(settings.threads, len(sources)), return_as="generator_unordered")
    for name, measured in parallel(
        joblib.delayed(_evaluate)(name, source, out, settings) for name, source in sources.items()
    ):
        done[name] = measured
        progress("Sets", len(done), len(sources))
    sets = {name: done[name] for name in sources}

    times, transfer, sanitising = (
        summary.times_table(sets),
        summary.transfer_table(sets),
        summary.sanitising_table(sets),
    )
    save(figures.bars(times, list(times.columns[1:]), "processor seconds for a target"), out / "times.png")
    compared = [column for column in sanitising.columns if column.startswith(("Our", "Algorithm"))]
    save(figures.bars(sanitising, compared, "mean upper bound"), out / "sanitising.png")
    for name, measured in sets.items():
        save(figures.histograms(name, measured), out / name / "histograms.png")
        save(figures.accuracy_against_success(name, transfer[transfer.set == name]), out / name / "transfer.png")
    write_table(out, "transfer", transfer)
    tables = {
        "bounds": summary.bounds_table(sets),
        "rivals": summary.rivals_table(sets),
        "times": times,
        "transfer-overview": summary.transfer_overview(transfer),
        "sanitising": sanitising,
    }
    return [write_table(out, name, table) for name, table in tables.items()]
