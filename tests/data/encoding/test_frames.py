import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flipbound.data.encoding.frames import as_frames
from flipbound.data.files import read_files
from flipbound.data.options import TableOptions

FRAME = pd.DataFrame(
    {
        "category": pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True),
        "narrow": np.array([0.1, 2, np.nan], np.float32),
        "small": np.array([1, 2, 3], np.int8),
        "nullable": pd.array([1, None, 3], "Int64"),
        "flag": [True, False, True],
        "maybe": pd.array([True, None, False]),
        "digits": ["01", "02", None],
        "moment": pd.to_datetime(["2024-03-15 10:00", None, "2024-01-05 00:00"]).tz_localize("Asia/Tokyo"),
        "naive": pd.to_datetime(["2024-03-15 10:00:01", None, "2024-01-05 00:00:00"]),
        "day": [dt.date(2024, 3, 15), dt.date(2024, 3, 16), dt.date(2024, 1, 5)],
        "wait": pd.to_timedelta([1, 2, None], "h"),
        "y": [0, 1, 0],
    }
)


def frames(train, targets):
    data = read_files(train, targets, TableOptions(label="y"))
    return as_frames(data.X, data.targets)


@pytest.mark.parametrize("by_pandas", [True, False])
def test_parquet_comes_as_pandas_reads_it(tmp_path, by_pandas):
    path, table = tmp_path / "a.parquet", pa.Table.from_pandas(FRAME)
    pq.write_table(table if by_pandas else table.replace_schema_metadata(), path)
    for frame in frames(path, path):
        pd.testing.assert_frame_equal(frame, pd.read_parquet(path).drop(columns="y"))


def test_targets_in_text_get_the_training_dtypes(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(*frames(tmp_path / "a.parquet", tmp_path / "a.csv"))


def test_from_text_dates_stay_text_and_percentages_are_numbers(save):
    path = save("day,share,y\n01.02.2024,12%,a\n03.02.2024,7%,b\n")
    assert frames(path, path)[0].to_dict("list") == {"day": ["01.02.2024", "03.02.2024"], "share": [0.12, 0.07]}


def test_svmlight_targets_get_the_training_width(save):
    _, targets = frames(save("1 1:2 3:4\n0 2:1\n", "a.svm"), save("1 2:5\n", "b.svm"))
    assert targets.to_dict("list") == {"x1": [0], "x2": [5], "x3": [0]}
