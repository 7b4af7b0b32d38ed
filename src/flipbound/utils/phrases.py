"""Intervals and tables as plain text."""

from collections.abc import Sequence


def span(lower: int, upper: int | None) -> str:
    if upper is None:
        return f"at least {lower:,}"
    return f"exactly {upper:,}" if lower == upper else f"between {lower:,} and {upper:,}"


def brief(lower: int, upper: int | None) -> str:
    if upper is None:
        return f"{lower:,} or more"
    return f"{upper:,}" if lower == upper else f"{lower:,} to {upper:,}"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
