"""Format version 3: its rules, and the inferences that simplify a case, each against arcs."""

import gzip
import json
import random
from collections import Counter
from copy import deepcopy
from fractions import Fraction
from itertools import product
from math import inf, prod
from pathlib import Path

import numpy as np
import pytest
from flint import fmpq_poly
from scipy.linalg import expm

import rbbm
from rbbm.algebra.germ import ring_of
from rbbm.singular.proof.case import Case, ProofError
from rbbm.singular.proof.codec import SECOND_RULES, THIRD_RULES
from rbbm.singular.proof.inferences import INFERENCES, inferred
from rbbm.singular.proof.polynomials import Constant, named
from rbbm.singular.proof.regular import Flow
from rbbm.singular.proof.replay import claim_of, replay_above, sides_of, statement_of

# Written by format version 3. Never write this file again.
STORED = json.loads(
    gzip.decompress(Path(__file__).with_name("certificates_3.json.gz").read_bytes())
)
X, Y, Z, K = ring_of(4).gens()  # K is a constant: the root 2 of K² − 4
FACTORS = [
    *(X, Y, Z) * 3,
    *(X - Y, X + Y, Y - Z**2, X * Y + Z, X**2 + Y**2, X**2 + Y, X**2 + X**3 * Z + Y**4),
    *(X - 1, Y + 1, Z**2 + 1, X * Z - 1, K - 3, K**2 * X - 4 * Y, K * Z + X),
]


def random_case(draw):
    def some(*counts):
        return tuple(
            named(draw.choice([1, 1, -2]) * prod(draw.choices(FACTORS, k=draw.randint(1, 3))))
            for _ in range(draw.choice(counts))
        )

    return Case(
        4,
        Fraction(2),
        some(1, 2, 3),
        tuple((p, Fraction(draw.choice([-1, 1, 4]), 2)) for p in some(0, 1, 2)),
        some(0, 1, 2),
        frozenset(draw.sample(range(3), draw.randint(0, 3))),
        equations=some(0, 0, 1, 2),
        units=some(0, 0, 0, 1),
        positives=some(0, 0, 0, 1),
        errors=some(0, 1),
        constants=((3, Constant(Fraction(19, 10), Fraction(21, 10))),),
        identities=(named(K**2 - 4),),
    )


def lowest(p, arc):
    """The order and the coefficient of a polynomial's first term along an arc."""
    terms = (c * prod(map(pow, arc, map(int, v))) for v, c in p.polynomial.terms())
    series = sum(terms, fmpq_poly()).coeffs()
    return next(((k, c) for k, c in enumerate(series) if c), (inf, 0))


def observed(case, point, arc):
    """What a pair depends on, along an arc from a point: None unless that is a zero in S, and the
    arc lies in the region. Otherwise the orders of the function, the measure and the errors.
    """

    def values(polynomials):
        return (p.polynomial(*point) for p in polynomials)

    if case is None or any(point[i] for i in case.zero):
        return None
    if any(values((*case.equations, *case.generators))) or not all(values(case.units)):
        return None
    if any(x <= 0 for x in values(case.positives)) or any(
        lowest(w, arc)[1] < 0 for w in case.constraints
    ):
        return None
    order, error = (
        min((lowest(p, arc)[0] for p in group), default=inf)
        for group in (case.generators, case.errors)
    )
    return order, sum(h * lowest(p, arc)[0] for p, h in case.densities), min(error, order + 1)


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 1_500), marks=pytest.mark.slow)]
)
def test_no_inference_changes_what_an_arc_sees(seeds):
    tested = Counter()
    for seed in seeds:
        case = random_case(draw := random.Random(seed))
        boundaries = (*case.constraints, *(p for p, _ in case.densities))
        seen = []
        for point in [*product((-1, 0, 1), repeat=3), *[(0, 0, 0)] * 10]:
            moves = ([0] * draw.randint(0, 2) + [draw.choice((-1, 1, 1, 2))] for _ in point)
            arc = [fmpq_poly([x, *move]) for x, move in zip(point, moves, strict=True)] + [2]
            view = (
                observed(case, (*point, 2), arc)
                if all(lowest(p, arc)[1] for p in boundaries)
                else 0
            )
            seen += [((*point, 2), arc, view)] * (view != 0)  # a constraint has no volume
        for rule in [*INFERENCES] * 2:
            if case is not None and (after := inferred(case, rule)) is not case:
                assert all(observed(after, p, arc) == view for p, arc, view in seen), (seed, rule)
                tested[rule] += any(view for *_, view in seen)
                case = after
    assert min(tested[rule] for rule in INFERENCES) >= 10, tested


