"""Proven bounds on how many training labels must be flipped to change a linear classifier's decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "_audit.api": ("audit",),
    "_bounds.api": ("bounds", "fewest_errors"),
    "loading": ("load", "verify"),
    "resilient.api": ("fit", "load_model", "sanitize", "stress"),
    "published.api": ("embed", "ip_relabel", "transfer"),
    "_bounds.algorithm1.options": ("RobustRange",),
    "errors": ("InputError", "VerificationError"),
    "resilient.clipping": ("FeatureClipper",),
    "resilient.estimators": ("MajorityClassifier", "ZeroOneClassifier"),
    "resilient.guarantees": ("breaking_points", "resilience_bound", "worst_class_error"),
    "_audit.decision": ("Decision",),
    "_bounds.results": ("Interval",),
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
    from flipbound._audit.api import audit
    from flipbound._audit.decision import Decision
    from flipbound._bounds.algorithm1.options import RobustRange
    from flipbound._bounds.api import bounds, fewest_errors
    from flipbound._bounds.results import Interval
    from flipbound.errors import InputError, VerificationError
    from flipbound.loading import load, verify
    from flipbound.published.api import embed, ip_relabel, transfer
    from flipbound.resilient.api import fit, load_model, sanitize, stress
    from flipbound.resilient.clipping import FeatureClipper
    from flipbound.resilient.estimators import MajorityClassifier, ZeroOneClassifier
    from flipbound.resilient.guarantees import breaking_points, resilience_bound, worst_class_error
    from flipbound.runs.results import Results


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
