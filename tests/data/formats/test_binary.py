import io

import numpy as np
import openpyxl
import pytest

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.errors import InputError


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz"])
def test_damaged_and_absent_files(save, tmp_path, suffix):
    with pytest.raises(InputError, match=f"bad.{suffix} is damaged"):
        from_files(save("x,y\n1,a\n2,b\n", f"bad.{suffix}"), None, TableOptions(label="y"))
    with pytest.raises(InputError, match=r"Cannot read .*absent"):
        from_files(tmp_path / f"absent.{suffix}", None, TableOptions(label="y"))


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def test_the_sheet_is_the_one_with_the_label_or_else_is_named(save):
    table = [["x", "y"], [1, "a"], [2, "b"]]
    path = save(workbook(notes=[["About"]], loans=[["Title"], [], *table]), "a.xlsx")
    assert from_files(path, None, TableOptions(label="y")).X.tolist() == [[1], [2]]
    path = save(workbook(old=table, new=[*table, [3, "a"]]), "b.xlsx")
    assert len(from_files(path, None, TableOptions(label="y", sheet="new")).y) == 3
    with pytest.raises(InputError, match="--sheet"):
        from_files(path, None, TableOptions(label="y"))


def test_a_formula_without_a_result_is_not_a_missing_cell(save):
    path = save(workbook(loans=[["x", "y"], [1, "a"], ["=A2+1", "b"]]), "a.xlsx")
    with pytest.raises(InputError, match="cell A3: the formula"):
        from_files(path, None, TableOptions(label="y"))


def test_npz_as_one_file_or_two(tmp_path):
    rows, y = np.array([[0.1, 2], [0.7, 3]], np.float32), np.array([0, 1])
    both, first, second = (tmp_path / f"{name}.npz" for name in "abc")
    np.savez(both, X_train=rows, y_train=y, X_test=rows[1:], y_test=y[1:])
    np.savez(first, X=rows, y=y)
    np.savez(second, X=rows[1:], y=y[1:])
    for paths in ((both, None), (both, both), (first, second)):
        data = from_files(*paths, TableOptions())
        assert (data.X.tolist(), data.targets.tolist()) == ([[0.1, 2], [0.7, 3]], [[0.7, 3]])
        assert (data.classes, data.desired.tolist()) == (("0", "1"), [-1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.eye(2), "y": np.array(["a", "b"], object)}, "pickled"),
        ({"data": np.eye(2)}, "holds 'data'"),
        ({"X": np.eye(2), "y": np.arange(3)}, "y has shape"),
        ({"X_train": np.eye(2), "y_train": [0, 1], "X_test": np.eye(3), "y_test": [0, 1, 1]}, "more columns"),
    ],
)
def test_bad_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        from_files(tmp_path / "a.npz", None, TableOptions())
