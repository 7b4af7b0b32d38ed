"""How to read training and target files. Light to import, for the command line."""

from dataclasses import dataclass

from flipbound.errors import InputError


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
    """Each field is the command-line flag of the same name; docs/input.md describes them."""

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
