"""Figures 3 and 4 and Table 3 of "Resilient Linear Classification"."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flipbound._bounds.solvers.separation import separate
from flipbound.compare.stress.attacks import Attacker, Tampering
from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.published.experiments.tables import write_table
from flipbound.published.resilient import svm
from flipbound.report.style import BLUE, GREY, RED, Picture, picture, save
from flipbound.resilient.estimators import MajorityClassifier, ZeroOneClassifier
from flipbound.resilient.guarantees import majority_cap, resilience_bound, worst_class_error
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import dense, signed_rows, unit
from flipbound.utils.progress import Progress

LEARNERS = ("SVM", "0-1", "majority 0-1")
SIZES, OVERLAP = (20, 80), 24  # positive and negative synthetic rows, and the negative ones that Figure 3 moves
PATIENTS, PATIENT_OVERLAP, MEASUREMENTS = (37, 49), (16, 21), slice(39, 99)


@dataclass(frozen=True, eq=False)
class TamperedSet:
    """Rows before and after an attack, which leaves their labels as they are."""

    clean: np.ndarray
    X: np.ndarray
    y: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, y: np.ndarray, attack: str, budget: tuple[int, int], rng: np.random.Generator
    ) -> TamperedSet:
        attacker = Attacker(X, y, np.arange(X.shape[1]), rng)
        tampering = Tampering(np.arange(0)) if attack == "none" else getattr(attacker, attack)(*budget)
        return cls(X, dense(attacker.applied(tampering)[0]), y)

    def hyperplane(self, learner: str) -> np.ndarray:
        if learner == "SVM":
            hyperplane = svm(self.X, self.y).plane
            return np.zeros(self.X.shape[1] + 1) if hyperplane is None else hyperplane
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No plane was found")
            model = (ZeroOneClassifier if learner == "0-1" else MajorityClassifier)().fit(self.X, self.y)
        return np.append(model.coef_, model.intercept_)

    def V(self, hyperplane: np.ndarray) -> float:
        return worst_class_error(self.y, np.where(self.clean @ hyperplane[:-1] + hyperplane[-1] > 0, 1, -1))

    def errors(self, hyperplane: np.ndarray) -> int:
        return int((self.y * (self.X @ hyperplane[:-1] + hyperplane[-1]) <= 0).sum())

    def optimal_range(self, majority: bool) -> tuple[float, float]:
        """In two dimensions, the least and greatest V among all optimal hyperplanes, by enumeration."""
        points = np.unique(np.vstack([self.X, self.clean]), axis=0)
        steps = np.array([a - b for a, b in combinations(points, 2)])
        critical = np.unique(np.arctan2(steps[:, 0], -steps[:, 1]) % np.pi)
        between = (critical + np.append(critical[1:], critical[0] + np.pi)) / 2
        angles = np.append(between, between + np.pi)
        scores = np.column_stack([np.cos(angles), np.sin(angles)]) @ points.T
        order = np.argsort(scores, axis=1)

        def errors(rows: np.ndarray) -> np.ndarray:
            """By class, for each direction and each cut between two points."""
            counts = (rows[:, None] == points).all(axis=2).T @ np.column_stack([self.y > 0, self.y < 0]).astype(int)
            below = np.pad(counts[order].cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
            return np.array([below[..., 0], (self.y < 0).sum() - below[..., 1]])

        seen, sizes = errors(self.X), np.array([(self.y > 0).sum(), (self.y < 0).sum()])
        caps = list(map(majority_cap, sizes)) if majority else sizes
        allowed = (seen[0] <= caps[0]) & (seen[1] <= caps[1])
        optimal = allowed & (seen.sum(axis=0) == seen.sum(axis=0)[allowed].min())
        rates = (errors(self.clean)[:, optimal] / sizes[:, None]).max(axis=0)
        return float(rates.min()), float(rates.max())


def _is_separable(X: np.ndarray, y: np.ndarray) -> bool:
    rows = dense(signed_rows((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9), y))
    return separate(unit(rows), Deadline()) is not None


def _synthetic(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussians, drawn again until a line separates them, as the paper assumes."""
    y = np.repeat([1, -1], SIZES)
    while not _is_separable(X := rng.standard_normal((len(y), 2)) + 2 * y[:, None], y):
        pass
    return X, y


