"""The checker accepts what was stored, and nothing that does not prove its claim."""

import gzip
import json
import random
from copy import deepcopy
from pathlib import Path

import pytest

import rbbm
from rbbm.singular.proof.codec import FIRST_RULES

# Written by format version 1. Never write this file again: users hold certificates like these.
STORED = json.loads(
    gzip.decompress(Path(__file__).with_name("certificates_1.json.gz").read_bytes())
)
TANH, GLOBAL, FORMULA = STORED["tanh"], STORED["global"], STORED["closed form"]


def steps_of(certificate):
    return [
        step for side in ("below", "above") for step in certificate.get(side, {}).get("steps", ())
    ]


def rejected(certificate, message="rejected"):
    with pytest.raises(ValueError, match=message):
        rbbm.verify(certificate)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_certificate_still_holds(name):
    stored = STORED[name]
    result = rbbm.verify(stored)
    assert (str(result.value), result.multiplicity) == (stored["value"], stored["multiplicity"])
    assert result.certificate == stored
    assert result.explain().endswith("o(1/n).")


def test_the_stored_certificates_use_every_rule():
    assert {step["rule"] for c in STORED.values() for step in steps_of(c)} == FIRST_RULES


@pytest.mark.slow
def test_what_is_taken_on_trust_is_listed():
    for stored in STORED.values():
        listed = [line for line in rbbm.verify(stored).trusted if "below: z3" in line]
        assert len(listed) == sum(step["rule"] == "unsolvable" for step in steps_of(stored))
    assert "closed form" in rbbm.verify(FORMULA).trusted[0]
    assert rbbm.learning_coefficient("x^2*y^2").trusted == ()


@pytest.mark.parametrize("certificate", [TANH, GLOBAL, FORMULA])
@pytest.mark.parametrize(
    "change", [{"value": "1/2"}, {"value": "99"}, {"multiplicity": 0}, {"multiplicity": 7}]
)
def test_a_changed_claim(certificate, change):
    rejected(certificate | change)


@pytest.mark.parametrize(
    ("certificate", "change"),
    [
        (TANH, {"f": ["a*b + c*d", "a*b^5 + c*d^5"]}),
        (TANH, {"f": ["a*b + c*d"]}),
        (TANH, {"prior": "a^2*c^2"}),
        (TANH, {"prior": "abs(b)^(-1/2)"}),
        (TANH, {"nonnegative": ["a", "b", "c", "d"]}),
        (TANH, {"at": {"a": "0", "b": "1", "c": "0", "d": "0"}}),
        (TANH, {"note": "unchecked"}),
        (GLOBAL, {"bounds": {"a": ["0", "1"], "p": ["1/2", "1"], "q": ["0", "1"]}}),
        (GLOBAL, {"prior": "(1 - a)^(-3/4)"}),
        (GLOBAL, {"constraints": ["p - q - 1/9"]}),
        (FORMULA, {"sizes": FORMULA["problem"]["sizes"] | {"rank": 3}}),
        (FORMULA, {"family": "mixture"}),
    ],
)
def test_a_changed_problem(certificate, change):
    rejected(certificate | {"problem": certificate["problem"] | change})


@pytest.mark.parametrize("certificate", [TANH, GLOBAL])
def test_a_dropped_chart_or_branch(certificate):
    forks = [n for n, step in enumerate(certificate["below"]["steps"]) if "then" in step]
    assert len(forks) > 5
    for n in forks:
        for edit in (lambda step: step["then"].pop(), lambda step: step.update(rule="empty")):
            cut = deepcopy(certificate)
            edit(cut["below"]["steps"][n])
            rejected(cut, f"step {n} below")


def forged(f, below, **options):
    """The Newton bound at the origin, claimed as the value, with these steps as its proof."""
    start = rbbm.learning_coefficient(f, **options).certificate
    above = {"rule": "above", "point": ["0", "0"], "negative": [], "weights": [1, 1]}
    sides = {
        "above": start["above"] | {"steps": [above]},
        "below": start["below"] | {"steps": below},
    }
    return start | {"value": "1", "multiplicity": 1} | sides


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"rule": "below", "shares": ["2"]}, "do not match the monomials"),
        ({"rule": "unsolvable"}, "does not confirm"),
        ({"rule": "empty"}, "empty or it is not"),
        ({"rule": "substitute", "variable": 0, "polynomial": "w0*w1"}, "slope may be 0"),
        ({"rule": "lift", "variable": 0, "polynomial": "w0^2"}, "slope may be 0"),
        ({"rule": "combine", "generator": 0, "unit": "1", "multiple": "1", "other": 0}, "no such"),
        ({"rule": "shrink", "weights": [1, 2]}, "not homogeneous"),
        ({"rule": "rename", "order": [0]}, "left out"),
        ({"rule": "blow up", "weights": [1, -1]}, "must be ≥ 0"),
        ({"rule": "rename", "order": [0, 1], "then": [0]}, "no later step"),
    ],
)
def test_a_step_that_does_not_follow(step, message):
    """λ is 1/2, and the Newton pair is (1, 1)."""
    link = {} if step["rule"] in ("below", "unsolvable", "empty") else {"then": [1]}
    rejected(forged("(x - y)^2", [link | step, {"rule": "empty"}]), message)


def objects(node):
    for parent, key in [([node], 0), *places(node)]:
        if isinstance(parent[key], dict):
            yield parent[key]


@pytest.mark.parametrize("certificate", [TANH, FORMULA])
def test_an_added_key_anywhere(certificate):
    for n, _ in enumerate(objects(certificate)):
        padded = deepcopy(certificate)
        list(objects(padded))[n]["f"] = "x^2"
        rejected(padded)
    rejected(FORMULA | {"below": TANH["below"]}, "'below' is no part of the format")


@pytest.mark.parametrize("side", ["above", "below"])
def test_a_step_that_nothing_leads_to(side):
    padded = deepcopy(TANH)
    padded[side]["steps"].append({"rule": "empty"})
    rejected(padded, "further steps|no branch leads")


def test_other_formats_and_versions():
    rejected({"format": "rbbm.rlct"}, "no certificate")
    rejected("proof.json", "no certificate")
    rejected(TANH | {"format_version": 2})
    rejected(TANH | {"format_version": 3}, "inference 0 does not follow")
    rejected(TANH | {"format_version": 5}, "versions 1 to 4, not 5")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


JUNK = [
    None,
    True,
    -1,
    0,
    1,
    2,
    10**30,
    0.5,
    "",
    "0",
    "1/0",
    "-1",
    "w0",
    "w9",
    "w0/0",
    "x",
    [],
    {},
    [0],
    [[]],
]


@pytest.mark.slow
def test_damage_is_an_error_and_never_another_answer():
    draw, refusals = random.Random(0), 0
    small = [c for c in STORED.values() if len(steps_of(c)) < 60]
    for _ in range(600):
        damaged = deepcopy(original := draw.choice(small))
        node, key = draw.choice(list(places(damaged)))
        node[key] = deepcopy(draw.choice(JUNK))
        if draw.random() < 0.2:
            del node[key]
        try:
            result = rbbm.verify(damaged)
        except ValueError:
            refusals += 1
        else:
            if damaged["problem"] == original["problem"]:
                assert (str(result.value), result.multiplicity) == (
                    original["value"],
                    original["multiplicity"],
                )
    assert refusals > 500
