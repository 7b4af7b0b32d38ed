"""A note that this user's flipbound has checked a run, so that `explain` and `report` need not check it again.

It lies in the user's private cache and never in the run folder, which may come from anyone.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from flipbound.runs.manifest import Manifest
from flipbound.utils.privacy import is_own, private_cache


@dataclass(frozen=True)
class CheckNote:
    """Without a usable cache there is never a note, which only costs time."""

    path: Path | None

    @classmethod
    def of(cls, folder: Path, manifest: Manifest, evidence: Mapping[str, bytes]) -> CheckNote:
        """Name the note by a hash of flipbound's version and of all that a check reads.

        Pass the very contents that are used, since a file that is read twice may change in between. The manifest has
        the hash of data.npz and names.json, to which their contents are held whenever they are read.
        """
        cache = private_cache("checked")
        if cache is None or cache.resolve().is_relative_to(folder.resolve()):
            return cls(None)
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(evidence.items())}
        return cls(cache / hashlib.sha256(json.dumps([version("flipbound"), manifest, hashes]).encode()).hexdigest())

    def read(self) -> dt.date | None:
        """Return the day of the check, if there was one."""
        with suppress(OSError, ValueError):
            if self.path and is_own(self.path):
                return dt.date.fromisoformat(self.path.read_text("ascii"))
        return None

    def write(self) -> None:
        with suppress(OSError):
            if self.path:
                self.path.touch(0o600)
                self.path.write_text(dt.date.today().isoformat(), "ascii")

    def remove(self) -> None:
        with suppress(OSError):
            if self.path:
                self.path.unlink()
