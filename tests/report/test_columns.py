"""Rows in the user's own columns, from memory and from a folder that holds only encoded rows."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import flipbound

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "income": [np.nan, *RNG.integers(1000, 9000, 59)],
        "home": ["rent", *RNG.choice(["family", "own", "rent"], 59)],
        "home_town": RNG.choice(["Oslo", "Rome"], 60),
        "grade": RNG.choice(["A", "B", "C"], 60),
        "name": [f"Secret {i}" for i in range(60)],
    }
)
Y = np.where(RNG.random(60) < 0.5, "bad", "good")


def table(results, path):
    """The first table of values, by column."""
    page = results.report(path, values=True).read_text()
    assert "Secret" not in page
    rows = re.findall(r"<tr><th>(.*?)</th>(.*?)</tr>", page.split('<table class="values">')[1].split("</table>")[0])
    return {name: re.findall(r"<td[^>]*>(.*?)</td>", cells) for name, cells in rows[2:]}


@pytest.fixture(scope="module")
def results():
    columns = make_column_transformer(
        (OneHotEncoder(drop="first", sparse_output=False), ["home", "home_town"]),
        (SimpleImputer(strategy="constant", fill_value=77), ["income"]),
        (OrdinalEncoder(), ["grade"]),
    )
    return flipbound.audit(make_pipeline(columns, StandardScaler(), RidgeClassifier()), ROWS[1:], Y[1:], ROWS[:1])


def test_in_memory_they_are_as_given(results, tmp_path):
    shown, rows = table(results, tmp_path), ROWS.loc[[0, *results[0].flip_ids[:5]]]
    assert list(shown) == ["income", "home", "home_town", "grade"]
    assert (shown["income"][0], shown["grade"], shown["home"]) == ("(missing)", list(rows.grade), list(rows.home))


def test_a_folder_gains_nothing_and_gives_what_it_can(results, tmp_path):
    results.save(tmp_path / "run")
    assert not any(b"Secret" in path.read_bytes() for path in (tmp_path / "run").glob("*.*"))
    shown, rows = table(flipbound.load(tmp_path / "run"), tmp_path), ROWS.loc[[0, *results[0].flip_ids[:5]]]
    assert shown["income"] == [f"{income:g}" for income in rows.income.fillna(77)]
    assert shown["home"] == list(rows.home.replace("family", "(other)"))
    assert "grade" not in shown
    assert "grade (encoded)" in shown


def test_flipbounds_own_encoding_is_undone(tmp_path):
    rows = ROWS[["home", "grade"]].assign(day=pd.date_range("2024-03-15", periods=60))
    results = flipbound.bounds(rows[1:], Y[1:], rows[:1], "bad", time_limit=0)
    assert [cells[0] for cells in table(results, tmp_path).values()] == ["rent", rows.grade[0], "2024-03-15"]
    assert results.by("home").targets.to_dict() == {"rent": 1}
