"""The plots of a run's results."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, PercentFormatter

from flipbound.errors import escaped
from flipbound.report.content import AccuracyCurve, Item, MetricCurves, Nouns, least_needed, most_needed
from flipbound.report.style import BLUE, GREY, RED, Picture, picture, plain_log

NAMED = 40  # up to here each target gets its own labelled line
POINTS = 600  # of a curve: more than a page can show apart


def printable(value: object, most: int = 60) -> str:
    text = escaped(str(value))
    return text if len(text) <= most else text[: most - 1] + "…"


def _count_axis(axis: Axes, nouns: Nouns, top: float, values: np.ndarray) -> None:
    """Set up an axis of counts, logarithmic where the bounds span orders of magnitude."""
    is_logarithmic = top > 40 and top > 15 * max(np.min(values), 1)
    axis.set_xlabel(nouns.heading + (" (logarithmic scale)" if is_logarithmic else ""))
    if is_logarithmic:
        axis.set_xscale("symlog", linthresh=1, linscale=0.3)
        steps = (1, 2, 5) if top < 3000 else (1,)
        axis.xaxis.set_major_locator(FixedLocator([0, *(s * 10**p for p in range(9) for s in steps)]))
        plain_log(axis.xaxis)
    else:
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))


def _ends(items: Sequence[Item]) -> tuple[np.ndarray, np.ndarray, float]:
    lower, upper = (np.array([end(item) for item in items], float) for end in (least_needed, most_needed))
    both = np.append(lower, upper)
    return lower, upper, 1.05 * both[np.isfinite(both)].max(initial=1) + 1


def draw_shares(axis: Axes, items: Sequence[Item], nouns: Nouns) -> None:
    lower, upper, top = _ends(items)
    steps = np.unique(np.concatenate([[0], lower, upper]).clip(max=top))
    k = np.append(steps[np.linspace(0, len(steps) - 1, min(len(steps), POINTS)).astype(int)], top)
    broken, unproven = (np.searchsorted(np.sort(ends), k, side="right") / len(lower) for ends in (upper, lower))
    for below, above, colour, alpha, label in (
        (unproven, 1, BLUE, 0.75, "proven safe"),
        (broken, unproven, GREY, 0.2, "not known"),
        (0, broken, RED, 0.75, "shown breakable"),
    ):
        axis.fill_between(k, below, above, step="post", color=colour, alpha=alpha, linewidth=0, label=label)
    _count_axis(axis, nouns, top, lower)
    axis.set(xlim=(0, top), ylim=(0, 1), ylabel=f"share of {nouns.item}s")
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def draw_intervals(axis: Axes, items: Sequence[Item], nouns: Nouns) -> None:
    lower, upper, top = _ends(items)
    order = np.lexsort((lower, upper))
    shown = np.linspace(0, len(order) - 1, min(len(order), POINTS)).astype(int)
    left, right, named = lower[order[shown]], upper[order[shown]], len(order) <= NAMED
    axis.hlines(
        shown + 1, left.clip(max=top), right.clip(max=top), color=GREY, alpha=0.4, linewidth=2 if named else 0.6
    )
    too_few = f"lower: fewer {nouns.change}s cannot do it"
    axis.plot(left, shown + 1, "o", color=BLUE, markersize=7 if named else 2, label=too_few)
    axis.plot(right, shown + 1, "D", color=RED, markersize=3.5 if named else 1.5, label="upper: a set that does it")
    _count_axis(axis, nouns, top, lower)
    axis.set(xlim=(-0.02 * min(top, 15), top), ylim=(len(order) + 0.7, 0.3))
    if named:
        axis.set_yticks(shown + 1, [printable(items[i].id, 24) for i in order])
    axis.set_ylabel(nouns.item if named else f"{nouns.item}s, most fragile first")
    axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def draw_accuracy(axis: Axes, curve: AccuracyCurve, nouns: Nouns) -> None:
    steps = np.flatnonzero(np.diff(curve.certified + curve.at_most, prepend=np.inf))
    # Of many steps, each that is drawn takes the values that hold until the next, so no share is overstated.
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), POINTS)).astype(int)]
    top, before_next = 1.05 * curve.k[-1] + 1, np.append(steps[1:] - 1, [-1, -1])
    k, certified, at_most = np.append(curve.k[steps], top), curve.certified[before_next], curve.at_most[[*steps, -1]]
    axis.fill_between(k, 0, certified, step="post", color=BLUE, alpha=0.75, linewidth=0, label="right and proven safe")
    axis.fill_between(k, certified, at_most, step="post", color=GREY, alpha=0.2, linewidth=0, label="not known")
    axis.axhline(curve.at_most[0], color=GREY, linestyle=":", linewidth=1, label="accuracy", clip_on=False)
    _count_axis(axis, nouns, top, k[1:])
    axis.set(xlim=(0, top), ylim=(0, 1), ylabel=f"share of labelled {nouns.item}s")
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def _height(items: Sequence[Item]) -> float:
    return 1.1 + 0.17 * len(items) if len(items) <= NAMED else 3.4


def shares_figure(items: Sequence[Item], nouns: Nouns) -> Picture:
    with picture(7.2, 2.9) as figure:
        draw_shares(figure.subplots(), items, nouns)
    return figure


def intervals_figure(items: Sequence[Item], nouns: Nouns) -> Picture:
    with picture(7.2, _height(items)) as figure:
        draw_intervals(figure.subplots(), items, nouns)
    return figure


def accuracy_figure(curve: AccuracyCurve, nouns: Nouns) -> Picture:
    with picture(7.2, 2.6) as figure:
        draw_accuracy(figure.subplots(), curve, nouns)
    return figure


def whole_figure(items: Sequence[Item], nouns: Nouns, curve: AccuracyCurve | None) -> Picture:
    layout = ["si"] if curve is None else ["si", "ai"]
    with picture(11, max(3.4 if curve is None else 5.4, _height(items))) as figure:
        axes = figure.subplot_mosaic(";".join(layout))
        draw_shares(axes["s"], items, nouns)
        draw_intervals(axes["i"], items, nouns)
        if curve is not None:
            draw_accuracy(axes["a"], curve, nouns)
    return figure


def metric_figure(curves: MetricCurves, nouns: Nouns) -> Picture:
    """Draw the figures at the budgets. The lines between them only guide the eye."""
    with picture(7.2, 3.4) as figure:
        axis, k = figure.subplots(), curves.budgets
        axis.fill_between(k, curves.proven, curves.attacked, color=GREY, alpha=0.15, linewidth=0)
        for values, colour, style, label in (
            (curves.random, GREY, "s:", f"random {nouns.change}s"),
            (curves.attacked, RED, "D-", "the worst set found"),
            (curves.proven, BLUE, "o-", "proven limit"),
        ):
            if np.isfinite(values[1:]).any() or len(values) == 1:
                axis.plot(k, values, style, color=colour, markersize=4, label=label, clip_on=False)
        if curves.required is not None:
            axis.axhline(curves.required, color="black", linestyle="--", linewidth=0.8, label="required")
        low, high = axis.get_ylim()
        axis.set(
            xlabel=nouns.heading, ylabel=curves.name, xlim=(0, 1.03 * max(k[-1], 1)), ylim=(max(low, 0), min(high, 1))
        )
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        axis.xaxis.set_major_formatter("{x:,.0f}")
        axis.yaxis.set_major_formatter(PercentFormatter(1))
        axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    return figure
