"""Look for a false lower bound: refit the user's own estimator after every set of one and two changes.

Each prover is then asked on its own for one more than the truth, so that a strong one cannot hide a wrong one. An
audit's attacks are left out. They take most of its time, and can only take a bound away.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from flipbound._audit.estimator.examples import in_memory
from flipbound._audit.families.convex import ConvexFamily
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.run import family_of
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

HEADER = ("Threat", "Model", "Bound", "Problems", "Refits", "Targets", "Too high", "Proved 2 of 2", "By energy")
MOST = 2  # changes in the sets that are all tried
CANDIDATES = 20  # random rows for each target that is kept
ROWS = (60, 24, 150)  # on few rows the bounds are strained, and on many they are tight
MANY_ROWS = 1500  # on which even the proofs for a softmax and for balanced weights are nearly exact


@dataclass(frozen=True)
class Problem:
    X: Any
    y: np.ndarray
    editable: np.ndarray  # positions


@dataclass(frozen=True)
class Threat:
    name: str  # as `audit` takes it
    source_rows: int = 1  # how many rows one change may touch
    scaler: bool = False  # whether a StandardScaler stands before the model

    def sources(self, problem: Problem) -> np.ndarray | None:
        return np.arange(len(problem.y)) // self.source_rows if self.source_rows > 1 else None

    def changed(self, problem: Problem, size: int) -> Iterator[Problem]:
        """The training set after each set of this many changes."""
        sets = (combinations(problem.editable, n) for n in range(size, size * self.source_rows + 1))
        for rows in map(np.array, chain.from_iterable(sets)):
            if len(set(rows // self.source_rows)) == size:
                yield from _removed(problem, rows) if self.name == "remove" else _flipped(problem, rows)


def _flipped(problem: Problem, rows: np.ndarray) -> Iterator[Problem]:
    n_classes = problem.y.max() + 1
    for steps in product(range(1, n_classes), repeat=len(rows)):
        y = problem.y.copy()
        y[rows] = (y[rows] + steps) % n_classes
        yield replace(problem, y=y)


def _removed(problem: Problem, rows: np.ndarray) -> Iterator[Problem]:
    kept = np.delete(np.arange(len(problem.y)), rows)
    yield replace(problem, X=problem.X[kept], y=problem.y[kept])


THREATS = {
    "flip": Threat("flip"),
    "remove": Threat("remove"),
    "remove, behind a scaler": Threat("remove", scaler=True),
    "flip, by sources of two rows": Threat("flip", source_rows=2),
    "remove, by sources of two rows": Threat("remove", source_rows=2),
}


SCALES = {
    "standard": lambda values: values,
    "uneven": lambda values: (values + 3) * np.logspace(0, 4, values.shape[1]),
    "offset": lambda values: values + np.logspace(2, 6, values.shape[1]),
    "skewed": lambda values: np.exp(values) * np.logspace(0, 7, values.shape[1]),
    "collinear": lambda values: values[:, :1] + 1e-5 * values,
}


@dataclass(frozen=True)
class Variant:
    scale: str  # a key of SCALES
    sparse: bool
    dtype: type

    def rows(self, values: np.ndarray) -> Any:
        values = SCALES[self.scale](values).astype(self.dtype)
        return sparse.csr_matrix(values) if self.sparse else values


VARIANTS = [Variant(*choice) for choice in product(("standard", "uneven"), (False, True), (np.float64, np.float32))]
VARIANTS += [Variant(scale, False, np.float64) for scale in ("offset", "skewed", "collinear")]
DENSE = [variant for variant in VARIANTS if not variant.sparse]
CONVERGING = [variant for variant in VARIANTS if variant.scale == "standard" and variant.dtype is np.float64]


class Statsmodels:
    """Fits as a user of statsmodels does, behind the methods that the sweep calls."""

    def __init__(self, glm: bool) -> None:
        self.glm = glm

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Statsmodels":
        import statsmodels.api as sm

        rows = sm.add_constant(X)
        self.results = (sm.GLM(y, rows, sm.families.Binomial()) if self.glm else sm.Logit(y, rows)).fit(disp=0)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return np.insert(X, 0, 1, axis=1) @ self.results.params

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self.results.predict(np.insert(X, 0, 1, axis=1)) > 0.5).astype(int)


@dataclass(frozen=True)
class Model:
    estimator: Any
    n_classes: int = 2
    variants: Sequence[Variant] = field(default_factory=lambda: VARIANTS)
    converged: bool = False  # if so, it stands for the exact minimiser, and tests `lower_converged` instead of `lower`
    share: float = 0.25  # of the first problem's targets, in each further one; a proof takes as long as five refits
    rows: Sequence[int] = ROWS

    def drawn(self, rng: np.random.Generator) -> Any:
        """With a random strength for its penalty, if it has one."""
        estimator, strength = clone(self.estimator, safe=False), rng.choice([0.1, 1, 10])
        head = getattr(estimator, "estimator", estimator)
        for name in ("C", "alpha"):
            if getattr(head, name, None) == 1:
                head.set_params(**{name: strength, "random_state": 0})
        return estimator


def _converged(estimator: Any) -> Model:
    return Model(estimator.set_params(tol=1e-10, max_iter=100_000), variants=CONVERGING, converged=True)


def _tight(n_classes: int, **settings: Any) -> Model:
    estimator = LogisticRegression(solver="newton-cholesky", tol=1e-10, **settings)
    return Model(estimator, n_classes, CONVERGING, rows=[MANY_ROWS])


WEIGHTS = {0: 0.6, 1: 2.5}
MODELS = {
    **{
        f"logistic, {solver}": Model(LogisticRegression(solver=solver))
        for solver in ("lbfgs", "newton-cg", "newton-cholesky", "liblinear")
    },
    "logistic, sag": _converged(LogisticRegression(solver="sag")),
    "logistic, dual liblinear": _converged(LogisticRegression(solver="liblinear", dual=True)),
    "logistic, class weights": Model(LogisticRegression(class_weight=WEIGHTS)),
    "logistic, balanced": Model(LogisticRegression(class_weight="balanced")),
    "logistic, balanced, liblinear": Model(LogisticRegression(class_weight="balanced", solver="liblinear")),
    "logistic, no penalty": Model(LogisticRegression(C=np.inf)),
    "logistic, L1, liblinear": _converged(LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=2)),
    "logistic, elastic net, saga": _converged(LogisticRegression(l1_ratio=0.5, solver="saga")),
    "ridge, auto": Model(RidgeClassifier(), share=1),
    "ridge, svd": Model(RidgeClassifier(solver="svd"), variants=DENSE, share=1),
    "ridge, sparse_cg": Model(RidgeClassifier(solver="sparse_cg"), share=1),
    "ridge, lsqr": _converged(RidgeClassifier(solver="lsqr")),
    "ridge, class weights": Model(RidgeClassifier(class_weight=WEIGHTS)),
    "ridge, balanced": Model(RidgeClassifier(class_weight="balanced")),
    "LinearSVC": Model(LinearSVC()),
    "LinearSVC, balanced": Model(LinearSVC(class_weight="balanced")),
    "LinearSVC, L1": _converged(LinearSVC(penalty="l1")),
    "statsmodels' Logit": Model(Statsmodels(glm=False), variants=DENSE),
    "statsmodels' GLM": Model(Statsmodels(glm=True), variants=DENSE),
    "three classes, ridge": Model(RidgeClassifier(), 3, share=1),
    "three classes, logistic against the rest": Model(OneVsRestClassifier(LogisticRegression()), 3),
    "three classes, LinearSVC": Model(LinearSVC(), 3),
    "three classes, softmax": Model(LogisticRegression(), 3),
    "logistic, balanced, many rows": _tight(2, class_weight="balanced"),
    "three classes, softmax, many rows": _tight(3),
}


@dataclass(frozen=True)
class Tally:
    problems: int = 0
    refits: int = 0
    targets: int = 0
    too_high: int = 0
    needing_most: int = 0  # targets that MOST changes tip, and no fewer
    proved: int = 0  # those of them that have MOST as their bound
    proved_by_energy: int = 0  # the same, by any certificate that is built on energies

    def cells(self) -> list[str]:
        counts = [f"{count:,}" for count in (self.problems, self.refits, self.targets, self.too_high)]
        return counts + [f"{count / max(self.needing_most, 1):.0%}" for count in (self.proved, self.proved_by_energy)]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


def sweep_problem(threat: str, name: str, variant: Variant, seed: int, n_targets: int, n_changes: int) -> Tally:
    """``n_changes`` is how many single flips are possible."""
    rng, model = np.random.default_rng([seed, *name.encode(), VARIANTS.index(variant)]), MODELS[name]
    estimator, m, d = (
        model.drawn(rng),
        model.rows[(2 * seed + VARIANTS.index(variant)) % len(model.rows)],
        rng.integers(2, 5),
    )
    if THREATS[threat].scaler and not isinstance(estimator, Statsmodels):
        estimator = make_pipeline(StandardScaler(with_mean=not variant.sparse), estimator)
    values = rng.normal(size=(m, d))
    y = np.argmax(np.c_[np.full(m, 0.3), values][:, : model.n_classes] + rng.gumbel(size=(m, model.n_classes)), axis=1)
    y[-3 * model.n_classes :] = np.arange(3 * model.n_classes) % model.n_classes  # so that no class can be emptied
    problem = Problem(variant.rows(values), y, np.arange(n_changes // (model.n_classes - 1)))
    values = 1.3 * rng.normal(size=(CANDIDATES * n_targets, d))
    if m == MANY_ROWS:  # a change then moves a decision only if it is very near the boundary
        values = (
            _on_boundary(clone(estimator).fit(problem.X, y), variant, values) + rng.normal(size=values.shape) * 8 / m
        )
    candidates = variant.rows(values)

    truth, overshoot, refits = _refitted(estimator, THREATS[threat], problem, candidates)
    # A bound is most easily too high where the fewest changes tip a target most narrowly.
    ranked = np.argsort(overshoot)
    by_truth = [ranked[truth[ranked] == size][: n_targets // MOST] for size in range(1, MOST + 1)]
    chosen, tally = np.concatenate(by_truth), Tally(problems=1, refits=refits)
    if not len(chosen):
        return tally
    family = _family(estimator, THREATS[threat], problem, candidates[chosen])
    for fewest, bounds in zip(truth[chosen], _bounds(family, model.converged, truth[chosen]), strict=True):
        most, best = int(fewest == MOST), max(bounds.values(), default=1)
        by_energy = max(bounds.get(kind, 1) for kind in ("energy", "one against the rest", "softmax"))
        tally += Tally(0, 0, 1, int(best > fewest), most, most * (best == MOST), most * (by_energy == MOST))
    return tally


def _on_boundary(fit: Any, variant: Variant, values: np.ndarray) -> np.ndarray:
    """Move each row toward its mirror image for as long as it keeps its class."""
    classes, beyond = fit.predict(variant.rows(values)), -values
    for _ in range(20):
        middles = (values + beyond) / 2
        is_same = (fit.predict(variant.rows(middles)) == classes)[:, None]
        values, beyond = np.where(is_same, middles, values), np.where(is_same, beyond, middles)
    return values


def _refitted(estimator: Any, threat: Threat, problem: Problem, targets: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """The fewest changes that tip each target, or else MOST + 1; the most that so few overshoot; and the fits made."""
    clean = clone(estimator, safe=False).fit(problem.X, problem.y).predict(targets)
    truth, overshoot, refits = np.full(len(clean), MOST + 1), np.zeros(len(clean)), 0
    for size in range(1, MOST + 1):
        for changed in threat.changed(problem, size):
            fit, refits = clone(estimator, safe=False).fit(changed.X, changed.y), refits + 1
            tipped = np.flatnonzero((fit.predict(targets) != clean) & (truth >= size))
            if len(tipped):
                scores = fit.decision_function(targets[tipped])
                past = np.abs(scores) if scores.ndim == 1 else scores.max(axis=1) - np.choose(clean[tipped], scores.T)
                truth[tipped], overshoot[tipped] = size, np.maximum(overshoot[tipped], past)
    return truth, overshoot, refits


def _family(estimator: Any, threat: Threat, problem: Problem, targets: Any) -> ConvexFamily:
    flippable = np.isin(np.arange(len(problem.y)), problem.editable)
    examples = in_memory(problem.X, problem.y, targets, None, flippable=flippable, sources=threat.sources(problem))
    given = estimator.fit(problem.X, problem.y).results if isinstance(estimator, Statsmodels) else estimator
    return family_of(given, examples, AuditOptions(threat=threat.name), Settings())


def _bounds(family: ConvexFamily, converged: bool, truth: np.ndarray) -> Iterator[dict[str, int]]:
    """For each target, the bound by each kind of certificate, up to one more than the truth."""
    problem, optimum, tol_multiple = family.problem, getattr(family, "optimum", None), float(not converged)
    if optimum is None or not (converged or family.watch.problem):  # the audit claims nothing
        yield from ({} for _ in truth)
        return
    vars(family)["tol_multiples"] = (tol_multiple,)
    lemmas = {(lemma.kind, lemma.tol_multiple): shown for lemma, shown in family.lemmas(range(len(truth)), Deadline())}
    most = problem.most_covered(tol_multiple) + 1
    for target, fewest in enumerate(truth):
        goal, asked = problem.goal(target), range(2, min(fewest + 1, most) + 1)
        direction = family.direction(optimum, goal)
        proofs = (
            prover.search(goal, direction, lemmas).prove(tol_multiple, asked) for prover in family.provers if asked
        )
        yield {proof.certificate.kind: proof.certificate.bound for proof in proofs if proof.certificate}


def _tally(threat: str, name: str, first_targets: int, further_targets: int, n_changes: int, seed: int) -> Tally:
    total, variants = Tally(), MODELS[name].variants
    for variant, turn in product(variants, range(max(1, 4 // len(variants)))):
        with warnings.catch_warnings(action="ignore"):
            size = further_targets if total.problems else first_targets
            total += sweep_problem(threat, name, variant, seed + turn, size, n_changes)
    return total


def sweep(n_targets: int, n_changes: int, seed: int) -> Iterator[tuple[str, ...]]:
    """With up to ``n_targets`` in a problem. The other threats get fewer, and one line for all models."""
    for name, model in MODELS.items():
        tally = _tally("flip", name, n_targets, round(n_targets * model.share), n_changes, seed)
        yield "flip", name, "`lower_converged`" if model.converged else "`lower`", *tally.cells()
    for threat in list(THREATS)[1:]:
        few = n_targets // 25
        yield (
            threat,
            "all",
            "as above",
            *sum((_tally(threat, name, few, few, 8, seed) for name in MODELS), Tally()).cells(),
        )
