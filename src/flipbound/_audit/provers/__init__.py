"""Lower bounds: searches for certificates that the checker will pass."""

from .base import Proof, Prover
from .boxes import BoxProver
from .influence import InfluenceProver

# A target gets the best bound of those that accept its model. Each is tried only while the interval is still open.
PROVERS: tuple[type[Prover], ...] = (InfluenceProver, BoxProver)

__all__ = ["PROVERS", "Proof", "Prover"]
