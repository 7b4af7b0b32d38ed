"""Proven bounds on how many training labels must be flipped to change a linear classifier's decision."""

from importlib import import_module

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that --help does not wait for NumPy.
_public, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    return _public(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
