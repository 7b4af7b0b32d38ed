import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.utils import storage

CLEAN = "id,x,city,y\n001,0.1,España,no\n002,1234.5,NA,yes\n003,?,España,yes\n004,-2,,no\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
X = [[0.1, 0, 1, 0], [1234.5, 0, 0, 1], [0.1, 0, 1, 0], [-2, 1, 0, 0]]
SMALL = "x,y\n1,a\n2,b\n"
MANY = "x,y\n1,c\n2,a\n3,b\n4,c\n5,a\n"

SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Loans, 2024\nLabel:,y\n\n" + CLEAN,
    "padded title": "sep=;\nLoans;;;\n;;;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("003", "\n,,,\n  \n003") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "separate accent": CLEAN.replace("ñ", "n\u0303", 1),
    "nul padding": CLEAN.replace("NA", "NA\0"),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content):
    data = read(content, CLEAN, id="id")
    assert data.X.tolist() == data.targets.tolist() == X
    assert data.feature_names == ("x", "city=?", "city=España", "city=NA")
    assert data.row_ids == data.target_ids == ("001", "002", "003", "004")
    assert (data.classes, data.y.tolist(), data.desired.tolist()) == (
        ("no", "yes"),
        [-1, 1, 1, -1],
        [1, -1, -1, 1],
    )


