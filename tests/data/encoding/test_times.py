import datetime as dt

import numpy as np
import pandas as pd
import pytest

from flipbound.data.arrays import from_memory
from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.errors import InputError

MARCH_15, JANUARY_5, MAY_1 = 19797, 19727, 19844  # of 2024, in days since 1970


def table(*cells):
    return "d\ty\n" + "".join(f"{cell}\t{i % 2}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        *[
            (cell, MARCH_15)
            for cell in [
                "2024-03-15",
                "2024/3/15",
                "15.03.2024",
                "15. 3. 2024",
                "3/15/2024",
                "15/03/24",
                "03-15-24",
                "15-Mar-24",
                "15MAR2024",
                "15. März 2024",
                "15 de marzo de 2024",
                "March 15th, 2024",
                "Friday, 15 March 2024",
                "2024年3月15日",
                "2024-03-15 00:00:00",
                "3/15/24 12:00 AM",
            ]
        ],
        *[
            (cell, MARCH_15 + 0.5625)
            for cell in [
                "2024-03-15T13:30:00Z",
                "2024-03-15 14:30:00.000+01:00",
                "15.03.2024 13:30",
                "3/15/2024 1:30 PM",
                "Fri, 15 Mar 2024 08:30:00 EST",
                "Fri Mar 15 13:30:00 UTC 2024",
                "20240315T133000Z",
                "15/Mar/2024:06:30:00 -0700",
                "Fri Mar 15 2024 14:30:00 GMT+0100 (Central European Time)",
            ]
        ],
        *[(cell, MAY_1) for cell in ("2024-05", "May 2024", "05/2024")],
        ("2024Q2", MAY_1 - 30),
        ("31/12/69", -1),
        ("9999-12-31", 2932896),
        *[(cell, 0.0625) for cell in ("1:30:00", "01:30", "1:30 am", "PT1H30M", "PT1.5H", "1h 30m", "90 min", "1,5 h")],
        *[(cell, 5) for cell in ("5 days 00:00:00", "5 days, 0:00:00", "5 days", "P5D", "120:00:00")],
        *[(cell, -0.0625) for cell in ("-1 days +22:30:00", "-1 day, 22:30:00", "-1:30:00", "-PT90M")],
        ("P1M", 30.436875),
    ],
)
def test_a_spelling(read, cell, days):
    assert read(table(cell, "NA"), table(cell)).X.tolist() == [[days], [days]]


@pytest.mark.parametrize(
    "cells", ["1-5 6-10", "3/4 1/2", "May June", "10-20 20-30", "5m 3m", "2010-11 2011-12", "4:3 16:9", "Mon Tue"]
)
def test_codes_stay_categories(read, cells):
    assert read(table(*cells.split())).encoding["d"]["levels"] == sorted(cells.split())


def test_bands_of_durations_stay_categories(read):
    assert read(table("2 years", "3 years", "10+ years")).encoding["d"]["kind"] == "categorical"


def test_timestamps_need_not_share_a_format(read):
    cells = "15.03.2024 13:30", "05.01.2024 0:00", "15.03.2024 14:30:00+01:00", "2024-05-01 00:00", "May 2024"
    assert read(table(*cells)).X[:, 0].tolist() == [MARCH_15 + 0.5625, JANUARY_5, MARCH_15 + 0.5625, MAY_1, MAY_1]


def test_versions_are_not_taken_for_dates(read):
    versions = table("1.2.10", "1.13.10")
    with pytest.raises(InputError, match=r"line 2.*may be a date or a code"):
        read(versions)
    assert read(versions, categorical=("d",)).feature_names == ("d=1.13.10", "d=1.2.10")
    with pytest.raises(InputError, match=r"not a number.*--categorical"):
        read(table("1.2.3", "1.2.4"))


def test_each_file_has_its_own_order_which_rows_left_out_also_show(read):
    data = read(table("05/01/2024", "15/03/2024"), table("01/05/2024", "03/15/2024"), limit=1)
    assert (data.X.tolist(), data.targets.tolist()) == ([[JANUARY_5], [MARCH_15]], [[JANUARY_5]])


def test_another_column_shows_the_order(read):
    assert read("d,e,y\n05/01/2024,15/03/2024,a\n01/05/2024,,b\n").X[:, 0].tolist() == [JANUARY_5, MAY_1]


def test_an_ambiguous_order_is_asked_for_and_overrules_no_evidence(read):
    files = table("01/05/2024", "03/15/2024"), table("01/05/2024")
    with pytest.raises(InputError, match=r"targets.csv, line 2, column 'd': '01/05/2024' may be .*--date-order dmy"):
        read(*files)
    data = read(*files, date_order="dmy")
    assert (data.X.tolist(), data.targets.tolist()) == ([[JANUARY_5], [MARCH_15]], [[MAY_1]])
    with pytest.raises(InputError, match=r"row 0.*pandas\.to_datetime"):
        from_memory(pd.DataFrame({"d": ["01/05/2024", "02/05/2024"]}), [0, 1])


