"""Make an estimator's fits repeat."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any


def parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def seed_all(template: Any, seed: int) -> tuple[str, ...]:
    """Give the seed to every random_state that is not a number already, those of shuffling splitters too.

    An estimator that seeds its own parts is left to do so, as it will when the user fits it.
    """
    seeded, found = [], parameters(template)
    owners = {"": template} | {f"{name}__": value for name, value in found.items()}
    left = tuple(f"{prefix}estimator__" for prefix, owner in owners.items() if hasattr(owner, "_seeds_its_estimator"))
    for name, value in found.items():
        if name.startswith(left):
            continue
        shuffles = hasattr(value, "split") and getattr(value, "shuffle", True)
        if name.endswith("random_state") and not isinstance(value, Integral):
            seeded.append(name)
        elif shuffles and not isinstance(getattr(value, "random_state", 0), Integral):
            seeded.append(f"{name}.random_state")
    set_seeds(template, seeded, seed)
    return tuple(seeded)


def set_seeds(template: Any, names: Sequence[str], seed: int) -> None:
    """Set the parameters that `seed_all` named. The template must be a clone, which has its own copy of a splitter."""
    for name in names:
        if name.endswith(".random_state"):
            parameters(template)[name.removesuffix(".random_state")].random_state = seed % 2**32
        else:
            template.set_params(**{name: seed % 2**32})
