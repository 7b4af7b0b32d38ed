"""RobustRange's tables, from the measurements on each set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from flipbound.published.experiments.tables import Spread
from flipbound.published.transfer.results import means
from flipbound.published.transfer.victims import Retrained

Measured = Mapping[str, dict[str, Any]]

# The other attackers are Algorithm 1's losses.
OUR_ATTACKERS = {"flipbound": "flipbound", "unknown": "audit, unknown victim"}


def sizes(uppers: Sequence[dict[str, Any]]) -> list[int | None]:
    return [None if upper["flips"] is None else len(upper["flips"]) for upper in uppers]


def mean(values: Sequence[Any]) -> float:
    found = [value for value in values if value is not None]
    return float(np.mean(found)) if found else np.nan


def _spread(values: Sequence[Any]) -> Spread:
    found = [value for value in values if value is not None]
    return Spread(mean(found), float(np.std(found)) if found else np.nan)


def _rho(measured: dict[str, Any], attacker: str) -> float:
    """With r flips and a victim with the hinge loss. A target without a set counts as a failure."""
    trials = measured["retrained"][attacker]
    return mean([any(t[:3] == ["hinge", 1.0, True] for t in outcomes) for outcomes in trials])


def bounds_table(sets: Measured) -> pd.DataFrame:
    """Tables 1 and 2. Each column's header gives the sample that it is on."""
    return pd.DataFrame(
        {
            "Set": name,
            "m x d": f"{s['shape'][0]:,} x {s['shape'][1]:,}",
            "Targets A, B": f"{len(s['flipbound']['upper'])}, {len(s['uppers']['hinge'])}",
            "Our lower (A)": _spread(s["flipbound"]["lower"]),
            "Our upper (A)": _spread(s["flipbound"]["upper"]),
            "Our upper (B)": mean(s["flipbound"]["upper"][: len(s["uppers"]["hinge"])]),
            "Algorithm 1 upper (B)": _spread(sizes(s["uppers"]["hinge"])),
            "Algorithm 1 lower, proved (B)": _spread([lower["proved"] for lower in s["lowers"]]),
            "Solver's lower, unproven (B)": mean([lower["solver"] for lower in s["lowers"]]),
            "Our rho (B)": _rho(s, "flipbound"),
            "Algorithm 1 rho (B)": _rho(s, "hinge"),
        }
        for name, s in sets.items()
    )


def rivals_table(sets: Measured) -> pd.DataFrame:
    """RQ3, on the sample B. The normalised bound counts a failure to find a set as m."""
    return pd.DataFrame(
        {
            "Set": name,
            "IP-relabel": _spread(s["model"]["ip"]),
            "Found": mean([size is not None for size in s["model"]["ip"]]),
            "Normalised": _spread([s["shape"][0] if size is None else size for size in s["model"]["ip"]]),
            "IP-relabel rho": mean(s["model"]["ip_works"]),
            "audit lower": mean([lower for lower, _ in s["model"]["audit"]]),
            "audit upper": _spread([upper for _, upper in s["model"]["audit"]]),
            "audit rho": mean(s["model"]["audit_works"]),
            "Unknown victim": _spread([None if flips is None else len(flips) for flips in s["unknown"]["flips"]]),
            "Unknown victim rho, on SGD": _rho(s, "unknown"),
        }
        for name, s in sets.items()
    )


def times_table(sets: Measured) -> pd.DataFrame:
    """Figure 2: processor seconds for a target, with shared work spread over the sample."""
    return pd.DataFrame(
        {
            "Set": name,
            "flipbound": mean([s["flipbound"]["seconds"]]),
            "Algorithm 1 upper": mean([upper["seconds"] for upper in s["uppers"]["hinge"]]),
            "Algorithm 1 lower": mean([lower["seconds"] for lower in s["lowers"]]),
            "IP-relabel": s["model"]["seconds"][0],
            "audit": s["model"]["seconds"][1],
        }
        for name, s in sets.items()
    )


def transfer_table(sets: Measured) -> pd.DataFrame:
    """RQ2: every attacker against every victim, with accuracy on all test rows. All but the hinge loss are on C."""
    rows = [
        (name, attacker, *outcome)
        for name, s in sets.items()
        for attacker, trials in s["retrained"].items()
        for outcomes in trials
        for outcome in outcomes
    ]
    return means(pd.DataFrame(rows, columns=["set", "attacker", *Retrained._fields]), "set", "attacker")


def transfer_overview(table: pd.DataFrame) -> pd.DataFrame:
    """RQ2 with the hinge loss, averaged over the sets."""
    table = table[(table.victim == "hinge") & table.attacker.isin(["hinge", *OUR_ATTACKERS])]
    whose = table.attacker.map(lambda attacker: OUR_ATTACKERS.get(attacker, "Algorithm 1")).rename("Flips from")
    return table.groupby([whose, "multiple"], sort=False)[["rho", "accuracy"]].mean().reset_index()


def sanitising_table(sets: Measured) -> pd.DataFrame:
    """RQ5: mean bounds before and after. What is owed to the target is the upper bound less the fewest errors found."""

    def row(name: str, s: dict[str, Any]) -> dict[str, Any]:
        before, after, n = s["flipbound"], s["sanitized"], len(s["sanitized"]["upper"])
        return {
            "Set": name,
            "Labels changed": s["changed"],
            "Our upper before (B)": mean(before["upper"][:n]),
            "Our upper after (B)": mean(after["upper"]),
            "Owed to the target before": mean(before["upper"][:n]) - before["fewest"][1],
            "Owed to the target after": mean(after["upper"]) - after["fewest"][1],
            "Algorithm 1 before (B)": mean(sizes(s["uppers"]["hinge"])),
            "Algorithm 1 after (B)": mean(sizes(s["sanitized_uppers"])),
        }

    return pd.DataFrame(row(name, s) for name, s in sets.items())
