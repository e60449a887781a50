"""Models as each version of their format holds them. The files are never rewritten."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rbbm
from tests.mixture.cases import case

STORED = sorted(Path(__file__).with_name("stored").glob("*.json"))


def test_every_family_has_a_sample():
    kinds = {path.stem.split("_")[0] for path in STORED} | {"mixed table"}
    own = {name for name, kind in rbbm.families.base.BY_NAME.items() if "rbbm." in kind.__module__}
    # The files of these two are "errors" and "factors". Models with covariates have their own test.
    own = {name for name in own if not name.endswith("membership") and "regression" not in name}
    assert own - kinds == {"gaussian with known errors", "gaussian with factors"}


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_still_gives_its_likelihood(path):
    data = case(path.stem[:-2].replace("_", " "), missing=True)
    model = rbbm.load(path)
    logs = special.logsumexp(data.joint(model.weights_, model.parameters_), axis=1)
    assert_allclose(model.score_samples(data.X, **data.known), logs, atol=1e-9)
    assert logs.sum() == pytest.approx(model.log_likelihood_, abs=1e-7)
    assert model.selection_.to_frame().n_components[0] == 2
    # The answers lie on or near a boundary, so their summaries need the rows.
    if not path.stem.startswith(("categorical", "ordinal", "tick-box")):
        assert (model.summary().stderr > 0).all()


def test_the_posterior_of_a_stored_model_is_that_of_its_stored_draws():
    data, model = case("poisson"), rbbm.load(STORED[0].with_name("poisson_2.json"))
    found = model.posterior(data.X, threshold=0.5, **data.known)

    # The axes are the row, the draw, the component and the column.
    weights, locations, spreads = model._fit.source.priors.priors
    x = data.X[:, None, None]
    exposure = data.known["exposure"][:, None, None]
    shape = spreads**-2
    rate = shape * np.exp(-locations) * model.family_.learnt["unit"]
    logs = stats.nbinom.logpmf(x, shape, rate / (rate + exposure)).sum(axis=3) + np.log(weights)
    above = stats.gamma.sf(0.5, shape + x, scale=1 / (rate + exposure))
    expected = (special.softmax(logs, axis=2)[..., None] * above).sum(axis=2).mean(axis=1)
    assert_allclose(found.filter(like="p_above"), expected, atol=0.01)
