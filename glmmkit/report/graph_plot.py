"""A model's directed graph, drawn with plates."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, Patch, Rectangle

from glmmkit.bayes.statements import Statement
from glmmkit.report.figures import COLOURS, figure_of
from glmmkit.report.graph_layout import NODE_HEIGHT, Box, lay_out

_STYLES: dict[str, dict[str, Any]] = {
    "unknown": {"facecolor": "white", "edgecolor": COLOURS[0], "linewidth": 1.5},
    "observed": {"facecolor": "#BBDDF2", "edgecolor": COLOURS[0], "linewidth": 1.5},
    "logical": {"facecolor": "white", "edgecolor": "0.35", "linestyle": (0, (3, 2))},
    "constant": {"facecolor": "0.92", "edgecolor": "0.55", "linewidth": 0.8},
}
_BEHIND_TEXT = {"facecolor": "0.97", "edgecolor": "none", "alpha": 0.85, "pad": 0.5}
_BENDS = (0, 0.12, -0.12, 0.25, -0.25, 0.4, -0.4, 0.55, -0.55)


def plot_graph(
    statements: Sequence[Statement], data: Collection[str] = (), axes: Axes | None = None
) -> Figure:
    """Solid arrows lead to stochastic nodes and dashed ones to logical nodes; loops are plates."""
    page, edges = lay_out(statements, data)
    width, bottom = max(page.width, 4.2), page.bottom - 0.25
    if axes is None:
        axes = pyplot.figure(figsize=(width, page.top - bottom)).add_axes((0, 0, 1, 1))
    axes.set(xlim=(page.x - width / 2, page.x + width / 2), ylim=(bottom, page.top), aspect=1)
    axes.set_axis_off()
    # Text shrinks with the drawing when the user's axes are smaller than it.
    inches = axes.get_position().width * figure_of(axes).get_figwidth()
    scale = min(1.0, inches / width)

    shapes: dict[Box, Patch] = {}
    for box in list(page.everything())[1:]:
        corner, size = (box.x - box.width / 2, box.bottom), (box.width, box.top - box.bottom)
        text: dict[str, Any] = {"parse_math": False, "zorder": 4}
        if box.kind is None:
            axes.add_patch(Rectangle(corner, *size, facecolor=(0, 0, 0, 0.025), edgecolor="0.55"))
            where = (box.x + box.width / 2 - 0.05, box.bottom + 0.05)
            axes.text(
                *where,
                box.label,
                ha="right",
                size=8 * scale,
                color="0.3",
                bbox=_BEHIND_TEXT,
                **text,
            )
            continue
        style = {**_STYLES[box.kind], "zorder": 3}
        is_constant = box.kind == "constant"
        shape = (
            Rectangle(corner, *size, **style)
            if is_constant
            else Ellipse(_centre(box), *size, **style)
        )
        shapes[box] = axes.add_patch(shape)
        axes.text(*_centre(box), box.label, ha="center", va="center", size=9 * scale, **text)
    for parent, child in edges:
        arrow = FancyArrowPatch(
            _centre(parent),
            _centre(child),
            patchA=shapes[parent],
            patchB=shapes[child],
            connectionstyle=f"arc3,rad={_bend(parent, child, list(shapes))}",
            arrowstyle="-|>",
            mutation_scale=10 * scale,
            color="0.45" if child.kind == "logical" else "0.1",
            linestyle=(0, (4, 2)) if child.kind == "logical" else "-",
            linewidth=0.8,
            zorder=2,
        )
        axes.add_patch(arrow)
    key = [Patch(label=kind, **style) for kind, style in _STYLES.items()]
    axes.legend(handles=key, loc="lower center", ncols=4, fontsize=8 * scale, frameon=False)
    return figure_of(axes)


def _centre(box: Box) -> tuple[float, float]:
    return box.x, (box.top + box.bottom) / 2


def _bend(parent: Box, child: Box, nodes: list[Box]) -> float:
    """The least curvature at which the arrow is least hidden by other nodes."""
    others = [node for node in nodes if node not in (parent, child)]
    centres = np.array([complex(*_centre(node)) for node in others])
    reach = np.array([node.width / 2 + 0.04 for node in others])
    start, end = complex(*_centre(parent)), complex(*_centre(child))
    t = np.linspace(0, 1, 40)[:, None]

    def hidden_length(bend: float) -> int:
        apart = start + (end - start) * (t - 2j * bend * t * (1 - t)) - centres
        hidden = (np.abs(apart.real) < reach) & (np.abs(apart.imag) < NODE_HEIGHT / 2 + 0.03)
        return int(hidden.sum())

    return min(_BENDS, key=hidden_length)
