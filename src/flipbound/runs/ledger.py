"""A run's checked evidence, by unit of work."""

from __future__ import annotations

import gzip
import json
import zlib
from dataclasses import dataclass, replace

from ..evidence.bundle import Bundle, LowerBound, Witness
from ..evidence.failure import VerificationError


@dataclass(frozen=True, eq=False)
class Entry:
    """A checked bundle. Its proofs stay compressed, as in its file: they are far larger than the rest."""

    content: bytes
    witnesses: tuple[Witness, ...]
    bounds: dict[int | None, int]
    targets: tuple[int, ...]
    complete: bool

    @classmethod
    def of(cls, bundle: Bundle, content: bytes | None = None) -> Entry:
        if content is None:
            text = json.dumps(bundle.to_json(), separators=(",", ":"))
            content = gzip.compress(text.encode(), compresslevel=4, mtime=0)  # higher levels gain little here
        bounds = {claim.target: claim.bound for claim in sorted(bundle.proofs, key=lambda claim: claim.bound)}
        return cls(content, bundle.witnesses, bounds, bundle.targets, bundle.complete)


def parse(content: bytes) -> Bundle:
    try:
        data = json.loads(gzip.decompress(content))
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise VerificationError(f"it is not gzipped JSON ({error})") from None
    return Bundle.from_json(data)


def merged(old: Entry | None, new: Entry) -> Entry:
    """What to keep of a unit that ran again. A complete result stands alone, so resuming changes no answer."""
    if old is None or new.complete:
        return new
    earlier, later = parse(old.content), parse(new.content)
    best: dict[int | None, LowerBound] = {
        claim.target: claim for claim in sorted(earlier.proofs + later.proofs, key=lambda claim: claim.bound)
    }
    witnesses = {witness.plane.tobytes(): witness for witness in earlier.witnesses + later.witnesses}
    return Entry.of(replace(later, witnesses=tuple(witnesses.values()), proofs=tuple(best.values())))