def figure_3(rng: np.random.Generator) -> tuple[Picture, pd.DataFrame]:
    (X, y), rows = _synthetic(rng), []
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 200)] * 2), axis=-1)
    with picture(8, 8) as figure:
        axes = figure.subplots(3, 3, sharex=True, sharey=True)
        for line, attack in zip(axes, ("none", "point", "overlap"), strict=True):
            attacked = TamperedSet.of(X, y, attack, (0, OVERLAP), rng)
            moved = (attacked.X != X).any(axis=1)
            shown = attacked.X / np.maximum(np.abs(attacked.X).max(axis=1) / 5.7, 1)[:, None]  # far rows at the edge
            for axis, learner in zip(line, LEARNERS, strict=True):
                hyperplane = attacked.hyperplane(learner)
                worst = np.nan if learner == "SVM" else attacked.optimal_range(learner != "0-1")[1]
                rows.append((attack, learner, attacked.errors(hyperplane), attacked.V(hyperplane), worst))
                sides = (grid @ hyperplane[:-1] + hyperplane[-1] > 0).astype(float)
                axis.contourf(grid[..., 0], grid[..., 1], sides, [-1, 0.5, 2], colors=[BLUE, RED], alpha=0.12)
                colours = np.where(y > 0, RED, BLUE)
                axis.scatter(*shown[~moved].T, c=colours[~moved], s=12)
                axis.scatter(*shown[moved].T, c=colours[moved], s=45, marker="x", linewidths=1.2)
                tie = f" (worst optimum {worst:.2f})" if worst > attacked.V(hyperplane) else ""
                axis.set(title=f"{learner}\nV = {attacked.V(hyperplane):.2f}{tie}", xticks=[], yticks=[])
            line[0].set_ylabel("no attack" if attack == "none" else f"{attack} attack")
        figure.supxlabel("Red is positive. Crosses are tampered rows; the far one is drawn at the edge.", fontsize=9)
    return figure, pd.DataFrame(
        rows, columns=["Attack", "Learner", "Training errors", "V", "V of the worst optimal plane"]
    )


def figure_4(rng: np.random.Generator, sets: int, draws: int, progress: Progress) -> tuple[Picture, pd.DataFrame]:
    budgets, rows = range(SIZES[0] + 1), []
    for done in range(sets):
        progress("Figure 4", done, sets)
        X, y = _synthetic(rng)
        attacked_sets = (
            (alpha, TamperedSet.of(X, y, "beyond", (alpha, 0), rng)) for alpha in budgets for _ in range(draws)
        )
        rows += [(alpha, attacked.V(attacked.hyperplane("majority 0-1"))) for alpha, attacked in attacked_sets]
    found = pd.DataFrame(rows, columns=["Tampered positive rows", "Greatest V"])
    table = found.groupby("Tampered positive rows", as_index=False).max()
    table["Bound"] = [resilience_bound(*SIZES, alpha, 0) for alpha in budgets]
    with picture(5.6, 3.6) as figure:
        axis = figure.subplots()
        axis.plot(budgets, table["Bound"], color=BLUE, label="bound")
        axis.plot(*found.drop_duplicates().to_numpy().T, ".", color=GREY, markersize=3, label="trials")
        axis.scatter(budgets, table["Greatest V"], color=RED, marker="x", label=f"greatest of {sets * draws}", zorder=3)
        axis.set(xlabel=f"tampered positive rows, of {SIZES[0]}", ylabel="V", xticks=budgets[::2])
        axis.legend()
    return figure, table


