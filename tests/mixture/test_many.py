"""``fit_many``, and a start of the user's own."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

import rbbm
from rbbm import Mixture
from rbbm.families import Gaussian
from rbbm.kernels.threads import in_order
from rbbm.results import InputError
from tests.mixture.cases import NAMES, case

_rng = np.random.default_rng(0)
LABELS = _rng.integers(2, size=(9, 120))
TABLES = _rng.normal(size=(9, 120, 2)) + 4 * LABELS[:, :, None]


class TestFitMany:
    @pytest.mark.parametrize("n_threads", [1, 3])
    @pytest.mark.parametrize("arguments", [(), (Gaussian("full"), 2)])
    def test_each_fit_has_the_bits_of_a_single_one(self, arguments, n_threads):
        model = Mixture(*arguments, n_threads=n_threads)
        fits = rbbm.fit_many(model, TABLES)
        assert not hasattr(model, "family_")
        assert len(fits) == len(TABLES)
        for i, (fit, X) in enumerate(zip(fits, TABLES, strict=True)):
            single = clone(model).fit(X)
            assert fit.get_params() == single.get_params()
            assert fits.log_likelihood[i] == single.log_likelihood_
            assert fits.n_components[i] == single.n_components_
            assert fits.converged[i] == single.converged_
            assert_array_equal(fit.predict_proba(X), single.predict_proba(X))
            assert fit.nic_ == single.nic_

    def test_data_sets_may_differ_in_shape_and_have_keywords_of_their_own(self):
        counts, trials = [[1, 2, 9], [0, 5]], [10, [5, 20]]
        fits = rbbm.fit_many(Mixture("binomial", 1), counts, trials=trials)
        assert_allclose([fit.parameters_["probability"].item() for fit in fits], [0.4, 0.2])
        fits = rbbm.fit_many(
            Mixture("binomial", 1), counts, trials=10, sample_weight=[None, [3, 1]]
        )
        assert_allclose(fits[-1].parameters_["probability"].item(), 5 / 40)

    def test_a_bad_data_set_loses_no_other(self):
        tables = TABLES[:4].copy()
        tables[1, 5, 0] = np.inf
        with pytest.warns(RuntimeWarning, match="1 of 4 .* Data set 1: row 5, column 0: inf"):
            fits = rbbm.fit_many(Mixture(n_components=2), tables)
        assert_array_equal(fits.n_components, [2, 0, 2, 2])
        assert_array_equal(np.isnan(fits.log_likelihood), [False, True, False, False])
        assert list(pickle.loads(pickle.dumps(fits)).errors) == [1]
        with pytest.raises(InputError, match="row 5"):
            fits[1]

    def test_each_kind_of_warning_is_given_once(self):
        tables = np.concatenate([TABLES, np.ones((9, 120, 1))], axis=2)
        with pytest.warns(RuntimeWarning, match="9 of 9 fits .*column 2 is constant") as caught:
            rbbm.fit_many(Mixture(n_components=2), tables)
        assert [each.filename for each in caught] == [__file__]

    @pytest.mark.parametrize(
        ("model", "datasets", "keywords", "message"),
        [
            (rbbm.MixtureClustering(), TABLES, {}, "takes a Mixture"),
            (Mixture(), pd.DataFrame(TABLES[0]), {}, "not a DataFrame"),
            (Mixture(), TABLES, {"weights": 1}, "takes no 'weights'"),
            (Mixture(), TABLES, {"sample_weight": np.ones(120)}, "each of the 9 data sets"),
            (Mixture(criterion="aic"), TABLES, {}, "criterion must be"),
            (Mixture("poisson"), TABLES, {}, "row 0, column 0"),
        ],
    )
    def test_what_is_wrong_for_all_is_an_error(self, model, datasets, keywords, message):
        with pytest.raises((TypeError, ValueError), match=message):
            rbbm.fit_many(model, datasets, **keywords)

    def test_threads_change_no_resampled_result(self):
        counts = np.random.default_rng(3).poisson(np.repeat([2, 5], 100))
        model = Mixture("poisson", criterion="bootstrap", random_state=0)
        one, two = (clone(model).set_params(n_threads=n).fit(counts) for n in (1, 2))
        assert one.selection_.to_frame().p_value.notna().any()
        pd.testing.assert_frame_equal(*(m.selection_.to_frame() for m in (one, two)))
        pd.testing.assert_frame_equal(*(m.summary(method="bootstrap") for m in (one, two)))
        groups = (rbbm.MixtureClustering(random_state=0, n_threads=n) for n in (1, 2))
        assert_array_equal(*(g.fit(TABLES[0]).stability(TABLES[0], n_resamples=5) for g in groups))


class TestInit:
    # Two components can take these four groups by rows or by columns.
    corner = np.arange(400) % 4
    X = _rng.normal(size=(400, 2)) + np.column_stack([corner % 2 * 12, corner // 2 * 9])

    @pytest.mark.parametrize("labels", [corner % 2, corner // 2, 1 - corner // 2])
    def test_the_climb_is_that_of_scikit_learn_from_the_same_start(self, labels):
        parts = [self.X[labels == c] for c in range(2)]
        peer = GaussianMixture(
            2,
            tol=1e-13,
            reg_covar=0,
            weights_init=[0.5, 0.5],
            means_init=[part.mean(axis=0) for part in parts],
            precisions_init=[np.linalg.inv(np.cov(part.T, bias=True)) for part in parts],
        ).fit(self.X)
        found = Mixture(Gaussian("full"), 2, init=labels).fit(self.X)
        assert_allclose(found.parameters_["mean"], peer.means_, atol=1e-6)
        assert_array_equal(found.predict(self.X), labels)

    def test_a_few_labels_of_any_kind_will_do(self):
        labels = pd.Series(np.where(self.corner // 2, "high", "low"), dtype=object)
        labels[40:] = None
        found = Mixture(init=labels).fit(self.X)
        assert_array_equal(found.predict(self.X), 1 - self.corner // 2)
        unknown = np.where(np.arange(400) < 40, self.corner // 2, -1)
        assert Mixture(init=unknown).fit(self.X).n_components_ == 2

    @pytest.mark.parametrize("name", NAMES)
    def test_a_fit_is_its_own_maximum_in_every_family(self, name):
        data = case(name, missing=True)
        first = Mixture(data.family, 2).fit(data.X, **data.known)
        again = clone(Mixture(data.family, init=first)).fit(data.X, **data.known)
        assert again.log_likelihood_ == pytest.approx(first.log_likelihood_, abs=1e-5)
        assert_allclose(again.weights_, first.weights_, atol=1e-4)

    def test_a_fitted_start_keeps_its_model_and_its_order_on_new_rows(self, tmp_path):
        first = Mixture(Gaussian("VVI"), init=1 - LABELS[0]).fit(TABLES[0])
        fits = rbbm.fit_many(Mixture(init=first), TABLES)
        assert {fit.family_.covariance for fit in fits} == {"VVI"}
        assert all(np.diff(fit.parameters_["mean"][:, 0]) < -3 for fit in fits)
        fits[3].save(path := tmp_path / "model.json")
        assert_array_equal(rbbm.load(path).predict(TABLES[3]), fits[3].predict(TABLES[3]))

    @pytest.mark.parametrize(
        ("k", "init", "message"),
        [
            (3, corner % 2, "n_components is 3, but init has 2"),
            (2, [0, 1], "a label for each of the 400 rows"),
            (2, "kmeans", "a label for each of the 400 rows"),
            (None, np.full(400, -1), "init has no label"),
            (2, np.arange(400) == 0, "the climb from init degenerates"),
            (2, Mixture(), "not fitted"),
        ],
    )
    def test_a_bad_start_is_refused(self, k, init, message):
        with pytest.raises(ValueError, match=message):
            Mixture(Gaussian("full"), k, init=init).fit(self.X)


@pytest.mark.slow
def test_work_that_is_abandoned_leaves_the_threads():
    """This is what Ctrl-C relies on. The second item would never end by itself."""
    has_started, has_stopped = threading.Event(), threading.Event()

    def work(item):
        if item == 0:
            return has_started.wait(60)
        has_started.set()
        try:
            while True:
                Mixture(Gaussian("full"), 2, n_threads=1).fit(TABLES[0])
        finally:
            has_stopped.set()

    results = in_order(work, range(2), n_threads=2)
    assert next(results)
    results.close()
    assert has_stopped.wait(60)
