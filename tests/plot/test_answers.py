"""The stacked bars of answers."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.legend import Legend

import rbbm
from rbbm.families import Ordinal

WORDS = ["_never", "$1 or $2", "often", "always"]


def survey(d=4):
    rng = np.random.default_rng(0)
    codes = rng.binomial(3, rng.choice([0.25, 0.7], (400, 1)), (400, d))
    return pd.DataFrame(codes).add_prefix("q")


def legends(ax):
    found = (artist for artist in ax.artists if isinstance(artist, Legend))
    return [[text.get_text() for text in legend.get_texts()] for legend in found]


def test_the_bars_have_each_classs_probabilities_in_the_order_of_the_levels():
    X = survey().map(dict(enumerate(WORDS)).get).rename(columns={"q0": "$a^$"})
    model = rbbm.Mixture(Ordinal(WORDS), 2).fit(X)
    figure = rbbm.plot.mixture(model, X)
    ax = figure.axes[0]
    widths, lefts = np.reshape(
        [(bar.get_width(), bar.get_x()) for bar in ax.patches], (4, 4, 2, 2)
    ).T
    expected = model.parameters_["probability"].transpose(0, 2, 1)
    assert widths == pytest.approx(expected)
    assert lefts - lefts[:, :1] == pytest.approx(expected.cumsum(axis=1) - expected)
    assert legends(ax) == [["_never", r"\$1 or \$2", "often", "always"]]
    assert ax.get_yticklabels()[0].get_text() == r"\$a^\$"
    assert not figure.legends  # No panel colours the classes.
    figure.savefig(io.BytesIO(), format="raw", dpi=20)


def test_a_level_keeps_its_colour_where_another_is_unused():
    X = survey().assign(q1=lambda X: X["q1"].clip(1))
    ax = rbbm.plot.mixture(rbbm.Mixture("ordinal", 1).fit(X), X, panels="answers").axes[0]
    colours = [bar.get_facecolor() for bar in ax.patches]
    assert len(set(colours)) == 4
    assert colours[4:7] == colours[1:4]


def test_each_scale_of_a_mixed_table_has_its_legend():
    X = survey().assign(pet=np.resize(["cat", "dog"], 400), age=np.arange(400) % 30, x=range(400))
    parts = {("q0", "q1", "q2"): "ordinal", "pet": "categorical", "age": "ordinal", "x": "poisson"}
    ax = rbbm.plot.mixture(rbbm.Mixture(parts, 2).fit(X), X, panels="answers").axes[0]
    assert legends(ax) == [[*"0123"], ["cat", "dog"], ["0", "1", "2", "…", "27", "28", "29"]]


def test_questions_of_two_answers_keep_their_profiles_by_default():
    X = survey() > 1
    figure = rbbm.plot.mixture(rbbm.Mixture("categorical", 2).fit(X), X)
    assert figure.axes[0].get_title() == "Profiles of the components"
