"""Models as each version of their format holds them. The files are never rewritten."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy import special

import rbbm
from tests.mixture.cases import case

STORED = sorted(Path(__file__).with_name("stored").glob("*.json"))


def test_every_family_has_a_sample():
    kinds = {path.stem.split("_")[0] for path in STORED} | {"mixed table"}
    own = {name for name, kind in rbbm.families.base.BY_NAME.items() if "rbbm." in kind.__module__}
    assert own - kinds == {"gaussian with known errors"}  # whose file is "errors"


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_still_gives_its_likelihood(path):
    data = case(path.stem[:-2].replace("_", " "), missing=True)
    model = rbbm.load(path)
    logs = special.logsumexp(data.joint(model.weights_, model.parameters_), axis=1)
    assert_allclose(model.score_samples(data.X, **data.known), logs, atol=1e-9)
    assert logs.sum() == pytest.approx(model.log_likelihood_, abs=1e-7)
    assert model.selection_.to_frame().n_components[0] == 2
    if not path.stem.startswith("categorical"):  # that one lies on a boundary, and needs its rows
        assert (model.summary().stderr > 0).all()


def test_stored_draws_of_the_prior_give_the_posterior_of_a_new_fit():
    data, model = case("poisson", missing=True), rbbm.load(STORED[0].with_name("poisson_2.json"))
    again = rbbm.Mixture(data.family, 2).fit(data.X, **data.known)
    stored, new = (each.posterior(data.X, **data.known).to_numpy() for each in (model, again))
    assert_allclose(stored, new, rtol=0.25)
