"""A minor or a list of symmetries, as the JSON that a certificate holds."""

from dataclasses import fields, is_dataclass
from typing import Any

from rbbm.singular.proof.routes import STEPS

_RULES: dict[type[Any], str] = {kind: name for name, kind in STEPS.items()}


def entry_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(entry_of, value))
    if not is_dataclass(value):
        return int(value)
    rule = {"rule": _RULES[type(value)]} if type(value) in _RULES else {}
    return rule | {field.name: entry_of(getattr(value, field.name)) for field in fields(value)}