def lists(node):
    """Every list of inferences in a certificate."""
    if isinstance(node, dict):
        found = node.get("inferences", [])
        yield from (x for x in (found, *found) if x and isinstance(x, list) and "rule" in x[0])
    if isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from lists(part)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_certificate_still_holds(name):
    result = rbbm.verify(stored := STORED[name])
    assert str(result.lower) == stored.get("value", stored.get("lower"))
    assert (result.certificate or result.lower_certificate) == stored


def test_the_stored_certificates_use_every_inference():
    assert {x["rule"] for found in lists(STORED) for x in found} == {*INFERENCES}
    steps = (s for name in ("rotation", "elimination") for s in STORED[name]["below"]["steps"])
    assert {step["rule"] for step in steps} >= THIRD_RULES - SECOND_RULES


@pytest.mark.parametrize(
    "damage",
    [
        lambda found: found.pop(),
        lambda found: found.append(found[0]),
        lambda found: found[0].update(generators=["w0^9"]),
        lambda found: found[0].update(rule="guess"),
    ],
    ids=["left out", "added", "another conclusion", "another rule"],
)
@pytest.mark.parametrize("name", ["cusp", "kinks"])
def test_a_proof_lists_exactly_its_inferences(name, damage):
    count = len(list(lists(STORED[name])))
    assert count > 3
    for n in range(count):
        damage(list(lists(forged := deepcopy(STORED[name])))[n])
        with pytest.raises(ValueError, match=r"inference \d+ does not follow"):
            rbbm.verify(forged)


def test_earlier_versions_list_none():
    for name, version in ("cusp", 1), ("kinks", 2):
        with pytest.raises(ValueError, match="'inferences' is no part of the format"):
            rbbm.verify(STORED[name] | {"format_version": version})
    below = {key: x for key, x in STORED["rotation"]["below"].items() if key != "inferences"}
    with pytest.raises(ValueError, match="a rule is no part of version 1"):
        rbbm.verify(STORED["rotation"] | {"below": below, "format_version": 1})


@pytest.mark.slow
def test_a_flow_is_accepted_only_if_its_orbits_stay_in_the_set_and_reach_0():
    """Each orbit of a random linear field is followed by the matrix exponential."""
    rng, ring, accepted = np.random.default_rng(0), ring_of(3), 0
    for _ in range(2_000):
        matrix = rng.choice([0, 0, 0, 0, 0, 1, -1], (3, 3))
        field = tuple(
            named(sum(map(prod, zip(r, ring.gens(), strict=True)))) for r in matrix.tolist()
        )
        zero, unit = rng.random(2) < 0.5
        case = Case(
            3, 2, (), (), (), frozenset([2] * int(zero)), units=(named(ring.gen(1)),) * int(unit)
        )
        try:
            Flow(0, (0, 1, 2), field).child(case, 0)
        except ProofError:
            continue
        accepted += 1
        moves = expm(np.linspace(-7, 7, 15)[:, None, None] * matrix)
        for start in [1, 1, 1 - zero], [-1, 2, 0], [1, int(unit), 0]:
            x, y, z = (moves @ start).T
            assert x.min() <= 0 <= x.max()
            assert not (zero and z.any())
            assert not unit or (y > 0).all()
    assert accepted > 30


@pytest.mark.parametrize(
    ("f", "bounds", "expected"),
    [
        ("x^2*(x - 2)^6", {"x": (-1, 1)}, ("1/2", 1)),  # the deeper point lies outside
        ("(x - y^2)^2*(x - 3)^2", {"x": (-1, 0), "y": (-1, 1)}, ("3/4", 1)),  # a bound binds
        (["x^2 - y^2"], {"x": (0, 1), "y": (0, 1)}, ("1/2", 2)),  # the deepest point is a corner
    ],
)
def test_leaving_constraints_out_gives_no_point_that_they_bind(f, bounds, expected):
    result = rbbm.learning_coefficient(f, bounds=bounds)
    assert (str(result.value), result.multiplicity) == expected


def test_an_upper_bound_lies_strictly_inside_the_constraints_that_were_left_out():
    wide = {"x": (None, 1), "y": (None, None)}
    proof = rbbm.learning_coefficient(["x^2 - y^2*x"], bounds=wide).certificate
    assert proof["above"]["steps"][0]["rule"] == "relax"
    proof["problem"]["bounds"]["x"][1] = "0"
    with pytest.raises(ValueError, match="above: an inequality fails"):
        replay_above(statement_of(proof), sides_of(proof, "above")[0], claim_of(proof))
