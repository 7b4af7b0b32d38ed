"""One table as other programs export it: each file reads as the CSV does, and so does its poisoned copy."""

import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.data.poison import write_poisoned, write_without
from flipbound.errors import InputError

FRAME = pd.DataFrame(
    {"x": [0.1, None, 3.0, 4.0], "c": pd.Categorical(["car", "car", "van", "é"]), "y": ["a", "b", "b", "a"]}
)
WRITERS = {
    **dict.fromkeys(["csv", "csv.zip", "csv.bz2", "csv.xz"], lambda path: FRAME.to_csv(path, index=False)),
    **dict.fromkeys(["jsonl", "json.gz"], lambda path: FRAME.to_json(path, orient="records", lines=True)),
    "feather": FRAME.to_feather,
    "dta": lambda path: FRAME.to_stata(path, write_index=False, version=118),
}


def loaded(path, **options):
    return from_files(path, None, TableOptions(label="y", **options))


def zipped(*names):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name in names:
            archive.writestr(name, "x,y\n1,a\n2,b\n")
    return out.getvalue()


@pytest.mark.parametrize("ending", WRITERS)
def test_a_format_is_read_and_written_back(tmp_path, ending):
    path, flipped, fewer = (tmp_path / f"{name}.{ending}" for name in ("train", "flipped", "fewer"))
    WRITERS[ending](path)
    data = loaded(path)
    assert data.X.tolist() == [[0.1, 1, 0, 0], [3, 1, 0, 0], [3, 0, 1, 0], [4, 0, 0, 1]]
    assert (data.feature_names, data.y.tolist()) == (("x", "c=car", "c=van", "c=é"), [-1, 1, 1, -1])
    if ending == "dta":
        with pytest.raises(InputError, match="is read but not written"):
            write_poisoned(data, path, {0: 1}, flipped)
        return
    write_poisoned(data, path, {0: 1}, flipped)
    write_without(data, path, [1], fewer)
    assert (loaded(flipped).y.tolist(), loaded(fewer).X[:, 0].tolist()) == ([1, 1, 1, -1], [0.1, 3, 4])
    assert flipped.read_bytes()[:2] == fewer.read_bytes()[:2] == path.read_bytes()[:2]


def test_a_stata_quantity_with_one_label_stays_a_number(tmp_path):
    frame, labels = pd.DataFrame({"age": [30, 90], "y": [0, 1]}), {"age": {90: "90 or older"}, "y": {0: "no", 1: "yes"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    data = loaded(tmp_path / "a.dta")
    assert (data.X.tolist(), data.classes) == ([[30], [90]], ("no", "yes"))


def test_json_keeps_long_ids_and_may_leave_out_a_cell(save):
    data = loaded(save('{"n": 9007199254740993, "y": true}\n\n{"y": false, "x": 2, "n": 1}\n', "a.ndjson"), id="n")
    assert (data.row_ids, data.X.tolist(), data.y.tolist()) == (("9007199254740993", "1"), [[2], [2]], [1, -1])


def test_the_hidden_files_in_a_zip_do_not_count(save):
    assert len(loaded(save(zipped("data/", "data/a.csv", "__MACOSX/data/._a.csv"), "a.zip")).y) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.sav", b"$FL2@(#) IBM SPSS", "is an SPSS file, which is not read"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "old Excel workbook"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1", "old Excel workbook"),
        ("a.rds", gzip.compress(b"X\n\0\0\0\3"), "an R data file"),
        ("a.ods", zipped("mimetype"), "an OpenDocument file"),
        ("a.csv", zipped("[Content_Types].xml", "xl/workbook.xml"), "give it the ending .xlsx"),
        ("a.dta.gz", gzip.compress(b"<stata_dta>"), "holds a Stata file. Unpack"),
        ("a.zip", zipped("train.csv", "test.csv"), "a zip archive of 2 files"),
        ("a.zip", zipped("a.csv")[:50], "damaged zip"),
        ("a.json", '[\n {"x": 1, "y": "a"}\n]', "line 1 is not one JSON record"),
        ("a.json", '{"x": {"0": 1}, "y": {"0": "a"}}', "line 1 is not one JSON record"),
        ("a.jsonl", '{"x": 1, "y": "a"}\n{"x": 2,', "line 2 is not one JSON record"),
        ("a.jsonl", '// loans\n{"x": 1, "y": "a"}', "line 1 is not one JSON record"),
        ("a.dta", "x,y\n1,a\n", "damaged, or not what its ending says"),
        ("a.feather", "x,y\n1,a\n", "damaged, or not what its ending says"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_named(save, name, content, message):
    with pytest.raises(InputError, match=message):
        loaded(save(content, name))


def test_a_merged_cell_fills_its_range(tmp_path):
    path, book = tmp_path / "a.xlsx", openpyxl.Workbook()
    rows = [["Loans"], ["c", "Amounts", None, "y"], [None, "u", "v"], ["car", 1, 2, "a"], [None, 3], ["van", 5, 6, "b"]]
    for row in rows:
        book.active.append(row)
    for area in ("A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5", "B5:C5", "D4:D5", "A6:A7"):
        book.active.merge_cells(area)
    book.save(path)
    data = loaded(path)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 0, 1, 2], [1, 0, 3, 3], [0, 1, 5, 6]], [-1, -1, 1])
    write_poisoned(data, path, {2: 0}, tmp_path / "b.xlsx")
    assert openpyxl.load_workbook(tmp_path / "b.xlsx").active["D6"].value == "a"
    with pytest.raises(InputError, match="cells D4:D5 are merged"):
        write_poisoned(data, path, {1: 1}, tmp_path / "c.xlsx")
    with pytest.raises(InputError, match="are merged, so they would cover other cells"):
        write_without(data, path, [0], tmp_path / "c.xlsx")