def test_a_short_year_may_come_first(read):
    content = table("24/03/15", "24/01/05")
    with pytest.raises(InputError, match="--date-order ymd"):
        read(content)
    assert read(content, date_order="ymd").X.tolist() == [[MARCH_15], [JANUARY_5]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("15/03/2024", "16/03/2024", "03/17/2024"), "line 4.*another order"),
        (("15.03.2024", "31.02.2024"), "line 3.*is not a date"),
        (("2024-03-15 10:00", "2024-03-15 10:00 IST"), "line 3.*is not a date"),
        (("2024-03-15 10:00:00", "2024-03-15 10:00:60"), "line 3.*is not a date"),
        (("2024-03-15 10:00", "now"), "line 3.*is not a date"),
        (("15/03/48", "15/03/52"), "line 2.*four digits"),
        (("1:02:03", "59:30"), "line 3.*minutes or hours"),
    ],
)
def test_a_bad_time_is_named(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(table(*cells))


def test_dates_are_not_new_levels_of_a_spelling_that_is_not_read(read):
    with pytest.raises(InputError, match="the targets hold dates, but values such as 'Mar-24'"):
        read(table("Mar-24", "Apr-24"), table("2024-03-01"))


def test_a_date_is_one_category_in_any_spelling(read):
    data = read(table("15.03.2024", "2024-03-15", "05.01.2024"), table("Jan 5, 2024"), categorical=("d",))
    assert data.feature_names == ("d=2024-01-05", "d=2024-03-15")
    assert (data.X.tolist(), data.targets.tolist()) == ([[0, 1], [0, 1], [1, 0]], [[1, 0]])


DAYS = pd.Series(pd.to_datetime(["2024-03-15", None, "2024-01-05"]))
LENGTHS = DAYS - pd.Timestamp(0)


@pytest.mark.parametrize(
    "rows",
    [
        *[
            column.to_frame()
            for column in (
                DAYS,
                DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
                DAYS.dt.to_period("D"),
                DAYS.dt.date,
                DAYS.astype(object),
                DAYS.astype("timestamp[us][pyarrow]"),
                DAYS.dt.date.astype("date32[pyarrow]"),
                LENGTHS,
                LENGTHS.astype(object),
                LENGTHS.astype("duration[us][pyarrow]"),
            )
        ],
        *[DAYS.to_numpy().astype(unit)[:, None] for unit in ("M8[ns]", "M8[D]")],
        *[LENGTHS.to_numpy().astype(unit)[:, None] for unit in ("m8[ns]", "m8[D]")],
        [[dt.date(2024, 3, 15)], [None], [np.datetime64("2024-01-05")]],
    ],
)
def test_typed_times_in_memory(rows):
    data = from_memory(rows, [0, 1, 0], rows, 1)
    assert data.X.tolist() == data.targets.tolist() == [[MARCH_15], [JANUARY_5], [JANUARY_5]]


FRAME = pd.DataFrame(
    {
        "id": ["A1", "A2", "A3", "A4"],
        "x": [0.1105, -1234.5, 3.0, 0.07],
        "kind": ["u", "v", "u", "w"],
        "day": pd.to_datetime(["2024-03-15 13:30", "2024-01-05 00:00", "2024-05-01 06:00", "2023-12-31 00:00"]),
        "wait": pd.to_timedelta([1.5, 36, 0, 6], "h"),
        "y": ["no", "yes", "yes", "no"],
    }
)
ENCODED = [
    [0.1105, 1, 0, 0, MARCH_15 + 0.5625, 0.0625],
    [-1234.5, 0, 1, 0, JANUARY_5, 1.5],
    [3, 1, 0, 0, MAY_1 + 0.25, 0],
    [0.07, 0, 0, 1, JANUARY_5 - 5, 0.25],
]
ARFF = (
    "@relation t\n@attribute id string\n@attribute x real\n@attribute kind {u,v,w}\n"
    "@attribute day date 'yyyy-MM-dd HH:mm:ss'\n@attribute wait string\n@attribute y {no,yes}\n@data\n"
)


def to_sheet(path):
    with pd.ExcelWriter(path) as writer:
        FRAME.to_excel(writer, index=False)
        for cell in writer.book.active["E"][1:]:
            cell.number_format = "[h]:mm:ss"


SAVERS = {
    "plain.csv": FRAME.to_csv,
    "german.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american.tsv": lambda path: FRAME.to_csv(path, sep="\t", date_format="%m/%d/%y %I:%M %p"),
    "percent.csv": lambda path: FRAME.assign(x=FRAME.x.map("{:.2%}".format)).to_csv(path),
    "r.txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False, date_format="%d %b %Y %H:%M"),
    "typed.xlsx": to_sheet,
    "typed.parquet": FRAME.astype({"kind": "category"}).set_index("id").to_parquet,
    "weka.arff": lambda path: path.write_text(ARFF + FRAME.to_csv(index=False, header=False, quoting=1)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_one_table_gives_one_result_however_it_is_saved(tmp_path, name):
    path, plain = tmp_path / name, tmp_path / "other.csv"
    SAVERS[name](path)
    FRAME.to_csv(plain, index=False)
    for files in ((path, plain), (plain, path)):
        data = from_files(*files, TableOptions(label="y", id="id"))
        assert data.X.tolist() == data.targets.tolist() == ENCODED
        assert (data.row_ids, data.target_ids, data.y.tolist()) == (*[tuple(FRAME.id)] * 2, [-1, 1, 1, -1])
