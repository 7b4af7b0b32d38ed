"""Proven bounds on how many training labels must be flipped to change a linear classifier's decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "api.intervals": ("audit", "bounds", "fewest_errors", "load", "verify"),
    "api.resilience": ("fit", "load_model", "sanitize", "stress"),
    "api.research": ("embed", "ip_relabel", "transfer"),
    "published.options": ("RobustRange",),
    "data.errors": ("InputError",),
    "evidence.failure": ("VerificationError",),
    "resilient.clipping": ("FeatureClipper",),
    "resilient.estimators": ("MajorityClassifier", "ZeroOneClassifier"),
    "resilient.guarantees": ("breaking_points", "resilience_bound", "worst_class_error"),
    "_audit.decision": ("Decision",),
    "runs.bounds.results": ("Interval",),
    "runs.results": ("Results",),
}
__all__ = [
    "Decision",
    "FeatureClipper",
    "InputError",
    "Interval",
    "MajorityClassifier",
    "Results",
    "RobustRange",
    "VerificationError",
    "ZeroOneClassifier",
    "audit",
    "bounds",
    "breaking_points",
    "embed",
    "fewest_errors",
    "fit",
    "ip_relabel",
    "load",
    "load_model",
    "resilience_bound",
    "sanitize",
    "stress",
    "transfer",
    "verify",
    "worst_class_error",
]  # fmt: skip

if TYPE_CHECKING:
    from ._audit.decision import Decision
    from .api.intervals import audit, bounds, fewest_errors, load, verify
    from .api.research import embed, ip_relabel, transfer
    from .api.resilience import fit, load_model, sanitize, stress
    from .data.errors import InputError
    from .evidence.failure import VerificationError
    from .published.options import RobustRange
    from .resilient.clipping import FeatureClipper
    from .resilient.estimators import MajorityClassifier, ZeroOneClassifier
    from .resilient.guarantees import breaking_points, resilience_bound, worst_class_error
    from .runs.bounds.results import Interval
    from .runs.results import Results


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command's --help does not wait for NumPy."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
