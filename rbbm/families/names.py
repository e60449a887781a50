"""The family that a user means by a name, or by a mapping of columns."""

from collections.abc import Mapping
from typing import Any

from rbbm.diagnostics import error
from rbbm.families.base import BY_NAME, Family
from rbbm.families.product import Product

FamilyLike = Family | str | Mapping[Any, Family | str]

_ALIASES = {"normal": "gaussian", "t": "student-t", "student": "student-t"}


def family_of(family: FamilyLike) -> Family:
    """From an object, a name, or a mapping from a column, or a tuple of them, to its family."""
    if isinstance(family, Family):
        return family
    if isinstance(family, Mapping) and family:
        sets = [key if isinstance(key, tuple) else (key,) for key in family]
        return Product(tuple(map(family_of, family.values())), tuple(sets))
    name = str(family).lower().replace("_", "-")
    kind = BY_NAME.get(_ALIASES.get(name, name))
    if kind is None or kind is Product:
        names = ", ".join(name for name in sorted(BY_NAME) if " " not in name)
        raise error(
            "{family} must be {family_forms} {names}; not {given!r}", names=names, given=family
        )
    return kind()
