"""Intervals and tables as plain text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from flipbound.errors import SHOWN, quoted


def span(lower: int, upper: int | None) -> str:
    if upper is None:
        return f"at least {lower:,}"
    return f"exactly {upper:,}" if lower == upper else f"between {lower:,} and {upper:,}"


def brief(lower: int, upper: int | None) -> str:
    if upper is None:
        return f"{lower:,} or more"
    return f"{upper:,}" if lower == upper else f"{lower:,} to {upper:,}"


def bound_percent(share: float, direction: int) -> str:
    """Round up for a ``direction`` of 1 and down for -1, so that a bound stays true."""
    return f"{direction * math.ceil(round(direction * share * 1000, 9)) / 1000 + 0:.1%}"


def percent(share: float) -> str:
    """Never rounded to none or all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def class_medians(medians: Mapping[Any, float]) -> str:
    """Give each class's median, the least first; of many classes, only the two ends."""
    parts = [f"{int(medians[label]):,} for {quoted(label)}" for label in sorted(medians, key=medians.__getitem__)]
    return (", ".join(parts) or "none") if len(parts) <= SHOWN else f"from {parts[0]} to {parts[-1]}"
