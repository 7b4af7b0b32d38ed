"""Proven bounds on how many training labels must be flipped to change a linear classifier's decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import (
        Decision,
        InputError,
        Interval,
        Results,
        VerificationError,
        audit,
        bounds,
        fewest_errors,
        load,
        verify,
    )

__all__ = [
    "Decision",
    "InputError",
    "Interval",
    "Results",
    "VerificationError",
    "audit",
    "bounds",
    "fewest_errors",
    "load",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command's --help does not wait for NumPy."""
    if name in __all__:
        return getattr(import_module(".api", __name__), name)
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
