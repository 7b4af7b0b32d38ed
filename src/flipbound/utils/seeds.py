"""Make an estimator's fits repeat."""

from numbers import Integral
from typing import Any


def parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def seed_all(template: Any, seed: int) -> tuple[str, ...]:
    """Give the seed to every random_state that is not a number already, those of shuffling splitters too."""
    seeded = []
    for name, value in parameters(template).items():
        shuffles = hasattr(value, "split") and getattr(value, "shuffle", True)
        if name.endswith("random_state") and not isinstance(value, Integral):
            template.set_params(**{name: seed % 2**32})
            seeded.append(name)
        elif shuffles and not isinstance(getattr(value, "random_state", 0), Integral):
            value.random_state = seed % 2**32  # clone made this splitter our own copy
            seeded.append(f"{name}.random_state")
    return tuple(seeded)
