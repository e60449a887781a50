"""Format version 4: its stored certificates, the step ``square``, and the seeds of a search."""

import gzip
import json
import random
from copy import deepcopy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from flint import nmod_mat

import rbbm
from rbbm import models
from rbbm.algebra.germ import ring_of
from rbbm.singular import checking
from rbbm.singular.proof.case import Case, ProofError
from rbbm.singular.proof.polynomials import named
from rbbm.singular.proof.steps import Square
from rbbm.singular.search import modular

# Written by format version 4. Never write this file again.
STORED = json.loads(
    gzip.decompress(Path(__file__).with_name("certificates_4.json.gz").read_bytes())
)


def claim(certificate):
    return certificate.get("value", certificate.get("lower")), certificate.get("multiplicity")


def checked(certificate):
    result = checking.check(certificate, print)
    return str(result.lower), result.multiplicity


@pytest.mark.parametrize("name", STORED)
def test_a_stored_certificate_still_holds(name):
    result = rbbm.verify(STORED[name])
    assert (str(result.lower), result.multiplicity) == claim(STORED[name])
    assert result.explain()


def test_the_stored_certificates_use_every_new_rule():
    text = json.dumps(STORED)
    assert all(f'"rule": "{rule}"' in text for rule in ("identity", "exchange", "cut", "square"))
    assert all(part in text for part in ('"orders": []', '"near": true', '"near": false'))
    assert STORED["hinges"]["minor"]["hinges"]
    assert STORED["fixed"]["fixed"]


@pytest.mark.parametrize("name", STORED)
def test_a_changed_claim(name):
    key = "value" if "value" in STORED[name] else "lower"
    with pytest.raises(ValueError, match="rejected"):
        checked(STORED[name] | {key: str(Fraction(STORED[name][key]) + Fraction(1, 2))})


def test_an_earlier_version_has_no_new_rule():
    for name in "square", "identity", "normal form", "minimum":
        with pytest.raises(ValueError, match=r"no part of|no route"):
            checked(STORED[name] | {"format_version": 3})


def changed(name, **parts):
    return STORED[name] | {"problem": STORED[name]["problem"] | parts}


def test_a_proof_does_not_carry_over_to_another_problem():
    design = STORED["identity"]["problem"]["f"]
    definitions = [[name, text.replace("relu", "softplus")] for name, text in design["definitions"]]
    zero = dict.fromkeys(STORED["identity"]["problem"]["at"], "0")
    for forged, message in [
        (changed("identity", f=design | {"definitions": definitions}), "rejected"),
        (changed("identity", at=zero), "rejected"),
        (changed("identity", prior="1 + `w1_0_0`"), "no region or prior"),
        (STORED["fixed"] | {"fixed": []}, "rejected"),
        (changed("minimum", f="2*(x^2 + y^2) - (x^2 + y^2)^2"), "not positive"),
        (changed("minimum", f="(x^2 + y^2)^2 - 3*(x^2 + y^2)"), "not positive"),
        (STORED["minimum"] | {"near": False}, "no zero"),
        (STORED["minimum"] | {"radius": "2"}, "rejected"),
    ]:
        with pytest.raises(ValueError, match=message):
            checked(forged)


@pytest.mark.parametrize("name", ["identity", "exchange", "fixed", "hinges", "minimum"])
def test_one_more_held_parameter_is_rejected(name):
    """This would claim a symmetry that is not there, with a minor that is still valid."""
    forged = deepcopy(STORED[name])
    held = forged["symmetries"]["held"]
    free = sorted(set(range(len(forged["problem"]["variables"]))) - {*held})
    held.append(free[-1])
    if minor := forged.get("minor"):
        minor["parameters"].remove(free[-1])
        minor["generators"].pop()
    forged["value"] = str(Fraction(forged["value"]) - Fraction(1, 2))
    with pytest.raises(ValueError, match="rejected"):
        checked(forged)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", ["identity", "fixed", "hinges", "minimum", "minor"])
