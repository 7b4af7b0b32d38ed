import gzip

import openpyxl
import pytest

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.data.poison import write_poisoned
from flipbound.errors import InputError

BARE = "-1.5,14,0\n0.5,10,0\n2.5,11,1\n3.5,12,1\n"
X = [[-1.5, 14], [0.5, 10], [2.5, 11], [3.5, 12]]
WORDS = "red,big,spam\nblue,small,ham\nred,small,spam\nblue,big,ham\n"


def flipped(path, rows, **options):
    out, data = path.with_name(f"out-{path.name}"), from_files(path, None, TableOptions(**options))
    write_poisoned(data, path, {row: int(data.y[row] < 0) for row in rows}, out)
    return out.read_text()


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (BARE, "0"),
        (BARE, "1"),
        (BARE, "x2"),
        (BARE, None),
        ("Loans\n" + BARE, "1"),
        (BARE.replace("14", ""), "1"),
        ("unknown,0\n4,1\n6,0\n", "0"),
        ("1,,,,0\n3,4,5,6,1\n5,6,7,8,0\n", "1"),
        (WORDS, "spam"),
        (WORDS, "ham"),
        ("Al,2024-01-05,a\nBo,2024-01-06,b\nCy,2024-01-07,a\n", "b"),
    ],
)
def test_data_are_never_taken_for_a_header(read, content, label):
    with pytest.raises(InputError, match=r"looks like the data below it.*--no-header"):
        read(content, label=label)


def test_data_are_never_taken_for_titles(read):
    with pytest.raises(InputError, match="line 1 looks like the data below it, but the header is line 3"):
        read(BARE.replace("2.5", "a,b,y\n2.5"), header=True)
    with pytest.raises(InputError, match="no column '1'"):
        read("a,b,y\n" + BARE, label="1")
    with pytest.raises(InputError, match=r"targets.csv, line 1 looks like.*Give it the header of train.csv"):
        read("a,b,y\n" + BARE, BARE)


def test_a_title_may_hold_a_number(read):
    assert read("Year,2024,\nc,x,y\nu,1,0\nu,2,1\n").X.tolist() == [[1, 1], [1, 2]]


def test_a_header_is_never_taken_for_data(read):
    with pytest.raises(InputError, match=r"targets\.csv, line 1 looks like a header"):
        read("p,0\nq,1\n", "c,y\np,1\n", label="x1", header=False, desired="1")


def test_without_a_header_targets_may_lack_the_label(read, save):
    data = read("a,1,2\nb,3,4\n", "5,6\n", label="x0", header=False, desired="a")
    assert (data.feature_names, data.X.tolist(), data.targets.tolist()) == (("x1", "x2"), [[1, 2], [3, 4]], [[5, 6]])
    with pytest.raises(InputError, match="matched by position"):
        read(BARE, "1\n", label="x2", header=False)
    assert flipped(save(BARE), [0], label="x2", header=False) == BARE.replace("14,0", "14,1")


@pytest.mark.parametrize(
    ("header", "options"),
    [("0,1,2", {"label": "2", "header": True}), ("2019,2020,2021", {"label": "2021", "header": True}), ("0,1,y", {})],
)
def test_numbers_as_column_names(read, header, options):
    data = read(f"{header}\n{BARE}", f"{header}\n{BARE}", **options)
    assert data.X.tolist() == data.targets.tolist() == X


def test_row_names_from_r(read, save):
    content = '"x" "y"\n"1" 0.5 "a"\n"2" NA "b"\n'
    assert read(content, content).X.tolist() == [[0.5], [0.5]]
    assert flipped(save(content), [0], label="y") == content.replace('"a"', '"b"')
    with pytest.raises(InputError, match="has 3 cells, but the header has 2"):
        read("x,y\n0.5,1,a\n1.5,2,b\n")


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row, label in zip(X, (0, 0, 1, 1), strict=True):
        book.active.append([*row, label])
    return book


def test_a_sheet_without_a_header(book, tmp_path):
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="row 1 looks like the data"):
        from_files(path, None, TableOptions(label="1"))
    assert from_files(path, None, TableOptions(label="x2", header=False)).X.tolist() == X


def test_far_cells_of_a_sheet(book, tmp_path):
    book.active.insert_rows(1)
    book.active["A1"], book.active["B1"], book.active["C1"] = "aby"
    book.active["XFD1048576"].number_format = "0.0"
    book.save(path := tmp_path / "a.xlsx")
    assert from_files(path, None, TableOptions(label="y")).X.tolist() == X
    book.active["XFD1048576"] = "oops"
    book.save(path)
    with pytest.raises(InputError, match="cell XFD1048576 holds 'oops'"):
        from_files(path, None, TableOptions(label="y"))


ARFF = """% A comment
@RELATION 'loans'
@attribute 'a b' INTEGER
@attribute y {no, 'oh, yes'}
@attribute code {1,2}
@attribute day date "dd/MM/yyyy"
@data
1.5, no ,1,02/01/1970

% another
?,'oh, yes',2,03/01/1970
{2 2,3 04/01/1970}
"""


def test_arff(read, save):
    data = read(ARFF)
    assert (data.feature_names, data.classes) == (("a b", "code=1", "code=2", "day"), ("no", "oh, yes"))
    assert data.X.tolist() == [[1.5, 1, 0, 1], [0, 0, 1, 2], [0, 0, 1, 3]]
    assert flipped(save(ARFF, "a.arff"), [0, 1, 2], label="y").endswith(
        "1.5, 'oh, yes' ,1,02/01/1970\n\n% another\n?,no,2,03/01/1970\n{1 'oh, yes',2 2,3 04/01/1970}\n"
    )
    with pytest.raises(InputError, match="no column '1'"):
        read(ARFF, label="1")
    with pytest.raises(InputError, match="line 11"):
        read(ARFF.replace("',2,", "',3,"))


SVMLIGHT = "# A comment\n+1 1:0.5 3:2 # first\n-1\n\n-1 2:4\n"


@pytest.mark.parametrize(
    ("targets", "names", "row"),
    [
        ("1 2:7\n", "x1 x2 x3", [0, 7, 0]),
        ("1 4:7\n", "x1 x2 x3 x4", [0, 0, 0, 7]),
        ("1 0:6 3:7\n", "x0 x1 x2 x3", [6, 0, 0, 7]),
    ],
)
def test_svmlight_files_line_up_by_index(read, targets, names, row):
    data = read(gzip.compress(SVMLIGHT.encode()), targets, label=None)
    assert (data.feature_names, data.targets.toarray().tolist()) == (tuple(names.split()), [row])
    assert data.X.toarray()[:, data.feature_names.index("x1") :][:, :3].tolist() == [[0.5, 0, 2], [0, 0, 0], [0, 4, 0]]
    assert (data.classes, data.y.tolist()) == (("-1", "1"), [1, -1, -1])


def test_svmlight_labels_are_replaced_and_shifted_indices_refused(read, save):
    assert flipped(save(SVMLIGHT, "a.libsvm"), [0, 2]) == "# A comment\n-1 1:0.5 3:2 # first\n-1\n\n+1 2:4\n"
    with pytest.raises(InputError, match="indices 0 to 2, and the training file 1 to 3"):
        read(SVMLIGHT, "1 0:1 2:1\n")