def stacked(rng: np.random.Generator, sets: int) -> pd.DataFrame:
    """Whether a budget of 24 can force V = 1 on the 0-1 loss outright, and not by a tie."""
    rows = []
    for _ in range(sets):
        X, y = _synthetic(rng)
        tampered = X.copy()
        tampered[-OVERLAP:] = X[y > 0].mean(axis=0) + 1000 * (X[y > 0].mean(axis=0) - X[y < 0].mean(axis=0))
        attacked = TamperedSet(X, tampered, y)
        rows.append([attacked.optimal_range(False)[0] == 1, attacked.V(attacked.hyperplane("majority 0-1"))])
    forced, majority = np.array(rows, float).T
    columns = ["Sets", "Share where every 0-1 optimum has V = 1", "Greatest V of majority 0-1"]
    return pd.DataFrame([(sets, forced.mean(), majority.max())], columns=columns)


def _patients(path: Path, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    data = from_files(path, None, TableOptions(label="class", positive="1"))  # the second class, 'not 1', is ill
    while True:
        rows = [
            rng.choice(np.flatnonzero(data.y == s), n, replace=False) for s, n in zip((1, -1), PATIENTS, strict=True)
        ]
        yield dense(data.X)[np.concatenate(rows), MEASUREMENTS], np.repeat([1, -1], PATIENTS)


def table_3(path: Path, rng: np.random.Generator, subsets: int, progress: Progress) -> pd.DataFrame:
    """On separable subsets, as the paper's V = 0 without an attack implies, and on the others met on the way."""
    rows: list[tuple[Any, ...]] = []
    kept, drawn = {"separable": 0, "not separable": 0}, {"separable": 0, "not separable": 0}
    for X, y in _patients(path, rng):
        if min(kept.values()) == subsets or sum(drawn.values()) == 200 * subsets:
            break
        kind = "separable" if _is_separable(X, y) else "not separable"
        drawn[kind] += 1
        if kept[kind] < subsets:
            progress("Table 3", sum(kept.values()), 2 * subsets)
            kept[kind] += 1
            for attack in ("none", "point", "overlap"):
                attacked = TamperedSet.of(X, y, attack, PATIENT_OVERLAP, rng)
                for learner in LEARNERS:
                    hyperplane = attacked.hyperplane(learner)
                    tie = attacked.errors(hyperplane) >= min(PATIENTS) if learner == "0-1" else np.nan
                    rows.append((kind, attack, learner, attacked.V(hyperplane), tie))
    found = pd.DataFrame(rows, columns=["Subsets", "Attack", "Learner", "V", "tie"]).astype({"tie": float})
    found["Subsets"] = [f"{kind} ({drawn[kind]} of {sum(drawn.values())} drawn)" for kind in found["Subsets"]]
    figures = {
        "Median V": ("V", "median"),
        "Greatest V": ("V", "max"),
        "Share tied with a constant plane": ("tie", "mean"),
    }
    return found.groupby(["Subsets", "Attack", "Learner"], sort=False).agg(**figures).reset_index()


def reproduce(data: Path | None, out: Path, sets: int, draws: int, seed: int, progress: Progress) -> list[str]:
    """Write the figures and tables, and return the tables as text. Table 3 needs arrhythmia.csv in ``data``."""
    rngs, tables = np.random.default_rng(seed).spawn(4), {}
    if data is not None:
        tables["table-3"] = table_3(data / "arrhythmia.csv", rngs[2], sets, progress)
    progress("Figure 3", 0, 0)
    for name, (figure, table) in {
        "figure-3": figure_3(rngs[0]),
        "figure-4": figure_4(rngs[1], sets, draws, progress),
    }.items():
        save(figure, out / f"{name}.png")
        tables[name] = table
    tables["stacked"] = stacked(rngs[3], 4 * sets)
    return [write_table(out, name, table) for name, table in sorted(tables.items())]