def test_notes_and_source_say_how_the_file_was_read(read, tmp_path):
    data = read(("Loans\n" + EUROPEAN).encode("cp1252"), id="id")
    notes = " ".join(data.notes)
    for fact in (
        "CP1252",
        "semicolons",
        "decimal comma",
        "1 title row",
        "1 missing training cell",
        "lower median",
    ):
        assert fact in notes
    assert data.encoding["x"] == {"kind": "numeric", "fill": 0.1}
    assert json.loads(json.dumps([data.source, data.encoding])) == [data.source, data.encoding]
    assert str(tmp_path) not in json.dumps(data.source) + notes
    assert data.targets.shape == (0, 4)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_every_format_gives_the_same_table(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "id": ["001", "002", "010"],
            "x": [0.1, np.nan, 1.234],
            "n": pd.array([7, 3, None], "Int64"),
            "flag": [True, False, True],
            "day": pd.to_datetime(["2024-01-02", "2024-01-02", "2024-03-04"]),
            "code": [10.0, 9.0, 10.0],
            "y": [10, 9, 10],
        }
    )
    path = tmp_path / f"table.{suffix}"
    getattr(frame, {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[suffix])(path, index=False)
    data = from_files(path, path, TableOptions(label="y", id="id", categorical=("code",)))
    assert data.X.tolist() == [[0.1, 7, 1, 19724, 0, 1], [0.1, 3, 0, 19724, 1, 0], [1.234, 3, 1, 19786, 0, 1]]
    assert (data.row_ids, data.classes, data.y.tolist()) == (("001", "002", "010"), ("9", "10"), [1, -1, 1])


def test_targets_are_matched_by_name_and_may_have_new_categories(read):
    data = read("x,c,y\n1,a,0\n5,b,1\n3,a,1\n4,a,0\n", "note,C,x\nhi,z,NA\nho,b,2\nha,w,0\n", desired="1.0", limit=2)
    assert data.feature_names == ("x", "c=a", "c=b", "c=z")
    assert not data.X[:, 3].any()
    assert data.targets.tolist() == [[3, 0, 0, 1], [2, 0, 1, 0]]
    assert (data.desired.tolist(), data.target_ids) == ([1, 1], (0, 1))


def test_declared_categories_keep_their_spelling_and_match_other_programs(read):
    data = read("c,y\n1.1,a\n1.10,b\n2,a\n", "c,y\n2.0,a\n1.10,a\n", categorical=("c",), exact=("c",))
    assert data.feature_names == ("c=1.1", "c=1.10", "c=2")
    assert data.targets.tolist() == [[0, 0, 1], [0, 1, 0]]


def test_two_classes_from_many_keep_their_positions(read):
    data = read(MANY, MANY, classes=("c", "b"))
    assert (data.classes, data.y.tolist()) == (("b", "c"), [1, -1, 1])
    assert data.row_ids == data.target_ids == tuple(data.positions) == (0, 2, 3)


def test_one_class_against_the_rest(read):
    data = read(MANY, MANY, positive="b", desired="not b")
    assert (data.classes, data.y.tolist(), set(data.desired)) == (("b", "not b"), [1, 1, -1, 1, 1], {1})


def test_text_is_fitted_on_the_training_part_only(read):
    data = read("t,y,s\nnew good,1,test\ngood film,1,train\nodd,1,dev\nbad,0,Train\n", split="s", text=("t",))
    assert data.feature_names == ("t:bad", "t:film", "t:good")
    assert (data.row_ids, data.target_ids) == ((1, 3), (0,))
    assert data.X.toarray() == pytest.approx(np.array([[0, 0.5**0.5, 0.5**0.5], [1, 0, 0]]))
    assert data.targets.toarray().tolist() == [[0, 0, 1]]


def test_tab_separated_text_may_start_with_a_quotation_mark(read):
    data = read('t\ty\n"Great" film\ta\n"so bad\tb\nfine\ta\n', text=("t",))
    assert data.y.tolist() == [-1, 1, -1]


def test_a_large_one_hot_table_is_sparse_with_the_same_values(read, monkeypatch):
    content = "x,c,y\n" + "".join(f"{i % 3},k{i % 9},{i % 2}\n" for i in range(40))
    dense = read(content, content)
    monkeypatch.setattr(storage, "SMALL_CELLS", 100)
    data = read(content, content)
    assert isinstance(data.X, sparse.csr_array) and data.X.has_canonical_format and data.X.data.all()
    assert data.X.toarray().tolist() == data.targets.toarray().tolist() == dense.X.tolist()


@pytest.mark.parametrize(
    ("content", "options", "first"),
    [
        ("x,y\n1.234,a\n2,b\n", {}, 1.234),
        ("x;y\n1.234;a\n2;b\n", {"decimal": ","}, 1234),
        ("x;y\n1.234;a\n2;b\n", {"decimal": "."}, 1.234),
        ("x;z;y\n1.234;0,5;a\n2;1;b\n", {}, 1234),
        ("x;y\n1,234;a\n0,123;b\n", {}, 1.234),
        ("x y\n 1.5  a\n2 b\n", {"separator": " "}, 1.5),
        ("x y \n1.5 a\n2   b \n", {}, 1.5),
        ("x z y\n1,5 3 a\n2,5 4 b\n", {}, 1.5),
        ('x,y\n"$4,388.60",a\n$2,b\n', {}, 4388.6),
        ('x,y\n"($1,200.50)",a\n $-   ,b\n', {}, -1200.5),
        ("x,y\n $ (7.25),a\n-$2,b\n", {}, -7.25),
        ("x;y\n-4.388,60\xa0€;a\n€ 2;b\n", {}, -4388.6),
        ("x,y\nCHF 1'234.50,a\n0,b\n", {}, 1234.5),
        ("x;y\n1 234,50 kr;a\n5 kr;b\n", {}, 1234.5),
        ("x,y\n.,a\n.a,b\n._,a\n.Z,b\n7,a\n", {}, 7),
        ("x,y\n11.05%,a\n0.5,b\n", {}, 0.1105),
        ("x;y\n-0,7\xa0%;a\n2 %;b\n", {}, -0.007),
        ("x,y\n9007199254740992,a\n1e300,b\n", {}, 2.0**53),
    ],
)
def test_numbers(read, content, options, first):
    assert read(content, **options).X[0, 0] == first


@pytest.mark.parametrize(
    ("word", "encoding"), [("Łódź", "windows-1250"), ("é", "latin1"), ("東京", "cp932"), ("é", "utf-16-le")]
)
def test_a_named_encoding(read, word, encoding):
    content = f"c,y\n{word},a\nx,b\n"
    assert f"c={word}" in read(content.encode(encoding), encoding=encoding).feature_names


@pytest.mark.parametrize("word", ["±²", "½°", "€€€", "—"])
def test_valid_utf_8_is_never_taken_for_windows_text(read, word):
    assert f"c={word}" in read(f"c,y\n{word},a\nx,b\n").feature_names


REFUSED = [
    ("x,y\n1,a\n2,a\n", None, {}, "only one class, 'a'"),
    (MANY, None, {}, "3 classes.*'b', is in 1 row, first in line 4.*--classes A,B"),
    (MANY, None, {"classes": ("a", "z")}, "no training row has the label 'z'"),
    (MANY, None, {"classes": ("a", "a")}, "two different labels"),
    (MANY + "6,?\n", None, {"positive": "a"}, "line 7, column 'y': the label is missing"),
    ("x,y\n1,1\n2,NaN\n", None, {}, "line 3, column 'y': the label is missing"),
    ("x,y\n1,yes\n2,no\n3,Yes\n", None, {"positive": "yes"}, "line 4.*'Yes' is almost"),
    ("x,y\n1,a\n-inf,b\n", None, {}, "line 3, column 'x': '-inf' is not finite"),
    ("x,y\n1,a\n1e999,b\n", None, {}, "not finite"),
    ("x,y\n1,a\n9007199254740993,b\n", None, {}, "line 3.*more digits"),
    ("x,y\n1.5,a\n2.O,b\n", None, {}, "train.csv, line 3, column 'x': '2.O' is not a number"),
    ("x,y\n1,a\n2,b\n5+,b\n", None, {}, "line 4.*--categorical 'x'"),
    ("x,y\n12%,a\n15,b\n", None, {}, "line 3.*no percent sign"),
    ("x,y\n12,a\n15,b\n", "x,y\n13%,a\n", {}, "train.csv, line 2.*no percent sign"),
    (SMALL, None, {"groups": "y"}, "both --label and --groups"),
    ("x,y\n$5,a\n5 €,b\n", None, {}, r"line 3.*is in €, but other amounts of this column are in \$"),
    ("x,y\n$5,a\n$6,b\n", "x,y\nC$5,a\n", {}, "targets.csv, line 2.*one currency"),
    ("x,y\n$5,a\n6%,b\n", None, {}, "line 3.*a percentage among amounts"),
    ("x;y\n1,5;a\n2,5;b\n3.5;a\n", None, {}, "line 4.*decimal comma"),
    ("x;y\n1.234;a\n2;b\n", None, {}, "line 2.*--decimal"),
    ('x,y\n"1,234",a\n2,b\n', None, {}, "line 2.*--decimal"),
    ("n,y\nAl,a\nBo,b\nCy,a\nDi,b\n", None, {}, "column 'n'.*separable.*--id"),
    ("n,y\n001,a\n002,b\n", None, {}, "look like ids.*--id 'n'"),
    ("ID,x,y\n1,1,a\n2,1,b\n", None, {}, "--id 'ID'"),
    ("s,x,y\ntrain,1,a\ntest,1,b\n", None, {}, "--split 's'"),
    ("s,x,y\ntrain,1,a\ntrian,1,b\n", None, {"split": "s"}, "line 3.*'trian'"),
    ("n,x,y\n7,1,a\n7,2,b\n", None, {"id": "n"}, "line 3.*also in line 2"),
    ("x,x,y\n1,1,a\n2,2,b\n", None, {}, "more than one column named 'x'"),
    ("x,z,y\n1,1,a\n2,b\n3,3,b\n", None, {}, "line 3 has 2 cells"),
    ("x,y\n1,a\n2,5,b\n3,b\n", None, {}, "line 3 has 3 cells"),
    ("x,y\n1,a\n2,b,\n3,b\n", None, {}, "line 3 has 3 cells"),
    ("x,,y\n1,1,a\n2,2,b\n", None, {}, "column 2 holds '1' but has no name"),
    ('x,y\n1,"a\n2,b\n', None, {}, "line 2: a quoted cell"),
    ("n,x,y\na,1,0\nb,2,1\nTotal,3,1\n", None, {"id": "n"}, "line 4 is a row of totals"),
    ("", None, {}, "is empty"),
    ("x,y\n", None, {}, "no rows"),
    ("y\na\nb\n", None, {}, "no feature columns"),
    (gzip.compress(SMALL.encode())[:-9], None, {}, "damaged gzip"),
    (b"\x81\x8d\x00\xff", None, {}, "not text"),
    (SMALL, None, {"label": "z"}, r"no column 'z' \(--label\). Its columns are 'x', 'y'"),
    (SMALL, None, {"label": None}, "--label"),
    (SMALL, None, {"ignore": ("y",)}, "both --label and --ignore"),
    (SMALL, "z,y\n1,a\n", {}, r"lacks the training columns 'x' \(it has 'z'\)"),
    (SMALL, "x\n1\n", {}, "--desired"),
    (SMALL, "x\n1\n", {"desired": "c"}, "--desired 'c' is not a class"),
    (SMALL, "x,y\n1,c\n", {}, "targets.csv, line 2.*not one of the training classes"),
    (SMALL, "x,y\nl,a\n", {}, "targets.csv, line 2, column 'x'"),
    ("x,c,y\n1,,a\n2,,b\n", "x,c,y\n1,k,a\n", {}, "no training row has one"),
    ("c,y\nŁódź,a\nx,b\n".encode("cp1250"), "c,y\nŁódź,a\n", {}, "--encoding"),
]


@pytest.mark.parametrize(("train", "targets", "options", "message"), REFUSED, ids=[case[3] for case in REFUSED])
def test_bad_input_is_named(read, train, targets, options, message):
    with pytest.raises(InputError, match=message):
        read(train, targets, **options)


@pytest.mark.parametrize(
    ("train", "target"),
    [
        ("$5 $6 £7 $8", "1"),
        ("1 2 (3) 4", "1"),
        ("1 2 3 #DIV/0!", "1"),
        ("1.5 2.5 3.5 low", "1"),
        ("1.5kg 2.5kg 3.5kg 4.5kg", "1"),
        ("1 2 3 4", "l"),
        ("1 2 3 2024-03-15", "1"),
        ("2024-03-15 2024-03-16 2024-03-17 soon", "2024-03-15"),
    ],
)
def test_quantities_are_never_sent_to_categories(read, train, target):
    rows = "".join(f"{cell},{i % 2}\n" for i, cell in enumerate(train.split()))
    with pytest.raises(InputError, match="column 'x'") as refusal:
        read("x,y\n" + rows, f"x,y\n{target},0\n")
    assert "--categorical" not in str(refusal.value)


def test_groups_are_no_feature_and_targets_need_none(read):
    data = read("x,g,y\n1,p,a\n2,q,b\n", "x,y\n3,a\n", groups="g")
    assert (data.feature_names, data.source["options"]["groups"]) == (("x",), "g")


def test_notes_count_new_categories_and_do_not_name_them(read):
    notes = " ".join(read("c,y\nflu,a\ncold,b\n", "c,y\nmeasles,a\n").notes)
    assert "Column 'c': only targets have 1 level" in notes
    assert not any(cell in notes for cell in ("flu", "cold", "measles"))
