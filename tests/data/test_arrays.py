import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from flipbound.data.arrays import from_memory
from flipbound.errors import InputError

FRAME = pd.DataFrame({"x": [0.5, None, 2.5], "c": ["b", "a", None]}, index=["p", "q", "r"])
Y = ["no", "yes", "no"]
ENCODED = [[0.5, 0, 0, 1], [0.5, 0, 1, 0], [2.5, 1, 0, 0]]


def test_arrays_are_copied_and_numbered():
    X = np.asfortranarray([[1.0, np.nan], [3.0, 4.0]])
    data = from_memory(X, np.array([True, False]), X[1], np.True_)
    assert (data.X.tolist(), data.targets.tolist()) == ([[1, 4], [3, 4]], [[3, 4]])
    assert data.X.flags.c_contiguous and not np.shares_memory(data.X, X) and np.isnan(X[0, 1])
    assert [type(label) for label in data.classes] == [bool, bool]
    assert (data.y.tolist(), data.y.dtype, data.desired.tolist()) == ([1, -1], np.int8, [1])
    assert (data.row_ids, data.target_ids, data.source) == ((0, 1), (0,), None)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype(object),
        FRAME.astype({"c": "category"}),
    ],
)
def test_frames_are_matched_by_name(frame):
    data = from_memory(frame, pd.Series(Y), frame.iloc[::-1, ::-1], ["yes", "yes", "no"])
    assert (data.X.tolist(), data.targets.tolist()) == (ENCODED, ENCODED[::-1])
    assert data.feature_names == ("x", "c=?", "c=a", "c=b")
    assert (data.row_ids, data.target_ids, data.desired.tolist()) == (tuple("pqr"), tuple("rqp"), [1, 1, -1])


@pytest.mark.parametrize(("target", "name"), [(FRAME.loc["p"][::-1], "p"), ([0.5, "b"], 0), (pd.Series([0.5, "b"]), 0)])
def test_a_single_target(target, name):
    data = from_memory(FRAME, Y, target, "yes")
    assert (data.targets.tolist(), data.target_ids) == (ENCODED[:1], (name,))


def test_lists_category_dtype_and_repeated_training_ids():
    assert from_memory(FRAME.to_numpy().tolist(), Y).X.tolist() == ENCODED
    data = from_memory(pd.DataFrame({"c": pd.Categorical([10, 9]), "c=9": [5, 6]}, index=[7, 7]), [2.0, 1.0])
    assert (data.feature_names, data.row_ids) == (("c=9", "c=10", "c=9'"), (7, 7))
    assert (data.X.tolist(), data.targets.shape) == ([[0, 1, 5], [1, 0, 6]], (0, 3))


def test_sparse_input_stays_sparse_and_becomes_canonical():
    X = sparse.coo_matrix(([1, 2, np.nan, 4, 0], ([0, 0, 1, 2, 2], [1, 1, 1, 1, 0])), shape=(4, 2))
    data = from_memory(X, [0, 1, 0, 1], [np.nan, np.nan], 1)
    assert isinstance(data.X, sparse.csr_array) and isinstance(data.targets, sparse.csr_array)
    assert (data.X.toarray().tolist(), data.X.nnz) == ([[0, 3], [0, 3], [0, 4], [0, 0]], 3)
    assert data.targets.toarray().tolist() == [[0, 3]]
    assert X.nnz == 5


def test_sparse_frames_and_sparse_targets():
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([0, 2], fill_value=0), "b": [1, 0]})
    assert from_memory(frame, [0, 1]).X.toarray().tolist() == [[0, 1], [2, 0]]
    assert from_memory(np.eye(2), [0, 1], sparse.eye(2), 1).targets.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_short_float32_columns_are_widened_to_their_decimals(kind):
    X = np.array([[0.1, 0.1], [1234.56, 1 / 3]], np.float32)
    targets = np.array([[0.00007, 0.1], [1 / 3, 0.5]], np.float32)
    data = from_memory(kind(X), [0, 1], kind(targets), 1)
    tenth, third = float(X[0, 1]), float(X[1, 1])
    assert sparse.csr_array(data.X).toarray().tolist() == [[0.1, tenth], [1234.56, third]]
    assert sparse.csr_array(data.targets).toarray().tolist() == [[0.00007, tenth], [third, 0.5]]


def test_float16_has_fewer_short_decimals():
    X = np.array([[0.1, 0.1], [51.1, 51.2]], np.float16)
    assert from_memory(X, [0, 1]).X.T.tolist() == [[0.1, 51.1], X[:, 1].tolist()]


def test_a_copy_of_a_training_row_stays_equal_to_it_across_precisions():
    X = np.array([[0.1], [0.7]], np.float32)
    for train, targets in ((X, X.tolist()), (X.astype(float), X), ([[0.1], [0.7]], X)):
        data = from_memory(train, [0, 1], targets, 1)
        assert data.X.tolist() == data.targets.tolist()


BIG = 2**53 + 1
REFUSED = [
    ((FRAME, ["a"] * 3), "only one class"),
    ((FRAME, [1, 2, 3]), "3 classes"),
    ((FRAME, ["a", np.nan, "b"]), "y, row 'q': the label is missing"),
    ((FRAME, pd.array([True, None, False])), "y, row 'q': the label is missing"),
    ((FRAME, Y[:2]), "X has 3 rows"),
    ((FRAME, pd.Series(Y, index=list("qpr"))), r"y.loc\[X.index\]"),
    ((FRAME, Y, FRAME, pd.Series(Y, index=list("qpr"))), r"desired.loc\[targets.index\]"),
    ((FRAME, Y, FRAME), "desired is missing"),
    ((FRAME, Y, FRAME, "maybe"), "'maybe', which is not a class"),
    ((FRAME, Y, FRAME.iloc[[0, 0]], "no"), "repeats 'p'.*reset_index"),
    ((FRAME, Y, FRAME[["x"]], "no"), "lacks the training columns 'c'"),
    ((FRAME, Y, FRAME.assign(z=1), "no"), "X lacks: 'z'"),
    ((FRAME[["x", "x"]], Y), "more than one column named 'x'"),
    ((FRAME.assign(x=[1.5, "2..5", 3]), Y), "X, row 'q', column 'x': '2..5' is not a number"),
    ((FRAME.assign(x=["1", "2", "l"]), Y), "row 'r'.*category dtype"),
    ((FRAME.assign(x=[[1], [2], [3]]), Y), "lists or records"),
    ((pd.DataFrame({"n": list("abcd")}), [0, 1, 0, 1]), "separable"),
    (([[1, 2], [3]], [0, 1]), "row 1 has 1 value"),
    (([1, 2], [0, 1]), "reshape"),
    ((np.eye(2), [0, 1], [1, 2, 3], 1), "X has 2 columns"),
    ((np.eye(2) * 1j, [0, 1]), "complex"),
    ((np.array([[1], [np.inf]]), [0, 1]), "row 1, column 'x0': inf is not finite"),
    ((sparse.csr_array([[0, 0], [0, np.inf]]), [0, 1]), "row 1, column 'x1': inf"),
    ((np.array([[1], [BIG]]), [0, 1]), "more digits"),
    (([[0.5], [BIG]], [0, 1]), "more digits"),
    ((pd.DataFrame({"n": pd.array([None, BIG])}), [0, 1]), "more digits"),
    ((np.broadcast_to(0.0, (10**5, 10**8)), [0, 1]), "needs about .* GB"),
]


@pytest.mark.parametrize(("arguments", "message"), REFUSED, ids=[case[1] for case in REFUSED])
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        from_memory(*arguments)
