import json

import pytest

from rbbm.cli.reproduce_newton import reproduce

THEOREM_2 = [
    "a*(1-p)^2+(1-a)*(1-q)^2-4/9",
    "2*a*p*(1-p)+2*(1-a)*q*(1-q)-4/9",
    "a*p^2+(1-a)*q^2-1/9",
    *("--at", "p=1/3,q=1/3", "--nonnegative", "a"),
]


@pytest.fixture
def rlct(command):
    return lambda *arguments: command("rlct", *arguments)[:2]


def test_theorem_2(rlct):
    lines = "λ = 3/4, m = 1 (exact)", "F(n) = 3/4 log n + O(1)", "G(n) = 3/(4 n) + o(1/n)"
    assert rlct(*THEOREM_2) == (0, "\n".join(lines) + "\n")


def test_prior_and_multiplicity(rlct):
    assert "3/4 log n - log log n + O(1)" in rlct(*THEOREM_2, "--prior", "a^(-1/2)")[1]


def test_leading_minus_sign(rlct):
    assert rlct("-x^2+y^2")[1].startswith("λ = 1, m = 2")


def test_bounds_are_labelled(rlct):
    code, text = rlct("a*b+c*d", "a*b^3+c*d^3")
    assert (code, text.splitlines()[0]) == (0, "1/2 ≤ λ ≤ 1 (proven bounds)")
    assert "F(n)" not in text


def test_json(rlct):
    assert json.loads(rlct("x^2*y^2", "--variables", "y,x", "--json")[1]) == {
        "format": "rbbm.rlct",
        "format_version": 1,
        "exact": True,
        "value": "1/2",
        "multiplicity": 2,
        "lower": "1/2",
        "upper": "1/2",
        "variables": ["y", "x"],
        "reason": None,
        "derivation": None,
    }


def test_explain_and_latex(rlct):
    assert "q' = q" in rlct(*THEOREM_2, "--explain")[1]
    document = rlct(*THEOREM_2, "--latex")[1]
    assert document.startswith(r"\documentclass")
    assert r"\lambda = \frac{3}{4}" in document


def test_plot(rlct, tmp_path):
    assert rlct("x^2+y^4", "--plot", tmp_path / "d.png")[0] == 0
    assert (tmp_path / "d.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x^2 + * y"], "at character 7"),
        (["(x+y+z)^1000000"], "exceeds the limit"),
        (["x^2", "--explian"], "no such option: --explian"),
        (["x^2", "--at", "1"], "name=value"),
        (["x^2", "--at", "x=0,x=1"], "twice"),
        (["x^2", "--at", "x=1"], "does not vanish"),
        (["x*y", "--plot", "missing/d.png"], "does not exist"),
    ],
)
def test_mistakes(rlct, arguments, message):
    code, text = rlct(*arguments)
    assert message in code
    assert not text


def test_reproduce(tmp_path):
    assert [holds for _, _, holds in reproduce(tmp_path)] == [True] * 7
    assert sorted(p.name for p in tmp_path.iterdir()) == [f"newton_figure_{i}.png" for i in (1, 2)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--nonnegative a b", "--nonnegative a,b"),
        ("--nonnegative=a b", "--nonnegative a,b"),
        ("--variables a, b", "--variables a,b"),
        ("--at a=1 b=-1", "--at a=1,b=-1"),
        ("-v", "no such option"),
        ("-explain", "no such option"),
    ],
)
def test_a_stray_word_is_no_formula(rlct, words, message):
    assert message in rlct("(a+b)^2", *words.split())[0]


def test_formulas_may_follow_options(rlct):
    assert rlct("--nonnegative", "a,b", "(a+b)^2")[1].startswith("λ = 1, m = 1")
    assert rlct("a", "b", "--nonnegative", "a")[1].startswith("λ = 1, m = 1")
