"""Tables for a person, and JSON with a format version for a program."""

import json
from collections.abc import Mapping


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def print_json(kind: str, format_version: int, fields: Mapping[str, object]) -> None:
    """Print one JSON object. NaN and infinity are not JSON: the caller maps them to ``None``."""
    document = {"format": f"rbbm.{kind}", "format_version": format_version, **fields}
    print(json.dumps(document, allow_nan=False))
