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


def percent(share: float) -> str:
    """Never rounded to none or all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
