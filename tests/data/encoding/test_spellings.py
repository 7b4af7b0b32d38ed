"""Spellings of one category, source or group are merged, wherever they are read."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

import flipbound
from flipbound import InputError
from flipbound._audit.estimator.examples import in_memory
from flipbound.cli.app import run
from flipbound.data.encoding.frames import as_frames
from flipbound.data.files import read_files
from flipbound.data.options import TableOptions
from flipbound.data.roles import TARGET_GROUPS

ONE = [
    ("North", "NORTH"),
    ("car", "Car"),
    ("no", "No"),
    ("home repair", "Home\xa0 Repair"),
    ("South side", "Southside"),
    ("a/b", "a / b"),
    ("Isle of Man", "Isle Of Man"),
    ("Type A", "TYPE A"),
    ("McDonald", "MCDONALD"),
    ("Straße", "STRASSE"),
    ("İzmir", "İZMİR"),
    ("Zürich", "Zu\u0308rich"),
    ("A1", "\uff21\uff11"),
    ("O'Neil", "O\u2019Neil"),
    ("7", "007"),
    ("7", "7.0"),
    ("2.5", "2,50"),
    ("1000", "1,000"),
]
TWO = [("1 23", "12 3"), ("102", "10²"), ("Zurich", "Zürich"), ("A1", "A01"), ("9007199254740992", "9007199254740993")]
ASKED = [
    ("A", "a"),
    ("MW", "mW"),
    ("AAA", "Aaa"),
    ("AaBb", "aabb"),
    ("AB1", "ab1"),
    ("xKqabZ", "XkqAbz"),
    ("Grade A", "Grade a"),
    ("3.1", "3.10"),
    ("1", "1.000"),
]
PLACES = "x,s,c,y\n1,North,car,a\n2,North,car,b\n3,NORTH,CAR,a\n4,South,van,b\n5,south,van,b\n"


def column(first, second):
    return f'c,y\n"{first}",a\n"{first}",b\n"{second}",a\nother,b\n'


@pytest.mark.parametrize(("usual", "variant"), ONE)
def test_variants_are_one_level_under_the_commonest_spelling(read, usual, variant):
    data = read(column(usual, variant), f'c,y\n"{variant}",a\n', categorical=("c",))
    assert set(data.feature_names) == {f"c={usual}", "c=other"}
    assert data.X[0].tolist() == data.X[2].tolist() == data.targets[0].tolist()


@pytest.mark.parametrize("pair", TWO)
def test_other_differences_count(read, pair):
    assert len(read(column(*pair), categorical=("c",)).feature_names) == 3


@pytest.mark.parametrize("pair", ASKED)
def test_codes_are_asked_about_and_the_cure_works(read, pair):
    with pytest.raises(InputError, match=f"column 'c': '{pair[0]}' and '{pair[1]}' may be one .* --exact 'c'"):
        read(column(*pair), categorical=("c",))
    assert len(read(column(*pair), categorical=("c",), exact=("C",)).feature_names) == 3


def test_targets_are_merged_among_themselves_and_asked_about(read):
    data = read("c,y\nA,a\nB,b\n", "c,y\nmeasles,a\nMEASLES,a\n")
    assert data.feature_names == ("c=A", "c=B", "c=measles")
    assert "Column 'c': merged 1 spelling" in " ".join(data.notes) and "measles" not in " ".join(data.notes).lower()
    with pytest.raises(InputError, match=r"targets\.csv, column 'c': 'A' and 'a'"):
        read("c,y\nA,a\nB,b\n", "c,y\na,a\n")


@pytest.mark.parametrize("role", ["sources", "groups"])
def test_roles_are_merged_but_not_ids_or_a_pipelines_columns(save, role):
    path = save(PLACES)
    data = read_files(path, path, TableOptions(label="y", **{role: "s"}), for_model=True, by="c")
    assert data.roles[role].tolist() == 3 * ["North"] + 2 * ["South"]
    assert data.roles[TARGET_GROUPS].tolist() == 3 * ["car"] + 2 * ["van"]
    assert as_frames(data.X, data.targets)[0].c.tolist() == ["car", "car", "CAR", "van", "van"]
    named = read_files(save("s,x,y\nAnn,1,a\nANN,2,b\n"), None, TableOptions(label="y", id="s"))
    assert named.row_ids == ("Ann", "ANN")


def test_sources_in_python_keep_their_type_and_are_found_by_any_spelling():
    def examples(sources):
        return in_memory(np.eye(4), [0, 1, 0, 1], np.eye(4), None, sources=sources)

    data = examples([7, "7.0", "West", "WEST"])
    assert data.sources[1] == (7, "West") and "merged 2 spellings" in data.notes[0]
    assert data.only(None, ["west"]).flippable.tolist() == [False, False, True, True]
    with pytest.raises(InputError, match=r"sources: 'a' and 'A' .* category dtype"):
        examples(list("aAaA"))
    assert examples(pd.Categorical(list("aAaA"))).only(None, ["A"]).flippable.tolist() == [False, True] * 2


def test_groups_of_results_are_merged_with_a_warning():
    X = np.arange(8.0)[:, None]
    results = flipbound.audit(RidgeClassifier(), X, [0] * 4 + [1] * 4, X[:3], effort="quick")
    with pytest.warns(UserWarning, match="merged 1 spelling"):
        assert results.by(["old", "OLD", "new"]).targets.to_dict() == {"new": 1, "old": 2}
    with pytest.raises(InputError, match="category dtype"):
        results.by(["m", "M", "f"])
    assert len(results.by(pd.Series(["m", "M", "f"], dtype="category"))) == 3


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_new_model_knows_variants_and_one_of_format_2_predicts_as_it_did(tmp_path, dtype):
    frame, path = pd.DataFrame({"c": 5 * ["car", "van", "CAR", "van"]}, dtype=dtype), tmp_path / "model.json"
    flipbound.fit(frame, 10 * [0, 1], "certified").save(path)
    rows, stored = pd.DataFrame({"c": ["van", "Van", "bus"]}), json.loads(path.read_text())
    known, variant, unknown = flipbound.load_model(path).decision_function(rows)
    assert (stored["format"], stored["encoding"]["c"]["levels"]) == (3, ["car", "van"])
    assert variant == known != unknown
    path.write_text(json.dumps(stored | {"format": 2}))
    assert flipbound.load_model(path).decision_function(rows).tolist() == [known, unknown, unknown]


def test_a_model_keeps_the_codes_that_were_said_to_differ(save, tmp_path, capsys):
    path, model = save("c,y\na,0\nA,1\na,0\nA,1\n"), str(tmp_path / "model.json")
    assert run(["fit", str(path), "--label", "y", "--exact", "c", "--out", model]) == 0
    assert flipbound.load_model(model).predict(pd.DataFrame({"c": ["A", "a"]})).tolist() == ["1", "0"]
    assert run(["predict", model, str(path), "--exact", "d"]) == 2
    assert "no column 'd' (--exact)" in capsys.readouterr().err
