"""What all figures share: how one is made, and how users' text gets into it."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rbbm._text import visible


class _ShownFigure(Figure):
    """IPython learns to show a plain ``Figure`` only once pyplot has loaded its inline backend.

    After that, IPython's own formatter takes precedence over this method. Going through pyplot
    instead would keep every figure alive, and show it twice.
    """

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches, which shows in a notebook and is unknown to pyplot."""
    return _ShownFigure(figsize=(width, height), layout="constrained")


def root_figure(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def literal(text: object) -> str:
    """Users' text for any label, title, tick or legend: no formula, and no control character.

    Matplotlib reads text between dollar signs as a formula, and draws an escaped one as it is.
    Leave ``parse_math`` alone. A legend skips a label that starts with an underscore unless the
    labels are handed to it, as in ``ax.legend(handles, labels)``.
    """
    return visible(text).replace("$", r"\$")
