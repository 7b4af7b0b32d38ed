"""The kinds of proof for a model of two classes."""

from flipbound.evidence.audit.boxes.centred import CentredCertificate, CentredLemma
from flipbound.evidence.audit.boxes.certificate import BoxCertificate, BoxLemma
from flipbound.evidence.audit.certificate import Certificate, Lemma
from flipbound.evidence.audit.energy.certificate import EnergyCertificate, EnergyLemma
from flipbound.evidence.audit.influence import InfluenceCertificate

BINARY_CERTIFICATES: tuple[type[Certificate], ...] = (
    InfluenceCertificate,
    BoxCertificate,
    CentredCertificate,
    EnergyCertificate,
)
BINARY_LEMMAS: tuple[type[Lemma], ...] = (BoxLemma, CentredLemma, EnergyLemma)
