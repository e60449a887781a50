"""Fitted models as JSON. Reading a file runs no code from it, and imports nothing that it names."""

import hashlib
import json
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rbbm._files import write_text
from rbbm.estimators.saved import VERSIONS
from rbbm.families.base import BY_NAME, Family, from_state, state_of

_DTYPES = {"f": np.float64, "i": np.int64, "b": np.bool_}


def _plain(value: Any) -> Any:
    """What JSON lacks becomes an object whose "type" says what it stands for."""
    value = value.item() if isinstance(value, np.generic) else value
    match value:
        case float() if not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        case None | str() | int() | float():
            return value
        case list():
            return list(map(_plain, value))
        case tuple():
            return {"type": "tuple", "items": list(map(_plain, value))}
        case np.ndarray() if value.dtype.kind in _DTYPES:
            layout = {"dtype": value.dtype.kind, "shape": list(value.shape)}
            return {"type": "array", **layout, "items": _plain(value.ravel().tolist())}
        case Family() if type(value) is BY_NAME.get(value.name):
            return {"type": "family", "name": value.name, "fields": _plain(state_of(value))}
        case Mapping() if all(isinstance(key, str) and key != "type" for key in value):
            return {key: _plain(item) for key, item in value.items()}
        case Mapping():
            return {"type": "mapping", "items": _plain(list(map(list, value.items())))}
    raise ValueError(f"cannot save {value!r}, which is of type {type(value).__name__}")


def _restored(value: Any) -> Any:
    match value:
        case list():
            return list(map(_restored, value))
        case {"type": "float", "value": text}:
            return float(text)
        case {"type": "tuple", "items": items}:
            return tuple(_restored(items))
        case {"type": "array", "dtype": kind, "shape": shape, "items": items}:
            return np.array(_restored(items), _DTYPES[kind]).reshape(shape)
        case {"type": "family", "name": name, "fields": options}:
            if name not in BY_NAME:
                raise ValueError(f"its family, {name!r}, must be defined before it is loaded")
            return from_state(BY_NAME[name], _restored(options))
        case {"type": "mapping", "items": items}:
            return dict(_restored(items))
        case dict():
            return {key: _restored(item) for key, item in value.items()}
    return value


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def write(path: str | PathLike[str], kind: str, state: Mapping[str, Any]) -> None:
    model = _plain(state)
    head = {"format": kind, "format_version": VERSIONS[kind], "sha256": _digest(model)}
    write_text(path, json.dumps(head | {"model": model}, allow_nan=False) + "\n")


def read(path: str | PathLike[str], kinds: Mapping[str, Any]) -> Any:
    """``kinds`` has, for each format, the function that makes a model of its state."""
    try:
        match json.loads(Path(path).read_bytes()):
            case {"format": str(kind), "format_version": int(version), **rest} if kind in kinds:
                if not 1 <= version <= VERSIONS[kind]:
                    raise ValueError(f"its format_version is {version!r}: it needs a later rbbm")
                if rest["sha256"] != _digest(rest["model"]):
                    raise ValueError("it is damaged, since its checksum does not match")
                return kinds[kind](_restored(rest["model"]))
        raise ValueError(f"it is no saved model, whose format is one of {', '.join(kinds)}")
    except (json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"cannot load {path}: it is damaged, or is not JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: it is damaged: {error!r}") from None
