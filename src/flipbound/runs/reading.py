"""reading.json: the last command's --require and --by. They change no bound, so they may differ on resuming."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Annotated

import msgspec

from flipbound.errors import VerificationError
from flipbound.report import REPORT
from flipbound.runs.folder import READING, RunFolder

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Presentation:
    require: Annotated[int, msgspec.Meta(ge=0)] | None = None
    by: str | None = None  # the name of a column
    groups: tuple[str, ...] = ()  # each target's cell in that column
    require_share: Share | None = None
    require_figure: Share | None = None  # the floor or ceiling on a metric

    def _content(self) -> bytes:
        # Format 2 has only the first three, so the others are left out unless they are given.
        parts = {name: value for name, value in asdict(self).items() if value is not None or name in ("require", "by")}
        return json.dumps(parts | {"sha256": hashlib.sha256(json.dumps(parts).encode()).hexdigest()}).encode()

    def write(self, folder: RunFolder) -> None:
        """Store it, and remove a report that was made from another. If nothing is asked, no file is left."""
        path, content = folder.path / READING, b"" if self == Presentation() else self._content()
        if content != (path.read_bytes() if path.exists() else b""):
            (folder.path / REPORT).unlink(missing_ok=True)
            if content:
                folder.write(READING, content)
            else:
                path.unlink()

    @classmethod
    def read(cls, folder: RunFolder, n_targets: int) -> Presentation:
        if not (path := folder.path / READING).exists():
            return cls()
        try:
            reading = msgspec.convert(json.loads(content := path.read_bytes()), cls)
        except (OSError, ValueError, msgspec.ValidationError, RecursionError) as error:
            raise VerificationError(f"{READING}: it cannot be read ({error})") from None
        if reading._content() != content or len(reading.groups) != (0 if reading.by is None else n_targets):
            raise VerificationError(f"{READING}: it was changed after it was written")
        return reading
