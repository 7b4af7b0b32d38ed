import gzip
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.styles import Font

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.data.poison import write_poisoned, write_without
from flipbound.errors import InputError

MESSY = 'Café; report\r\n\r\nnote;y;x\r\n"a;""b""\nc";{};1,50\r\n\r\né;other;2\nz; {} ;3\r\n"";{};04'


def poison(path, flips, name=None, **options):
    out = path.with_name(name or f"out-{path.name}")
    data = from_files(path, None, TableOptions(label="y", **options))
    write_poisoned(data, path, {i: int(data.y[i] < 0) for i in flips}, out)
    return out


@pytest.mark.parametrize(
    ("bom", "codec"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("", "cp1252"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_text_changes_in_the_flipped_cells_only(save, bom, codec):
    path = save((bom + MESSY.format('"sí"', "no", "no")).encode(codec))
    out = poison(path, [2, 0], classes=("sí", "no"), ignore=("note",))
    assert out.read_bytes() == (bom + MESSY.format('"no"', "no", '"sí"')).encode(codec)


def test_padding_around_a_flipped_cell_stays(save):
    assert poison(save("x,y,z\n1,a,1\n2, b ,2\n3,b,3\n"), [1]).read_text() == "x,y,z\n1,a,1\n2, a ,2\n3,b,3\n"


@pytest.mark.parametrize(
    "written",
    ["1,a\n2,b\n3,a\n", "1,b\n2,b\n3,b\n", "1,b\n2,b\n4,a\n", "1,b\n2,b\n", "1,c\n2,b\n3,a\n", '1,"b" \n2,b\n3,a\n'],
    ids=["no flip", "another flip", "a feature", "a lost row", "another label", "unreadable"],
)
def test_a_copy_that_is_not_as_intended_is_not_kept(save, monkeypatch, tmp_path, written):
    monkeypatch.setattr("flipbound.data.formats.delimited.relabel", lambda *_: f"x,y\n{written}".encode())
    path = save("x,y\n1,a\n2,b\n3,a\n")
    with pytest.raises(InputError, match="was not written: read back"):
        poison(path, [0])
    assert list(tmp_path.iterdir()) == [path]


def test_ignored_columns_of_lists_and_gaps_are_no_obstacle(tmp_path):
    path, rest = tmp_path / "train.parquet", {"x": [1.0, None, 3.0], "tags": [[1, 2], [], None]}
    pq.write_table(pa.table({"y": ["a", "b", "b"], **rest}), path)
    assert pq.read_table(poison(path, [1], ignore=("tags",))).to_pydict() == {"y": ["a", "a", "b"], **rest}


def test_gzip_follows_the_name_and_other_parts_stay(save):
    content = "y,x,s\n0,1,test\n{},1,train\n1,2,train\n"
    path = save(gzip.compress(content.format(0).encode()), "train.csv.gz")
    assert gzip.decompress(poison(path, [0], split="s").read_bytes()).decode() == content.format(1)
    assert poison(path, [0], "plain.csv", split="s").read_text() == content.format(1)
    assert poison(path, [], "same.csv", split="s").read_text() == content.format(0)


def test_a_flip_into_the_rest_takes_its_commonest_label(save):
    out = poison(save("x,y\n1,a\n2,b\n3,c\n4,c\n"), [0, 1], positive="a")
    assert out.read_text() == "x,y\n1,c\n2,a\n3,c\n4,c\n"


def test_a_workbook_keeps_its_other_cells_styles_and_sheets(tmp_path):
    path, book = tmp_path / "train.xlsx", openpyxl.Workbook()
    book.active.append(["=1+1"])
    sheet = book.create_sheet("loans")
    for row in (["Title"], [None, "x", "y"], [None, 1, "no"], [], [None, 2, 7]):
        sheet.append(row)
    sheet["C3"].font = Font(bold=True)
    book.save(path)
    out = poison(path, [0, 1])
    sheet = openpyxl.load_workbook(out)["loans"]
    assert [(sheet[ref].value, sheet[ref].font.bold) for ref in ("C3", "C5", "B3")] == [
        (7, True),
        ("no", False),
        (1, False),
    ]
    with zipfile.ZipFile(path) as before, zipfile.ZipFile(out) as after:
        assert [n for n in before.namelist() if before.read(n) != after.read(n)] == ["xl/worksheets/sheet2.xml"]


def test_parquet_keeps_its_schema(tmp_path):
    path = tmp_path / "train.parquet"
    columns = {"y": pa.array(["a", "b", "b"]).dictionary_encode(), "x": pa.array([1, None, 3], pa.int8())}
    pq.write_table(pa.table(columns, metadata={"owner": "me"}), path)
    after = pq.read_table(poison(path, [0, 2]))
    assert after.schema.equals(pq.read_table(path).schema, check_metadata=True)
    assert after.to_pydict() == {"y": ["b", "b", "a"], "x": [1, None, 3]}


def test_npz_keeps_its_other_arrays_and_dtypes(tmp_path):
    path, y = tmp_path / "train.npz", np.array([0, 1, 1], np.uint8)
    np.savez_compressed(path, X_train=np.eye(3, dtype=np.float16), y_train=y, X_test=np.eye(3), y_test=y)
    with np.load(poison(path, [0, 2])) as after:
        assert (after["y_train"].tolist(), after["y_test"].tolist()) == ([1, 1, 0], [0, 1, 1])
        assert (after["y_train"].dtype, after["X_train"].dtype) == (np.uint8, np.float16)


def test_refusals_leave_the_folder_as_it_was(save, tmp_path):
    path, other = save("x,y\n1,a\n2,b\n"), save("x,y\n1,a\n3,b\n", "other.csv")
    data = from_files(path, None, TableOptions(label="y"))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for train, flip, out, message in [
        (path, 0, path, "is the training file"),
        (path, 0, other, "already exists"),
        (other, 0, tmp_path / "new.csv", "differs"),
        (path, 0, tmp_path / "new.xlsx", "ending .csv"),
        (path, 0, other / "new.csv", "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            write_poisoned(data, train, {flip: 1}, out)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def without(path, rows, **options):
    out = path.with_name(f"out-{path.name}")
    write_without(from_files(path, None, TableOptions(**{"label": "y"} | options)), path, np.array(rows), out)
    return out


@pytest.mark.parametrize(("bom", "codec"), [("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be")])
def test_removed_rows_take_all_their_lines_and_no_others(save, bom, codec):
    path = save((bom + MESSY.format("sí", "no", "sí")).encode(codec))
    left = bom + "Café; report\r\n\r\nnote;y;x\r\n\r\né;other;2\nz; no ;3\r\n"
    assert without(path, [0, 2], classes=("sí", "no"), ignore=("note",)).read_bytes() == left.encode(codec)


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n", "1,a\n", "% note\n2,b\n3,a\n"], {}),
        (["# start\n", "1 1:2 9:1\n", "\n-1 1:3\n1 2:1\n"], {}),
        (["", "1,a\n", "2,b\n3,a\n"], {"label": "x1", "header": False}),
    ],
    ids=["arff", "svmlight", "no header"],
)
def test_removing_the_first_row_of_other_text(save, lines, options):
    assert without(save("".join(lines)), [0], **options).read_text() == lines[0] + lines[2]


def test_removing_rows_from_binary_files(tmp_path):
    pq.write_table(pa.table({"y": list("abb"), "x": pa.array([1, None, 3], pa.int8())}), tmp_path / "train.parquet")
    assert pq.read_table(without(tmp_path / "train.parquet", [1])).to_pydict() == {"y": ["a", "b"], "x": [1, 3]}
    np.savez(tmp_path / "train.npz", X_train=np.eye(3), y_train=[0, 1, 1], X_test=np.eye(3), y_test=[0, 1, 1])
    with np.load(without(tmp_path / "train.npz", [1])) as after:
        assert (after["X_train"].argmax(axis=1).tolist(), after["y_train"].tolist()) == ([0, 2], [0, 1])
        assert len(after["X_test"]) == 3


def test_a_workbooks_later_rows_move_up(tmp_path):
    book, rows = openpyxl.Workbook(), [("x", "y"), *((i, "ab"[i % 2]) for i in range(12))]
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "train.xlsx")
    after = openpyxl.load_workbook(without(tmp_path / "train.xlsx", [9, 0])).active
    assert list(after.values) == [row for row in rows if row[0] not in (0, 9)]


def test_a_copy_that_lost_other_rows_is_not_kept(save, monkeypatch):
    monkeypatch.setattr("flipbound.data.formats.delimited.remove", lambda *_: b"x,y\n1,a\n2,b\n")
    with pytest.raises(InputError, match="just the intended rows"):
        without(save("x,y\n1,a\n2,b\n3,a\n"), [0])
