"""The command as users run it: time, memory and disk, on more targets, rows and cores."""

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from .process import measured

HEADER = ("Run", "Targets", "Cores", "Mean lower", "Mean upper", "Seconds", "Peak MB", "Folder MB", "Seconds to verify")


def _command(*arguments: object) -> tuple[float, float]:
    """Processor seconds, on all cores together, and peak resident megabytes."""
    run = measured(["flipbound", *arguments])
    return run.processor_seconds, run.peak_megabytes


def _run(title: str, out: Path, jobs: int, *arguments: object) -> tuple[str, ...]:
    seconds, peak = _command("bounds", *arguments, "--out", out, "--jobs", jobs)
    verifying, _ = _command("verify", out)
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    means = (f"{fmean(int(row[end]) for row in rows):,.2f}" for end in ("lower", "upper"))
    size = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
    return (
        title,
        f"{len(rows):,}",
        str(jobs),
        *means,
        f"{seconds:.0f}",
        f"{peak:,.0f}",
        f"{size:.1f}",
        f"{verifying:.1f}",
    )


def scale(folder: Path) -> Iterator[tuple[str, ...]]:
    census = folder / "census_kdd.npz"
    letter = folder / "letter_d_o.train.csv", folder / "letter_d_o.test.csv", "--label", "letter"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with np.load(census) as arrays:
            tenth = {key: values[::10] if key.endswith("train") else values for key, values in arrays.items()}
        np.savez(scratch / "tenth.npz", **tenth)
        yield _run("census_kdd.npz, a tenth of the rows", scratch / "tenth", 1, scratch / "tenth.npz", "--limit", 512)
        for title, arguments in {"census_kdd.npz": (census, "--limit", 512), "letter_d_o": letter}.items():
            outs = [scratch / f"{title}-{jobs}" for jobs in (1, 2)]
            for jobs, out in enumerate(outs, 1):
                yield _run(title, out, jobs, *arguments)
            if len({(out / "results.csv").read_bytes() for out in outs}) > 1:
                raise RuntimeError(f"One core and two gave different answers on {title}")
        yield _run("census_kdd.npz", scratch / "all", 1, census)

        tweets = folder / "tweet.csv.gz", "--label", "label", "--text", "text", "--split", "split"
        yield _run("tweet, as TF-IDF", scratch / "tweet", 1, *tweets, "--limit", 256)
        for table in ("adult", "census_kdd"):
            files = folder / f"{table}.train.csv.gz", folder / f"{table}.test.csv.gz"
            yield _run(f"{table}, one-hot", scratch / table, 1, *files, "--label", "income", "--limit", 64)
        credit = pd.read_csv(folder / "german_credit.csv", dtype=str, keep_default_na=False)
        credit.assign(split=np.where(credit.index < 64, "test", "train")).to_csv(scratch / "credit.csv", index=False)
        arguments = scratch / "credit.csv", "--label", "credit_risk", "--split", "split"
        yield _run("german_credit, one-hot", scratch / "credit", 1, *arguments)
