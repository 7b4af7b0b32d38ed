"""How to read training and target files. Light to import, for the command line."""

import codecs
from dataclasses import dataclass, replace

from flipbound.errors import InputError, quoted

ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Embedding:
    """How texts become vectors: through a Hugging Face ``encoder``, or as the means of word ``vectors``."""

    encoder: str | None = None
    vectors: str | None = None
    pooling: str = "mean"
    max_tokens: int = 256

    def __post_init__(self) -> None:
        if (self.encoder is None) == (self.vectors is None):
            raise InputError("Pass either --encoder NAME or --vectors FILE, not both.")
        if self.pooling not in ("mean", "cls", "pooler") or self.max_tokens < 3:
            raise InputError("Give --pooling as mean, cls or pooler, and --max-tokens as 3 or more.")


@dataclass(frozen=True)
class TableOptions:
    """Options for reading a table. Each is the flag of the same name, as docs/reference/input.md describes it."""

    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    embedding: Embedding | None = None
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
    header: bool | None = None
    date_order: str | None = None
    groups: str | None = None
    sources: str | None = None
    exact: tuple[str, ...] = ()

    def checked(self) -> "TableOptions":
        """Check the options, and return them with one spelling for the separator and the encoding."""
        if self.classes and self.positive is not None:
            raise InputError("Pass either --classes A,B or --positive A, not both.")
        if self.embedding and not self.text:
            raise InputError("--encoder and --vectors need a column of text. Name it with --text.")
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit is {self.limit}. Give 1 or more.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {quoted(self.decimal)}. Give '.' or ','.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"--date-order is {quoted(self.date_order)}. Give dmy, mdy or ymd.")
        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InputError(f"--separator is {quoted(separator)}. Give one character, or 'tab'.")
        try:
            encoding = self.encoding and codecs.lookup(self.encoding).name.removesuffix("-sig")
        except LookupError:
            raise InputError(f"--encoding {quoted(self.encoding)} is unknown. Give a name such as cp1250.") from None
        return replace(self, separator=separator, encoding=encoding)
