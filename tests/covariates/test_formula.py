"""Formulas give formulaic's matrices, and none of their text runs as code."""

import json

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import rbbm
from rbbm.data.design import Design
from rbbm.data.formula import terms_of
from rbbm.data.table import table_of
from rbbm.estimators import storage
from rbbm.results import InputError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {
        name: rng.uniform(1, 5, 200) for name in ("y", "x", "z", "body mass", "Sepal.Length")
    }
    columns |= {"a": rng.choice(list("pqr"), 200), "b": rng.choice(list("uv"), 200)}
    sizes = pd.Categorical(rng.choice(["small", "large"], 200), ["small", "large"])
    return pd.DataFrame(columns | {"code": rng.integers(3, size=200), "size": sizes})


def design_of(text, frame):
    return Design.learnt(table_of(frame), np.ones(len(frame)), terms_of(text, "formula"))


@pytest.mark.parametrize(
    "text",
    [
        "1",
        "x + a",
        "0 + a + b",
        "a * b * x",
        "a / x",
        "a + a:b",
        "x:z + a:x",
        "(x + z + b) ** 2 - x:z",
        "C(code) + size",
        "log(x) + I(x ** 2 - 1 / z) + np.sqrt(z) + exp(-x)",
        "`body mass` + log(`body mass`):b",
        "center(x) + scale(z):a",
        "poly(x, 3) + bs(z, df=5)",
    ],
)
def test_the_matrix_is_formulaics_on_old_rows_and_new(frame, text):
    design, expected = design_of(text, frame), model_matrix(text, frame)
    assert list(design.names) == list(expected.columns)
    assert_allclose(design.plain_matrix(table_of(frame)), expected, atol=1e-12)
    assert_allclose(design.plain_matrix(table_of(frame[:2])), expected[:2], atol=1e-12)
    z = design.matrix(table_of(frame))
    assert_allclose(z.T @ z / len(z), np.eye(z.shape[1]), atol=1e-9)


def test_the_habits_of_r_are_understood(frame):
    design = design_of("~ I(x^2 + 1) + log(Sepal.Length) + I(z > 3) + C(a, base='q')", frame)
    x, z, a = frame["x"], frame["z"], frame["a"]
    expected = [x**0, x**2 + 1, np.log(frame["Sepal.Length"]), z > 3, a == "p", a == "r"]
    assert_allclose(design.plain_matrix(table_of(frame)), np.column_stack(expected))
    model = rbbm.MixtureRegression("log(y) ~ . - z", n_components=1)
    assert model.fit(frame[["y", "x", "z", "body mass"]]).terms_ == ["Intercept", "x", "body mass"]


def test_what_a_transform_has_learnt_is_saved(frame, tmp_path):
    model = rbbm.MixtureRegression("y ~ poly(x, 2) + bs(z, df=4) + scale(code) + a", "t", 1)
    model.fit(frame).save(tmp_path / "model.json")
    new = frame[:3].assign(z=[0.5, 3, 6])  # A spline goes on past the rows of its fit.
    assert_allclose(rbbm.load(tmp_path / "model.json").predict(new), model.predict(new), rtol=0)


CODE = [
    "open('{path}', 'w')",
    "I(open('{path}', 'w'))",
    "__import__('pathlib').Path('{path}').touch()",
    "np.save('{path}', x)",
    "I(x.tofile('{path}'))",
    "I([open('{path}', 'w') for _ in x])",
    "poly(x, degree=open('{path}', 'w'))",
    "C(a, base=open('{path}', 'w'))",
    "{{(lambda: open('{path}', 'w'))()}}",
]


@pytest.mark.parametrize("code", CODE)
def test_no_term_runs_as_code(frame, tmp_path, code):
    term = code.format(path=tmp_path / "made")
    for settings in {"formula": f"y ~ {term}"}, {"membership": term}, {"common": term}:
        with pytest.raises(InputError):
            rbbm.MixtureRegression(**{"formula": "y ~ x"} | settings).fit(frame)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("code", CODE)
def test_no_term_of_a_saved_model_runs_as_code(frame, tmp_path, code):
    path = tmp_path / "model.json"
    rbbm.MixtureRegression("y ~ log(x)", n_components=1).fit(frame).save(path)
    term = code.format(path=tmp_path / "made")
    changed = json.loads(path.read_text().replace("log(x)", term))
    path.write_text(json.dumps(changed | {"sha256": storage._digest(changed["model"])}))
    with pytest.raises(ValueError, match=r"the term|there is no column"):
        rbbm.load(path).predict(frame)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "must be text such as"),
        ("y ~ x +", "cannot read formula 'x \\+'"),
        ("y ~ log(x", "cannot read formula"),
        ("y ~ x + (1 | a)", "see subject, random and membership"),
        ("y ~ 2:x", "must be inside I"),
        ("cbind(y, z) ~ x", "one column before ~"),
        ("scale(y) ~ x", "a plain function"),
        ("y ~ offset(log(x))", "give the family its exposure"),
        ("y ~ tanh(x)", "tanh is not among the functions"),
        ("y ~ poly(x, 1000000)", "from 1 to 50"),
        ("y ~ I(9 ** 9 ** 9 ** x)", "is inf"),
        ("y ~ (x + z + a) ** 99", "too many interactions"),
        ("y ~ " + " * ".join(f"v{i}" for i in range(40)), "too many interactions"),
        ("y ~ C(x):C(z)", "over 500 columns"),
        ("y ~ I(" + "-" * 4000 + "x)", "cannot read"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_formula_is_refused_with_its_cause(frame, formula, message):
    with pytest.raises(InputError, match=message):
        rbbm.MixtureRegression(formula).fit(frame)
