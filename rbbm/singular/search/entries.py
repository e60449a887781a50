"""What the search has found, as the JSON that a certificate holds. ``proof`` reads it back."""

from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

from rbbm.algebra.solver import Root
from rbbm.singular.proof.codec import NAMES, Rule
from rbbm.singular.proof.inferences import Drawn
from rbbm.singular.proof.polynomials import Named
from rbbm.singular.proof.readings import Reading
from rbbm.singular.proof.replay import Witness
from rbbm.singular.proof.routes import STEPS
from rbbm.singular.search.resolver import Proof

_RULES: dict[type[Any], str] = {kind: name for name, kind in STEPS.items()}


def entry_of(value: Any) -> Any:
    """Of a network's minor or its symmetries, or of a part of those."""
    if isinstance(value, tuple):
        return list(map(entry_of, value))
    if not is_dataclass(value):
        return int(value)
    rule = {"rule": _RULES[type(value)]} if type(value) in _RULES else {}
    return rule | {field.name: entry_of(getattr(value, field.name)) for field in fields(value)}


def encoded(rule: Rule | Reading) -> dict[str, Any]:
    """Of a step, an end or a reading of a resolution."""
    return {"rule": NAMES[type(rule)], **{k: _plain(v) for k, v in vars(rule).items()}}


def _plain(value: object) -> Any:
    if isinstance(value, Root):
        return {"coefficients": list(value.coefficients), "position": value.position}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, Named):
        return value.text
    return str(value) if isinstance(value, Fraction) else value


def listing(inferences: list[Any]) -> dict[str, Any]:
    return {"inferences": inferences} if any(inferences) else {}


def entries_above(witness: Witness) -> list[dict[str, Any]]:
    entries = []
    for case, step, branch in witness.path:
        step.child(case, branch, drawn := Drawn())
        entries.append({**encoded(step), "branch": branch, **listing(drawn)})
    return [*entries, encoded(witness.end)]


def entries_of(proof: Proof) -> list[dict[str, Any]]:
    """The steps in an order in which each comes before its branches. A shared one comes once."""
    finished: dict[Proof, None] = {}

    def visit(node: Proof) -> None:
        if node not in finished:
            for branch in reversed(node.branches):
                visit(branch)
            finished[node] = None

    visit(proof)
    numbers = {node: number for number, node in enumerate(reversed(finished))}
    return [
        encoded(node.rule)
        | ({"then": [numbers[b] for b in node.branches]} if node.branches else {})
        | listing(list(node.inferences))
        for node in numbers
    ]