def test_damage_is_an_error_and_never_another_answer(name):
    draw, refusals = random.Random(0), 0
    junk = [None, True, -1, 0, 1, 2, 3, 10**30, 0.5, "", "1/0", [], {}, [0], [[]]]
    for _ in range(60):
        proof = deepcopy({key: x for key, x in STORED[name].items() if key != "problem"})
        node, key = draw.choice([p for p in places(proof) if p[1] != "format_version"])
        node[key] = deepcopy(draw.choice(junk))
        try:
            assert checked(proof | {"problem": STORED[name]["problem"]}) == claim(STORED[name])
        except ValueError:
            refusals += 1
    assert refusals > 25


def test_a_square_needs_a_unit_and_an_even_case():
    x, y = ring_of(2).gens()

    def child(generator, *units):
        case = Case(2, Fraction(2), (named(generator),), (), (), frozenset(), (), units)
        return Square(0).child(case, 0)

    squared = child(x**4 * y - 2, named(x))
    assert (squared.generators, squared.positives) == ((named(x**2 * y - 2),), (named(x),))
    with pytest.raises(ProofError, match="may be 0"):
        child(x**2 - y)
    with pytest.raises(ProofError, match="not even"):
        child(x**3 - y, named(x))
    with pytest.raises(ProofError, match="not even"):
        child(x**2 - y, named(x), named(x - 1))


def test_three_odd_units_are_a_signed_mixture_in_their_squares():
    """The stored proof takes squares. Here the change of coordinates is made by hand instead."""
    moments = [f"c1*x1^{k} + c2*x2^{k} + c3*x3^{k} - 2^{k}" for k in range(4)]
    free = dict.fromkeys(["c1", "c2", "c3", "x1", "x2", "x3"], (None, None))
    mixture = rbbm.learning_coefficient(moments, bounds=free)
    units = rbbm.verify(STORED["square"])
    assert (units.value, units.multiplicity) == (mixture.value, mixture.multiplicity) == (1.5, 2)
    a, b = ([float(units.point[f"{name}{i}"]) for i in (1, 2, 3)] for name in "ab")
    assert [np.dot(a, np.power(b, 2 * k + 1)) for k in range(4)] == pytest.approx([1, 2, 4, 8])


@pytest.mark.slow
def test_a_topic_model_is_decided_over_its_whole_region():
    """By Hayashi's theorem it is a reduced-rank regression in differences, beside a mean."""
    topics = [["1/2", "1/5", "1/5", "1/10"], ["1/10", "3/10", "1/5", "2/5"]]
    shares = [[f"{k}/5", f"{5 - k}/5"] for k in range(1, 5)]
    result = rbbm.learning_coefficient(models.topic_model(4, 4, 3, topics, shares), timeout=120)
    known = rbbm.learning_coefficient(models.reduced_rank(3, 3, 2, 1), route="closed form")
    assert (result.value, result.multiplicity) == (known.value + Fraction(3, 2), known.multiplicity)


@pytest.mark.parametrize(("m", "n", "rank"), [(70, 50, 33), (40, 90, 40), (90, 5, 3), (40, 40, 0)])
def test_elimination_modulo_the_prime_agrees_with_flint(m, n, rank):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, modular.PRIME, shape) for shape in ((m, rank), (rank, n)))
    b[:, ::7] = 0
    matrix = modular.product(a, b)
    assert (matrix == a.astype(object) @ b.astype(object) % modular.PRIME).all()
    reduced, count = nmod_mat(matrix.tolist(), modular.PRIME).rref()
    leads = [next(j for j in range(n) if reduced[i, j]) for i in range(count)]
    assert modular.pivots(matrix) == leads
    basis = modular.null_space(matrix)
    assert len(basis) == n - count
    assert not modular.product(matrix, basis.T).any()
