"""No set within a budget takes any metric past its proven limit, by fresh fits of the user's model on every set."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import flipbound
from flipbound import CertifiedClassifier, PartitionClassifier

NEWTON = LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-10)
PARTS = PartitionClassifier(RidgeClassifier(), 7)
# A model, its number of classes, and the options of the audit.
CASES = {
    "ridge": (RidgeClassifier(3), 2, {}),
    "ridge, three classes": (RidgeClassifier(3), 3, {}),
    "logistic": (NEWTON, 2, {}),
    "logistic, removal": (make_pipeline(StandardScaler(), NEWTON), 2, {"threat": "remove"}),
    "ridge, sources": (RidgeClassifier(3), 2, {"sources": True}),
    "logistic, withdrawn sources": (NEWTON, 2, {"threat": "remove", "sources": True}),
    "ridge, removal": (RidgeClassifier(3), 2, {"threat": "remove"}),
    "ridge, a cut-off and weights": (RidgeClassifier(3), 2, {"threshold": 0.2, "sample_weight": True}),
    "ridge, three classes by sources": (RidgeClassifier(3), 3, {"sources": True}),
    "lbfgs, a cut-off": (LogisticRegression(C=0.3), 2, {"threshold": 0.4}),
    "softmax": (NEWTON, 3, {}),
    "svm": (LinearSVC(C=0.05, tol=1e-10), 2, {}),
    "capped vote": (CertifiedClassifier(clip=0.7, prior={0: 0.4, 1: 0.3, 2: 0.3}), 3, {}),
    "neighbours": (CertifiedClassifier("neighbours", robustness=2), 3, {}),
    "kernel": (CertifiedClassifier(), 3, {}),
    "vote, sources": (CertifiedClassifier("ridge"), 2, {"sources": True}),
    "parts": (PARTS, 3, {}),
    "parts, removal": (PARTS, 2, {"threat": "remove"}),
    "parts, sources": (PARTS, 2, {"sources": True}),
    "search": (GridSearchCV(RidgeClassifier(), {"alpha": [1, 30]}, cv=2), 2, {}),
    "list": ([RidgeClassifier(3), NEWTON], 2, {}),
    "tree": (DecisionTreeClassifier(max_depth=2, random_state=0), 2, {}),
}
QUESTIONS = [
    ("changed", "up"),
    *product(("accuracy", "balanced_accuracy", "positive_rate", "rate_gap"), ("down", "up")),
]
M, N, EDITABLE = 60, 40, 6


def figure(metric, decisions, clean, truth, groups):
    if metric == "rate_gap":
        return np.ptp([np.mean(decisions[groups == group] == 1) for group in set(groups)])
    if metric in ("changed", "positive_rate"):
        return np.mean(decisions != clean if metric == "changed" else decisions == 1)
    return getattr(metrics, f"{metric}_score")(truth, decisions)


class Problem:
    def __init__(self, name, seed):
        self.model, n_classes, options = CASES[name]
        rng = np.random.default_rng(seed)
        rows = rng.normal(size=(M + N, 2)) * np.where(np.arange(M + N) < M, 1, 0.5)[:, None]
        labels = (
            np.column_stack([rows, 0 * rows[:, 0]])[:, -n_classes:] * 3 + rng.gumbel(size=(M + N, n_classes))
        ).argmax(1)
        (self.X, self.targets), (self.y, self.truth) = np.split(rows, [M]), np.split(labels, [M])
        self.groups, self.classes = np.arange(N) % 3, range(n_classes)
        editable = EDITABLE - (n_classes > 2 or "sources" in options or name.startswith("parts"))
        given = {"sources": np.arange(M) // 2, "sample_weight": rng.integers(1, 4, M)}
        self.options = {key: given.get(key, value) for key, value in options.items()}
        self.options |= {"flippable": np.arange(M) < editable, "pos_label": 1}
        self.outcomes = list(self._outcomes(editable))

    def decisions(self, rows, labels):
        """For each of the models."""
        y, kept = self.y.copy(), np.ones(M, bool)
        if self.options.get("threat") == "remove":
            kept[rows] = False
        else:
            y[rows] = labels
        weights = {"sample_weight": self.options["sample_weight"][kept]} if "sample_weight" in self.options else {}
        models = self.model if isinstance(self.model, list) else [self.model]
        fits = [clone(model).fit(self.X[kept], y[kept], **weights) for model in models]
        if (threshold := self.options.get("threshold")) is None:
            return [fit.predict(self.targets) for fit in fits]
        (fit,) = fits
        response = (
            fit.predict_proba(self.targets)[:, 1]
            if hasattr(fit, "predict_proba")
            else fit.decision_function(self.targets)
        )
        return [(response >= threshold).astype(int)]

    def _outcomes(self, editable):
        sources = self.options.get("sources", np.arange(M))
        for rows in (list(rows) for size in range(5) for rows in combinations(range(editable), size)):
            if (changes := len(set(sources[rows]))) <= 2:
                others = [[c for c in self.classes if c != self.y[row]] for row in rows]
                for labels in [None] if self.options.get("threat") else product(*others):
                    yield changes, self.decisions(rows, labels)

    def harm(self, metric, sign, decisions):
        pairs = zip(decisions, self.outcomes[0][1], strict=True)
        return min(sign * figure(metric, own, clean, self.truth, self.groups) for own, clean in pairs)


problem_of = cache(Problem)


def check(name, seed, metric, direction, folder=None):
    """Return how many budgets got a limit under that of counting one by one."""
    problem, sign = problem_of(name, seed), 1 if direction == "up" else -1
    asked = {"metric": metric, "direction": direction, "groups": problem.groups if metric == "rate_gap" else None}
    results = flipbound.audit_metric(
        problem.model,
        problem.X,
        problem.y,
        problem.targets,
        target_labels=problem.truth,
        budget=[0, 1, 2],
        effort="quick",
        n_jobs=1,
        out=folder,
        **asked,
        **problem.options,
    )
    harms = [(changes, problem.harm(metric, sign, decisions)) for changes, decisions in problem.outcomes]
    for item in flipbound.load(folder) if folder else results:
        worst = max(harm for changes, harm in harms if changes <= item.budget)
        assert sign * item.clean == pytest.approx(harms[0][1])
        assert sign * item.clean <= sign * item.attacked <= worst + 1e-12
        assert worst - 1e-12 <= sign * item.proven <= sign * item.one_by_one
        assert problem.harm(metric, sign, problem.decisions(item.flips, item.new_labels)) == pytest.approx(
            sign * item.attacked
        )
        # No proof was made void by a set that went past it.
        assert "stopping rule" not in item.reason
    return sum(item.proven != item.one_by_one for item in results)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_no_set_passes_a_limit(name, tmp_path):
    """The first models get every question, one for each threat; the others get two each, in turn."""
    place = list(CASES).index(name)
    questions = QUESTIONS if place < 5 else [QUESTIONS[(2 * place + turn) % len(QUESTIONS)] for turn in range(2)]
    gains = [check(name, 0, *question, tmp_path / "run" if not i else None) for i, question in enumerate(questions)]
    assert sum(gains) or place >= 5
