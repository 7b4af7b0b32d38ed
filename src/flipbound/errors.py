"""The two errors that users see, and the words that their messages share."""

from collections.abc import Iterable

SHOWN = 8  # names in a message: enough to recognise a table, few enough for a line or two


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cure.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.worst_class_error([0, 1], [0])
    Traceback (most recent call last):
    flipbound.errors.InputError: y_true has shape (2,) and y_pred (1,). Give one label a row in each.
    """


class VerificationError(Exception):
    """Evidence does not support what is claimed. The message names the step that failed.

    Examples
    --------
    >>> import flipbound
    >>> from pathlib import Path
    >>> flipbound.bounds([[0], [1]], ["no", "yes"], [[2]], "no").save("run")
    >>> Path("run/results.csv").unlink()
    >>> flipbound.verify("run")
    Traceback (most recent call last):
    flipbound.errors.VerificationError: results.csv: it is missing...
    """


def listing(values: Iterable[object]) -> str:
    """The first few values, quoted, and how many more there are."""
    items = list(values)
    shown = ", ".join(map(quoted, items[:SHOWN]))
    return shown if len(items) <= SHOWN else f"{shown} and {len(items) - SHOWN:,} more"


def quoted(value: object) -> str:
    """A user's value for a message: control characters escaped, and an essay cut short."""
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def escaped(text: str) -> str:
    """With control characters spelled out, so that they are shown and not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
