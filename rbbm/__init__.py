"""How complex is a mixture, or another singular model, really?

Every public name is loaded on first use, so a kernel call imports nothing heavier than NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rbbm import plot as plot

_HOMES: dict[str, str] = {}
_SUBPACKAGES = ("plot",)

__all__ = [*_HOMES, *_SUBPACKAGES]


def __dir__() -> list[str]:
    return sorted(__all__)


if not TYPE_CHECKING:  # hidden from type checkers, so that they still flag a misspelt name

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"rbbm.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'rbbm' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"rbbm.{_HOMES[name]}"), name)
        return value
