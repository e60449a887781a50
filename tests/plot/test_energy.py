import io

import numpy as np
from numpy.testing import assert_allclose

import rbbm


def test_the_measurement_is_drawn_beside_the_exact_expansion():
    result = rbbm.free_energy("x^2 * y^2", [1e4, 1, 100], n_particles=512, random_state=0)
    figure = rbbm.plot.free_energy(result, rbbm.learning_coefficient("x^2 * y^2"))
    figure.savefig(io.BytesIO())
    top, bottom = figure.axes
    assert_allclose(top.lines[0].get_xydata().T, [np.log([1, 100, 1e4]), np.sort(result.value)])
    x, y = top.lines[-1].get_data()
    assert_allclose(y - result.value[0], (x - x[-1]) / 2 - np.log(x / x[-1]), atol=1e-12)
    assert "λ = 1/2" in bottom.get_legend_handles_labels()[1]


def test_one_n_and_no_coefficient():
    figure = rbbm.plot.free_energy(rbbm.free_energy("x", 2, n_particles=512, random_state=0))
    assert [len(ax.lines) for ax in figure.axes] == [1, 1]
