"""Lower bounds: searches for certificates that the checker will pass."""

from flipbound._audit.provers.base import Proof, Prover
from flipbound._audit.provers.boxes import BoxProver
from flipbound._audit.provers.influence import InfluenceProver

# A target gets the best bound of those that accept its model. Each is tried only while the interval is still open.
PROVERS: tuple[type[Prover], ...] = (InfluenceProver, BoxProver)

__all__ = ["PROVERS", "Proof", "Prover"]
