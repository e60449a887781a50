"""``rbbm verify``: the check of a certificate."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from rbbm.cli import coefficient, files, options


def verify(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A certificate, or the output of rbbm rlct --json. - is standard input.",
        ),
    ],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="After this time, give up.")
    ] = 600,
    explain: options.Explain = False,
    latex: options.Latex = False,
    as_json: options.AsJson = False,
) -> None:
    """Replay a certificate, and print what it proves. The status is 1 if it is rejected.

    Example: rbbm verify proof.json
    """
    from rbbm.singular.coefficient import verify as replay

    document = _read(file)
    wrapped = isinstance(document, dict) and "certificate" in document
    if wrapped and document["certificate"] is None:
        raise ValueError(f"{file} holds bounds, and only an exact result has a certificate")
    result = replay(document["certificate"] if wrapped else document, timeout=timeout)
    if wrapped:
        coefficient.check_agreement(document, result)
        if unchecked := [key for key in ("derivation", "check") if document.get(key) is not None]:
            warnings.warn(f"the file's {' and '.join(unchecked)} is not checked", stacklevel=1)
    if (proof := result.certificate or result.lower_certificate) and not latex and not as_json:
        print("The certificate holds, for this problem:")
        for name, value in sorted(proof["problem"].items()):
            if value:
                print(f"  {name}: {json.dumps(value, ensure_ascii=False, sort_keys=True)}")
        if proof.get("near"):
            print("The pair is that of f less its local minimum, which is near the point.")
    coefficient.show("verify", result, explain=explain, latex=latex, as_json=as_json)


def _read(file: Path) -> Any:
    data = files.read_bytes(file)
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} cannot be read as JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A reader of the file may see the first of two values, while the last would be checked."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object gives the same key twice")
    return found
