"""The settings of RobustRange's Algorithm 1. Light to import, for the command line."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from flipbound.errors import InputError

LOSSES = ("hinge", "log_loss", "modified_huber")


@dataclass(frozen=True)
class RobustRange:
    """The settings of the paper's Algorithm 1. Pass one as ``method`` to `bounds`.

    Parameters
    ----------
    blocks : int, optional
        The paper's k. By default, blocks of about 70 rows, as its smaller sets have. 0 skips the lower bound.
    big_m : float, default=1000.0
        The MILP's M.
    epsilon : float, default=0.01
        The MILP's margin ε. The printed 1e-10 is under the solver's tolerance, and gives 0 every time.
    nodes : int, default=200
        The most branch-and-bound nodes for one block, after which the solver's dual bound is taken.
    copies : int, optional
        The paper's k', the copies of the target that are added. By default, one more than there are rows.
    loss : {"hinge", "log_loss", "modified_huber"}, default="hinge"
        The loss of the SGD fits.
    fits : int, default=10
        The number of SGD fits, of which the best that reaches the target is kept.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> flipbound.bounds(X, y, [[0.5]], "no", method=flipbound.RobustRange(blocks=1))[0].lower
    2
    """

    blocks: int | None = None
    big_m: float = 1000.0
    epsilon: float = 0.01
    nodes: int = 200
    copies: int | None = None
    loss: str = "hinge"
    fits: int = 10

    def __post_init__(self) -> None:
        for name, least in (("blocks", 0), ("nodes", 1), ("copies", 1), ("fits", 0)):
            value = getattr(self, name)
            if isinstance(value, Integral) and int(value) >= least:
                object.__setattr__(self, name, int(value))
            elif value is not None or name in ("nodes", "fits"):
                raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        if (
            not all(isinstance(v, Real) for v in (self.big_m, self.epsilon))
            or not 0 < self.epsilon < self.big_m < math.inf
        ):
            raise InputError(f"epsilon is {self.epsilon!r} and M is {self.big_m!r}. Give 0 < epsilon < M.")
        if self.loss not in LOSSES:
            raise InputError(f"The loss is {self.loss!r}. Choose one of {', '.join(LOSSES)}.")


def chosen_method(method: str | RobustRange) -> RobustRange | None:
    """Algorithm 1's settings, or None for flipbound's own method."""
    if isinstance(method, RobustRange):
        return method
    if method == "robustrange":
        return RobustRange()
    if method != "flipbound":
        raise InputError(f"The method is {method!r}. Choose flipbound or robustrange.")
    return None
