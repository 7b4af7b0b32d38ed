"""How to read training and target files. Light to import, for the command line."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    """Each field is the command-line flag of the same name; docs/input.md describes them."""

    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    split: str | None = None
    weight: str | None = None
    flippable: str | None = None
    classes: tuple[str, ...] | None = None
    positive: str | None = None
    desired: str | None = None
    limit: int | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
