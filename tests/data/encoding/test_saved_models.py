import json

import pytest

from flipbound import load_model
from flipbound.cli.app import run
from flipbound.errors import InputError

DATED = "day,y\n2024-01-05,a\n2024-01-20,a\n2024-05-01,b\n2024-06-01,b\n"
FORMAT_1 = {
    "kind": "flipbound model",
    "format": 1,
    "learner": "majority",
    "classes": ["a", "b"],
    "class_count": [2, 2],
    "errors": [0, 0],
    "optimum": [0, 0],
    "feature_names": ["day=05.01.2024", "day=2024-05-01", "x"],
    "coef": [-1.0, 2.0, 0.0],
    "intercept": 0.5,
    "encoding": {
        "day": {"kind": "categorical", "levels": ["05.01.2024", "2024-05-01"], "unseen": []},
        "x": {"kind": "numeric", "fill": 1.0},
    },
    "settings": {"id": None},
}


@pytest.fixture
def fit(save, tmp_path):
    def fitted(content, *options):
        assert run(["fit", str(save(content)), "--out", str(tmp_path / "model.json"), *options]) == 0
        return tmp_path / "model.json"

    return fitted


@pytest.fixture
def predict(save, capsys):
    def predicted(model, content, *options):
        capsys.readouterr()
        status = run(["predict", str(model), str(save(content, "new.csv")), *options])
        out, err = capsys.readouterr()
        return err if status else [line.split(",")[1:] for line in out.splitlines()[1:]]

    return predicted


@pytest.mark.parametrize("options", [(), ("--categorical", "day")])
def test_dates_are_replayed_in_any_spelling(fit, predict, options):
    model, rows = fit(DATED, "--label", "y", *options), "day\n05/01/2024\n01/05/2024\n"
    assert json.loads(model.read_text())["format"] == (3 if options else 2)
    assert "--date-order" in predict(model, rows)
    assert predict(model, rows, "--date-order", "dmy") == predict(model, "day\n2024-01-05\n2024-05-01\n")
    assert [label for label, _ in predict(model, rows, "--date-order", "mdy")] == ["b", "a"]


def test_format_1_keeps_its_dates_as_the_texts_they_were(save, predict):
    model = save(json.dumps(FORMAT_1), "model.json")
    rows = "day,x\n05.01.2024,1\n2024-05-01,1\n2024-01-05,1\n"
    assert predict(model, rows) == [["a", "-0.5"], ["b", "2.5"], ["b", "0.5"]]


@pytest.mark.parametrize(
    ("train", "rows", "options"),
    [
        ("a,1,0\na,2,0\nb,8,0\nb,9,0\n", "1,0\n9,0\n", ["--no-header"]),
        ("0 1:1 2:1\n0 1:2\n1 1:8\n1 1:9\n", "0 1:1\n0 1:9 5:1\n", []),
    ],
)
def test_models_from_files_without_names(fit, predict, train, rows, options):
    model = fit(train, "--label", "x0", *options)
    assert json.loads(model.read_text())["format"] == 1
    assert [label for label, _ in predict(model, rows, *options)] == list(load_model(model).classes)


def test_predict_leaves_out_the_columns_that_are_ignored(fit, predict):
    model = fit("1,a\n2,a\n8,b\n9,b\n", "--label", "x1", "--no-header")
    rows = predict(model, "7,1,7\n7,9,7\n", "--no-header", "--ignore", "x0,x2")
    assert [label for label, _ in rows] == ["a", "b"]
    model.unlink()
    model = fit("n,x,y\n1,1,a\n2,9,b\n", "--label", "y", "--id", "n")
    assert "--ignore 'n'" in predict(model, "n,x\n1,1\n1,9\n")
    assert [label for label, _ in predict(model, "n,x\n1,1\n1,9\n", "--ignore", "n")] == ["a", "b"]
    assert "The model needs 'x'" in predict(model, "n,x\n1,1\n", "--ignore", "x")
    assert "--ignore" not in predict(model, "n,z\n1,1\n")


def test_a_model_keeps_its_currency(fit, predict):
    model = fit("x,y\n$1,a\n$9,b\n", "--label", "y")
    assert predict(model, "x\n$2\n") == predict(model, "x\n2\n")
    assert "one currency" in predict(model, "x\n€2\n")


@pytest.mark.parametrize("wrong", [None, "ab", 1.5, [None, None], {"id": 3}, [[], []]])
@pytest.mark.parametrize("field", [field for field in FORMAT_1 if field != "intercept"])
def test_a_wrong_type_gives_one_message(save, field, wrong):
    with pytest.raises(InputError, match="is not a flipbound model"):
        load_model(save(json.dumps(FORMAT_1 | {field: wrong}), "model.json"))


@pytest.mark.parametrize(
    "column",
    [{"kind": "numeric", "fill": "1"}, {"kind": "categorical", "levels": [1]}, {"kind": "embedding", "width": 1}],
)
def test_a_damaged_encoding_gives_one_message(save, column):
    encoding = FORMAT_1["encoding"] | {"x": column}
    with pytest.raises(InputError, match="is not a flipbound model"):
        load_model(save(json.dumps(FORMAT_1 | {"encoding": encoding}), "model.json"))
