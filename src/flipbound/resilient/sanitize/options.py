"""How neighbours vote. Light to import, for the command line."""

from dataclasses import dataclass

NEIGHBOURS, THRESHOLD = 10, 0.7


@dataclass(frozen=True)
class SanitizeOptions:
    """As `flipbound.sanitize` takes them."""

    k: int = NEIGHBOURS
    threshold: float = THRESHOLD
    scale: bool = True
