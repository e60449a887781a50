import io

import pytest
from matplotlib.figure import Figure

import rbbm


def labels(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return {text.get_text() for text in figure.axes[0].texts}


@pytest.mark.parametrize("f", ["x^5 + x^2*y^2 + y^5", "x*y", "x^4 + y^4 + z^5 + x*y*z", "x*y*z"])
def test_every_vertex_and_ray_is_labelled(f):
    diagram = rbbm.NewtonDiagram(f)
    assert labels(rbbm.plot.diagram(diagram)) == set(map(str, diagram.vertices))
    assert labels(rbbm.plot.fan(diagram.fan())) == set(map(str, diagram.fan().rays))


def test_shading_is_the_diagram():
    (region,) = rbbm.plot.diagram(rbbm.NewtonDiagram("x^5 + x^2*y^2 + y^5")).axes[0].patches
    points = [(2.1, 2.1), (6, 0.1), (0.1, 6), (1.9, 1.9), (4, 0.5)]
    assert region.get_path().contains_points(points).tolist() == [True, True, True, False, False]


def test_given_axes():
    figure = Figure()
    fan = rbbm.Fan([(1, 0), (-1, 2)], [(0, 1)])
    assert rbbm.plot.fan(fan, ax=figure.add_subplot()) is figure
    with pytest.raises(ValueError, match="projection"):
        rbbm.plot.diagram(rbbm.NewtonDiagram("x*y*z"), ax=figure.axes[0])


def test_other_dimensions_are_refused():
    with pytest.raises(ValueError, match="two or three"):
        rbbm.plot.diagram(rbbm.NewtonDiagram("a*b*c*d"))
