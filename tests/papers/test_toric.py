from rbbm.papers.yamazaki.toric import findings


def test_example_1_and_theorem_2_hold():
    found = findings()
    assert [holds for _, _, holds in found.claims] == [True] * 7
    assert list(found.figures) == ["newton_figure_1", "newton_figure_2"]
    assert [figure.axes[0].name for figure in found.figures.values()] == ["rectilinear", "3d"]
