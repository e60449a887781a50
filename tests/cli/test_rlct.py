import json
import re
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rbbm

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


OPEN_CASES = json.loads((Path(__file__).parents[1] / "singular/open_cases.json").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("case", OPEN_CASES["cases"], ids=lambda case: case["id"])
def test_the_bounds_of_a_hard_problem_hold_its_value(rlct, case):
    arguments = case["f"] if isinstance(case["f"], list) else [case["f"]]
    arguments = [*arguments, "--variables", ",".join(case["variables"])]
    for name, ends in case.get("bounds", {}).items():
        low, high = ("" if end is None else end for end in ends)
        arguments += ["--bounds", f"{name}={low}:{high}"]
    for name, value in case.get("at", {}).items():
        arguments += ["--at", f"{name}={value}"]
    for constraint in case.get("constraints", ()):
        arguments += ["--constraint", constraint]
    code, text = rlct(*arguments, "--timeout", 8, "--json")
    result, value = json.loads(text), Fraction(case["lambda"])
    assert code == 0
    assert 0 < Fraction(result["lower"]) <= value
    assert result["upper"] is None or value <= Fraction(result["upper"])
    if result["exact"] and case["multiplicity"]:
        assert result["multiplicity"] == case["multiplicity"]


def test_prior_and_multiplicity(rlct):
    assert "3/4 log n - log log n + O(1)" in rlct(*THEOREM_2, "--prior", "a^(-1/2)")[1]


def test_leading_minus_sign(rlct):
    assert rlct("-x^2+y^2")[1].startswith("λ = 1, m = 2")


UNDECIDED = "y^2 + (tan(atan(x)) - x)^2"
CUBE = "--bounds", "a=0:1,p=0:1,q=0:1"


def test_bounds_are_labelled(rlct):
    code, text = rlct(UNDECIDED)
    assert code == 0
    assert re.match(r"1/2 ≤ λ ≤ \d+/\d+ \(proven bounds\)\nNot exact", text)
    assert "F(n)" not in text


def test_json(rlct):
    document = json.loads(rlct("x^2*y^2", "--variables", "y,x", "--json")[1])
    assert rbbm.verify(document.pop("certificate")).multiplicity == 2
    assert document == {
        "format": "rbbm.rlct",
        "format_version": 1,
        "exact": True,
        "value": "1/2",
        "multiplicity": 2,
        "lower": "1/2",
        "upper": "1/2",
        "variables": ["y", "x"],
        "reason": None,
        "route": "resolution",
        "point": {"y": "0", "x": "0"},
        "trusted": [],
        "derivation": None,
        "check": None,
    }


def test_a_region(rlct):
    assert "p = 1/3, q = 1/3" in rlct(*THEOREM_2[:3], *CUBE)[1]
    assert rlct("x^2*(x+1)^4", "--bounds", "x=:0")[1].startswith("λ = 1/4")
    assert rlct("x^2*(x+1)^4", "--bounds", "x=:0", "--at", "x=0")[1].startswith("λ = 1/2")
    assert rlct("x", "y", "--constraint", "y", "--constraint", "x^3-y")[1].startswith("λ = 2,")


@pytest.mark.slow
def test_the_measured_slope(rlct, tmp_path):
    arguments = "(x-1)^4*(x+1)^8", "--at", "x=1", "--check"
    check = json.loads(rlct(*arguments, "--json", "--plot", tmp_path / "f.png")[1])["check"]
    assert check["converged"]
    assert abs(check["slope"][-1] - 1 / 4) < 3 * check["slope_stderr"][-1] < 0.02
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    last = rlct(*arguments)[1].splitlines()[-2].split()
    assert (last[0], last[4], last[-1]) == ("1e+12", f"{check['slope'][-1]:.3f}", "0.250")


def test_a_certificate_is_written_and_verified(command, tmp_path):
    proof = tmp_path / "proof.json"
    assert "solver z3" in command("rlct", "(x^2-y^3)^2", "--certificate", proof)[1]
    code, text, _ = command("verify", proof)
    assert code == 0
    assert 'f: "(x^2-y^3)^2"' in text
    assert "λ = 5/12, m = 1 (exact)" in text
    assert "Taken on trust: step" in text
    assert json.loads(command("verify", proof, "--json")[1])["value"] == "5/12"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_verify_reads_a_printed_result(command, tmp_path, encoding):
    printed, file = command("rlct", "θ^4", "--json")[1], tmp_path / "result.json"
    file.write_text(json.dumps(json.loads(printed), indent=2, ensure_ascii=False), encoding)
    assert "λ = 1/4" in command("verify", file)[1]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("1/4", "1/3"), "rejected"),
        (
            lambda text: text.replace("1/4", "1/3", 1),
            "value is 1/3, but its certificate proves 1/4",
        ),
        (lambda text: text.replace("{", '{"value": "9", ', 1), "the same key twice"),
        (lambda text: text[:-20], "cannot be read as JSON"),
        (lambda text: "[" * 100_000, "cannot be read as JSON"),
        (lambda text: "[1]", "no certificate"),
    ],
)
def test_verify_refuses(command, tmp_path, edit, message):
    (tmp_path / "bad.json").write_text(edit(command("rlct", "x^4", "--json")[1]))
    code, text, _ = command("verify", tmp_path / "bad.json")
    assert (message in code, text) == (True, "")


def test_bounds_have_no_certificate(command, tmp_path):
    code, text, _ = command("rlct", UNDECIDED, "--json", "--certificate", tmp_path / "proof.json")
    assert "only an exact result" in code
    assert not list(tmp_path.iterdir())
    (tmp_path / "result.json").write_text(text)
    assert "holds bounds" in command("verify", tmp_path / "result.json")[0]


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
        (["x^2", "--bounds", "x=0:", "--check"], "both its ends"),
        (["x^2", "--constraint", "x>=0"], "may not go below 0"),
        (["x^2", "--bounds", "x=1"], "low:high"),
        (["x^2", "--at", "x=1"], "does not vanish"),
        (["x*y", "--plot", "missing/d.png"], "does not exist"),
    ],
)
def test_mistakes(rlct, arguments, message):
    code, text = rlct(*arguments)
    assert message in code
    assert not text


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


def test_a_number_of_thousands_of_digits(rlct):
    number = "7" * 5000
    assert f"x = {number}" in rlct(f"x - {number}", "--bounds", "x=0:")[1]


@pytest.mark.parametrize(
    "change",
    [{"f": "x^4"}, {"point": {"x": "1"}}, {"route": "closed form"}, {"format_version": 2}],
)
def test_a_printed_result_says_only_what_its_certificate_proves(command, rlct, tmp_path, change):
    document = json.loads(rlct("x^2", "--json")[1])
    (tmp_path / "result.json").write_text(json.dumps(document | change))
    assert command("verify", tmp_path / "result.json")[0].startswith("error: ")


def test_names_stay_text(rlct, tmp_path):
    code, text = rlct(
        "`$\\frac$`^2 + `a\x1b[2J<&`^4", "--explain", "--plot", figure := tmp_path / "diagram.svg"
    )
    assert (code, "\x1b" in text, "`$\\frac$`" in text) == (0, False, True)
    ElementTree.parse(figure)
