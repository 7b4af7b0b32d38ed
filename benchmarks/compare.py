"""flipbound beside the two peers, each on one core."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import flipbound

from .peers import big_m, paper_upper
from .sets import CASES

HEADER = ("Set", "Method", "Targets", "Mean lower", "Mean upper", "Exact", "Seconds a target", "Time against ours")


def _mean_upper(uppers: list[int | None]) -> str:
    found = [upper for upper in uppers if upper is not None]
    if len(found) == len(uppers):
        return f"{fmean(found):,.2f}"
    return f"{fmean(found):,.2f} ({len(found)} found)" if found else "none found"


def compare(folder: Path, name: str, effort: str, peer_targets: int) -> Iterator[tuple[str, ...]]:
    """Times are processor seconds a target. Ours are of the whole call, with shared work and checking."""
    case = CASES[name]
    X, y, targets, desired = case.load(folder)
    start, wall_start = time.process_time(), time.perf_counter()
    results = flipbound.bounds(X, y, targets, desired, effort=effort, n_jobs=1)
    ours = (time.process_time() - start) / len(results)
    limit = (time.perf_counter() - wall_start) / len(results)  # HiGHS keeps to the wall clock

    def line(method: str, lowers: list[int] | None, uppers: list[int | None], seconds: float | None) -> tuple[str, ...]:
        bounds = ("", "") if lowers is None else (f"{fmean(lowers):,.2f}", f"{np.equal(lowers, uppers).mean():.0%}")
        times = ("", "") if seconds is None else (f"{seconds:.3g}", f"{seconds / ours:.3g}x")
        return name, method, str(len(uppers)), bounds[0], _mean_upper(uppers), bounds[1], *times

    lowers, uppers = [item.lower for item in results], [item.upper for item in results]
    yield line("flipbound", lowers, uppers, ours)
    n = min(peer_targets, len(results)) if case.large else len(results)
    if n < len(results):
        yield line("flipbound, on the peers' targets", lowers[:n], uppers[:n], None)

    scaler = StandardScaler().fit(X)
    X, asked = scaler.transform(X), list(zip(scaler.transform(targets[:n]), desired[:n].tolist(), strict=True))
    with threadpool_limits(1):
        start = time.process_time()
        uppers = [paper_upper(X, y, target, sign) for target, sign in asked]
        yield line("Algorithm 1's upper bound", None, uppers, (time.process_time() - start) / n)
        start = time.process_time()
        lowers, uppers = map(list, zip(*(big_m(X, y, target, sign, limit) for target, sign in asked), strict=True))
        yield line("big-M MILP, unchecked lower", lowers, uppers, (time.process_time() - start) / n)
