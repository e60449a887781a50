import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbbm
from tests import reference


@pytest.fixture(scope="module")
def path():
    return rbbm.anneal(reference.blobs(100, 2, 3, spread=6)[0])


def test_the_tree_has_a_dot_for_each_cluster(path):
    dots = rbbm.plot.path(path, feature=1).axes[0].collections[-1].get_offsets()
    assert_allclose(dots[:, 0], np.repeat(np.log(path.betas), path.n_clusters))
    assert_allclose(dots[:, 1], np.vstack(path.means)[:, 1])
    with pytest.raises(ValueError, match="feature must be from 0 to 1"):
        rbbm.plot.path(path, feature=2)


def test_both_nics_are_drawn(path):
    lines = rbbm.plot.nic(path).axes[0].lines
    assert_allclose([line.get_ydata() for line in lines[:2]], [path.nic, path.nic_with_weights])


def test_the_bias_is_drawn_in_order_of_beta():
    result = rbbm.generalization_bias(
        reference.SECTION_5_1, [1, 0.3], n_replicates=3, n_components=2, random_state=0
    )
    dots = rbbm.plot.bias(result).axes[0].containers[0].lines[0]
    assert_allclose(np.array(dots.get_ydata(), float), result.bias[::-1])
