# The public names, for type checkers and for lazy_loader, which takes only relative imports.
from ._audit.api import audit as audit
from ._audit.api import audit_coefficients as audit_coefficients
from ._audit.results.decision import Decision as Decision
from ._bounds.algorithm1.options import RobustRange as RobustRange
from ._bounds.api import bounds as bounds
from ._bounds.api import fewest_errors as fewest_errors
from ._bounds.interval import Interval as Interval
from ._metric.api import audit_metric as audit_metric
from ._metric.results import MetricResults as MetricResults
from .certified.classifier import CertifiedClassifier as CertifiedClassifier
from .certified.partition import PartitionClassifier as PartitionClassifier
from .compare.api import stress as stress
from .compare.api import tradeoff as tradeoff
from .errors import InputError as InputError
from .errors import VerificationError as VerificationError
from .loading import load as load
from .loading import verify as verify
from .published.api import embed as embed
from .published.api import ip_relabel as ip_relabel
from .published.api import transfer as transfer
from .resilient.clipping import FeatureClipper as FeatureClipper
from .resilient.estimators import MajorityClassifier as MajorityClassifier
from .resilient.estimators import ZeroOneClassifier as ZeroOneClassifier
from .resilient.guarantees import breaking_points as breaking_points
from .resilient.guarantees import resilience_bound as resilience_bound
from .resilient.guarantees import worst_class_error as worst_class_error
from .resilient.sanitize import sanitize as sanitize
from .runs.results import Results as Results
from .saved.api import fit as fit
from .saved.api import load_model as load_model

__version__: str
