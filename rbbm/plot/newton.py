"""Newton diagrams and fans, in two and three dimensions."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from numpy.typing import NDArray

from rbbm.plot.figures import literal, new_figure, root_figure

if TYPE_CHECKING:
    from rbbm.newton.diagram import Face, NewtonDiagram
    from rbbm.newton.fan import Fan

_FILL, _LINE, _COMPACT = "#c9dcee", "#1f4e79", "#c0392b"
_MOST_LABELS = 24
_LABEL = {
    "fontsize": 9,
    "zorder": 10,
    "bbox": {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1},
}
# The corners at which the three axes pierce the plane a₁ + a₂ + a₃ = 1.
_TRIANGLE = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])


def diagram(diagram: "NewtonDiagram", *, ax: Axes | None = None) -> Figure:
    """Draw a Newton diagram, shaded, with its compact faces in red and a dot for each term.

    Parameters
    ----------
    diagram : rbbm.NewtonDiagram
        Of two or three variables.
    ax : matplotlib.axes.Axes, optional
        Where to draw. For three variables, it must have been made with ``projection="3d"``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import rbbm
    >>> figure = rbbm.plot.diagram(rbbm.NewtonDiagram("x^5 + x^2*y^2 + y^5"))
    >>> figure.axes[0].get_xlabel()
    'exponent of x'
    """
    d = len(diagram.variables)
    axes = _axes(ax, d, "a diagram", solid=d == 3)
    vertices = np.array(diagram.vertices, dtype=float)
    reach = np.maximum(vertices.max(axis=0) * 1.3, vertices.max(axis=0) + 1.5)
    for face in diagram.faces:
        if face.dimension == 1:
            colour, width = (_COMPACT, 2.5) if face.compact else (_LINE, 1.2)
            axes.plot(*_corners(face, reach).T, color=colour, linewidth=width, zorder=3)
        elif face.dimension == 2:
            outline = _in_order(_corners(face, reach))
            colour = _COMPACT if face.compact else _FILL
            axes.add_collection3d(Poly3DCollection([outline], facecolor=colour, alpha=0.35))
    if d == 2:
        border = [(reach[0], vertices[0, 1]), *vertices, (vertices[-1, 0], reach[1]), reach]
        axes.fill(*np.array(border).T, color=_FILL, linewidth=0)
    terms = np.array(diagram.exponents, dtype=float)
    shown = {"linestyle": "", "marker": "o", "clip_on": d == 3, "zorder": 4}
    axes.plot(*terms[(terms <= reach).all(axis=1)].T, color=_LINE, markersize=3, **shown)
    axes.plot(*vertices.T, color=_COMPACT, markersize=6, **shown)
    for vertex in diagram.vertices if len(vertices) <= _MOST_LABELS else ():
        axes.text(*(vertex + 0.025 * reach), str(vertex), **_LABEL)
    for letter, name, end in zip("xyz", diagram.variables, reach, strict=False):
        axes.set(**{f"{letter}lim": (0, end), f"{letter}label": f"exponent of {literal(name)}"})
        getattr(axes, f"{letter}axis").set_major_locator(MaxNLocator(6, integer=True))
    if d == 3:
        axes.view_init(elev=20, azim=-150)  # from the origin's side, where the compact faces are
        axes.set_box_aspect(None, zoom=0.82)
    return root_figure(axes)


def fan(fan: "Fan", *, ax: Axes | None = None) -> Figure:
    """Draw a fan's rays and cones.

    In three dimensions, it draws their section by the plane a₁ + a₂ + a₃ = 1.

    Parameters
    ----------
    fan : rbbm.Fan
        In two or three dimensions.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import rbbm
    >>> figure = rbbm.plot.fan(rbbm.NewtonDiagram("x^2 + y^3").fan())
    >>> sorted(label.get_text() for label in figure.axes[0].texts)
    ['(0, 1)', '(1, 0)', '(3, 2)']
    """
    d = len(fan.rays[0])
    if d == 3 and min(map(sum, fan.rays)) <= 0:
        raise ValueError("a fan in three dimensions is drawn only if each ray has a positive sum")
    axes = _axes(ax, d, "a fan", solid=False)
    rays = np.array(fan.rays, dtype=float)
    places = rays if d == 2 else rays / rays.sum(axis=1, keepdims=True) @ _TRIANGLE
    if d == 2:
        _plane_cones(axes, fan, rays)
    else:
        for cone in fan.cones:
            outline = _in_order(places[list(cone)])
            axes.fill(*outline.T, facecolor=_FILL, edgecolor=_LINE, linewidth=1.2)
        axes.set(xlim=(-0.12, 1.25), ylim=(-0.1, 1))
        axes.set_axis_off()
    few = len(rays) <= _MOST_LABELS
    axes.plot(*places.T, "o", color=_COMPACT, markersize=6 if few else 2, clip_on=False, zorder=4)
    for ray, place in zip(fan.rays, places, strict=True) if few else ():
        axes.annotate(str(ray), place, xytext=(5, 5), textcoords="offset points", **_LABEL)
    axes.set_aspect("equal")
    return root_figure(axes)


def _plane_cones(axes: Any, fan: "Fan", rays: NDArray[np.float64]) -> None:
    low, high = np.minimum(rays.min(axis=0), 0), np.maximum(rays.max(axis=0), 0)
    margin = 0.25 * (high - low).max()
    far = rays / np.linalg.norm(rays, axis=1, keepdims=True) * 1e3 * margin
    for cone in fan.cones:
        for i, j in combinations(cone, 2):
            axes.fill(*np.array([(0, 0), far[i], far[j]]).T, color=_FILL, linewidth=0)
    for end in far:
        axes.plot([0, end[0]], [0, end[1]], color=_LINE, linewidth=1.2)
    start = np.where(low < 0, low - margin, 0)
    axes.set(xlim=(start[0], high[0] + margin), ylim=(start[1], high[1] + margin))
    axes.set(xlabel="$a_1$", ylabel="$a_2$")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True))


def _axes(ax: Axes | None, dimension: int, what: str, *, solid: bool) -> Any:
    if dimension not in (2, 3):
        raise ValueError(f"{what} can be drawn in two or three dimensions, not in {dimension}")
    if ax is None:
        return new_figure(5.2, 4.8).add_subplot(projection="3d" if solid else None)
    if (ax.name == "3d") != solid:
        raise ValueError(f"this figure needs axes {'with' if solid else 'without'} projection='3d'")
    return ax


def _corners(face: "Face", reach: NDArray[np.float64]) -> NDArray[np.float64]:
    """The corners of a face, cut off at ``reach`` along the axes in which it is endless."""
    corners = np.array(face.vertices, dtype=float)
    for axis in np.flatnonzero(np.array(face.normal) == 0):
        ends = corners.copy()
        ends[:, axis] = reach[axis]
        corners = np.vstack([corners, ends])
    return corners


def _in_order(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The outline of points that lie in one plane."""
    from scipy.spatial import ConvexHull

    if len(points) <= 3:
        return points
    centred = points - points.mean(axis=0)
    flat = centred @ np.linalg.svd(centred)[2][:2].T
    outline: NDArray[np.float64] = points[ConvexHull(flat, qhull_options="QJ").vertices]
    return outline
