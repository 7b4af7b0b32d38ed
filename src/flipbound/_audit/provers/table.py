"""The provers, in the order in which a target meets them."""

from flipbound._audit.provers.base import Prover
from flipbound._audit.provers.boxes import BoxProver
from flipbound._audit.provers.centred import CentredProver
from flipbound._audit.provers.classes import RestProver, SoftmaxProver
from flipbound._audit.provers.energy import EnergyProver
from flipbound._audit.provers.influence import InfluenceProver, LeadProver

# A target gets the best bound of those that accept its model. Each is tried only while the interval is still open.
PROVERS: tuple[type[Prover], ...] = (
    InfluenceProver,
    LeadProver,
    CentredProver,
    BoxProver,
    EnergyProver,
    RestProver,
    SoftmaxProver,
)
