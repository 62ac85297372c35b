"""What every figure shares: its colours, a grid of panels, and saving."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmmkit.data.output import write_bytes
from glmmkit.data.text import FilePath
from glmmkit.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
MAX_PANELS = 240


def panels(
    titles: Sequence[str], axes: Any, labels: tuple[str, str], size: tuple[float, float] = (3.2, 2)
) -> tuple[Figure, list[Axes]]:
    """A titled panel of `size` inches for each title, on the user's `axes` or on a new figure."""
    if not 0 < len(titles) <= MAX_PANELS:
        raise InputError(f"a figure holds 1 to {MAX_PANELS} nodes, not {len(titles)}; name some")
    if axes is None:
        columns = min(len(titles), max(2, round(math.sqrt(len(titles) * size[1] / size[0]))))
        rows = math.ceil(len(titles) / columns)
        figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows + 0.3), layout="tight")
        chosen = [figure.add_subplot(rows, columns, at + 1) for at in range(len(titles))]
    else:
        chosen, columns = list(np.ravel(axes))[: len(titles)], 1
        if len(chosen) < len(titles):
            raise InputError(f"{len(titles)} nodes need as many axes, not {len(chosen)}")
    for at, (panel, title) in enumerate(zip(chosen, titles, strict=True)):
        panel.set_title(title, fontsize=10, parse_math=False)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
        panel.set_xlabel(labels[0] if at >= len(titles) - columns else "", fontsize=9)
        panel.set_ylabel(labels[1] if at % columns == 0 else "", fontsize=9)
    return figure_of(chosen[0]), chosen


def figure_of(axes: Axes) -> Figure:
    assert axes.figure is not None
    return axes.figure.figure


def save_figure(figure: Figure, path: FilePath, overwrite: bool = False) -> Path:
    """Write a figure as .png, .pdf or .svg, by the suffix, and close it."""
    try:
        if (kind := Path(path).suffix.lower()) not in (".png", ".pdf", ".svg"):
            raise InputError(f"{path}: a figure is written as .png, .pdf or .svg")
        stream = io.BytesIO()
        figure.savefig(stream, format=kind[1:], dpi=min(150, 8000 / max(figure.get_size_inches())))
        return write_bytes(stream.getvalue(), path, overwrite)
    finally:
        pyplot.close(figure)
