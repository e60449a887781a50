"""A call leaves the user's files and the process as it found them."""

import json
import os
import resource
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import rbbm

X = np.random.default_rng(0).normal(np.repeat([[0, 0], [7, 7]], 60, axis=0))
ESTIMATORS = rbbm.Mixture, rbbm.MixtureClustering


@contextmanager
def full_disk():
    """No file may grow past 100 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_save_that_fails_leaves_the_old_file(kind, tmp_path):
    kind().fit(X).save(path := tmp_path / "model.json")
    before, other = path.read_bytes(), kind().fit(X[:90])
    with pytest.raises(OSError, match=r"model\.json"), full_disk():
        other.save(path)
    assert path.read_bytes() == before
    assert os.listdir(tmp_path) == ["model.json"]


def test_a_save_keeps_a_link_and_the_permissions(tmp_path):
    (target := tmp_path / "private.json").touch(0o600)
    (link := tmp_path / "link.json").symlink_to(target)
    rbbm.Mixture().fit(X).save(link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert rbbm.load(target).n_components_ == 2


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("seed", [np.int64(7), np.uint8(7)])
def test_a_numpy_seed_is_saved(kind, seed, tmp_path):
    kind(random_state=seed, max_components=np.int32(3)).fit(X).save(tmp_path / "model.json")
    loaded = rbbm.load(tmp_path / "model.json")
    assert (loaded.random_state, loaded.max_components) == (7, 3)


def test_a_saved_file_reveals_what_the_manual_says(tmp_path):
    rows = np.vstack([X, [[500.25, -300.5]]])
    rbbm.Mixture(rbbm.families.Gaussian("EEE"), 3).fit(rows).save(path := tmp_path / "model.json")
    means = rbbm.load(path).parameters_["mean"]
    assert np.isclose(means, rows[-1]).all(axis=1).any()
    assert "component to itself" in " ".join(rbbm.Mixture.save.__doc__.split())
    assert json.loads(path.read_text())["format_version"] == 2


@pytest.mark.parametrize(
    "work",
    [
        lambda seed: rbbm.MixtureClustering().fit(X[seed:]),
        lambda seed: rbbm.MixtureClustering().fit(X[seed:]).stability(X, n_resamples=2),
    ],
    ids=["fit", "stability"],
)
def test_fits_on_threads_leave_the_warnings_alone(work):
    work(0)  # Some libraries add a filter when they are imported.
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(12)))
        assert warnings.filters == filters
        warnings.warn("the user's own", stacklevel=1)
    assert [str(each.message) for each in caught] == ["the user's own"]
