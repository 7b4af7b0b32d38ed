import re

import numpy as np
import pandas as pd
import pytest

import flipbound

LOANS = pd.DataFrame(
    {"income": [10, 20, None, 40, 50, 60], "home": ["rent", "rent", "own", "own", "rent", "own"]},
    index=["001", "002", "003", "004", "005", "006"],
)
DECISIONS = ["deny", "deny", "deny", "grant", "grant", "grant"]
APPLICANTS = pd.DataFrame({"home": ["rent", "boat"], "income": [15, 15]}, index=["=A1", "007"])


def test_results_speak_of_the_users_rows_and_labels(tmp_path):
    results = flipbound.bounds(LOANS, DECISIONS, APPLICANTS, "grant")
    results.save(tmp_path)
    for each in (results, flipbound.load(tmp_path)):
        assert [(item.id, item.desired) for item in each] == [("=A1", "grant"), ("007", "grant")]
        assert each.feature_names[0] == "income"
        assert "home=boat" in each.feature_names
        assert each[1].upper == each.fewest_errors.upper == 1  # row 003 is filled with 40, like row 004
        item = each.find("=A1")
        assert item.flip_ids == LOANS.index[item.flips].tolist()
        assert f"r is exactly {item.upper}" in each.explain("=A1")
        assert each.to_frame()[["target", "upper"]].values.tolist() == [["=A1", item.upper], ["007", 1]]
    assert [line.split(",")[0] for line in (tmp_path / "results.csv").read_text().splitlines()[1:]] == ["'=A1", "007"]


@pytest.mark.parametrize("classes", [(False, True), (2, 10), ("10", "2"), (-1.5, 0.5)])
def test_a_positive_score_means_the_later_class(tmp_path, classes):
    flipbound.bounds([[0], [1]], [classes[1], classes[0]], [[5]], classes[0]).save(tmp_path)
    item = flipbound.load(tmp_path)[0]
    assert item.intercept > 0 > item.coef[0] + item.intercept
    assert (item.desired, type(item.desired)) == (classes[0], type(classes[0]))


def test_no_targets_give_no_intervals(tmp_path):
    flipbound.bounds([[0], [0]], [0, 1], np.empty((0, 1)), 1).save(tmp_path)
    results = flipbound.load(tmp_path)
    assert (len(results), results.fewest_errors.lower) == (0, 1)


@pytest.mark.parametrize(
    "setting", [{"effort": "max"}, {"seed": -1}, {"seed": None}, {"n_jobs": 0}, {"time_limit": float("nan")}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=re.escape(repr(*setting.values()))):
        flipbound.fewest_errors([[0], [1]], [0, 1], **setting)


def test_a_search_too_large_for_memory_is_refused_up_front(monkeypatch):
    monkeypatch.setattr("flipbound.utils.memory._headrooms", lambda: [40e6])
    monkeypatch.setattr("flipbound._bounds.space.Space.of", None)
    X = np.random.default_rng(0).random((2000, 300))
    with pytest.raises(flipbound.InputError, match=r"Searching 2,000 rows x 300 columns.* needs about \d+ MB"):
        flipbound.fewest_errors(X, np.arange(2000) % 2)
