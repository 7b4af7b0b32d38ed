import csv
import io

from flipbound.utils.spreadsheet import cell, csv_text


def test_plain_values_are_unchanged():
    assert [cell(v) for v in (-1, "+1", "-2.5e3", "001", "<=50K", None)] == [
        "-1",
        "+1",
        "-2.5e3",
        "001",
        "<=50K",
        "",
    ]


def test_formulas_are_escaped_without_collisions():
    values = ["=1+1", "'=1+1", "-1+1", "+", "@a", " =a", "\ta"]
    assert [cell(value) for value in values] == ["'" + value for value in values]


def test_csv_text_reads_back():
    text = csv_text(["id", "=h"], [["a\rb", 'c,"d"\n'], [-1, None]])
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["id", "'=h"], ["a\rb", 'c,"d"\n'], ["-1", ""]]
