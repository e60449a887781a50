import doctest
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if b">>>" in p.read_bytes()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks(page):
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0


def test_the_bias_example_agrees_with_the_nic():
    result = runpy.run_path(ROOT / "examples/bias_curve.py")["result"]
    assert (abs(result.bias - result.nic) < 3 * result.stderr).all()


def test_the_prior_example(capsys):
    runpy.run_path(ROOT / "examples/binomial_priors.py")
    pairs = [line.split(": ")[1].split(" at ")[0] for line in capsys.readouterr().out.splitlines()]
    assert pairs == ["λ = 5/8, m = 1", "λ = 3/4, m = 2", "λ = 3/4, m = 1"]
