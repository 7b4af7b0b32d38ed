"""The losses that proofs know, by the name that a run folder records."""

from flipbound.evidence.audit.losses.base import Loss
from flipbound.evidence.audit.losses.logistic import Logistic
from flipbound.evidence.audit.losses.squared import Squared
from flipbound.evidence.audit.losses.squared_hinge import SquaredHinge

LOSSES: dict[str, Loss] = {loss.name: loss for loss in (Squared(), Logistic(), SquaredHinge())}

__all__ = ["LOSSES", "Logistic", "Loss", "Squared"]
