"""The losses that proofs know, by the name that a run folder records."""

from .base import Loss
from .logistic import Logistic
from .squared import Squared

LOSSES: dict[str, Loss] = {loss.name: loss for loss in (Squared(), Logistic())}

__all__ = ["LOSSES", "Logistic", "Loss", "Squared"]
