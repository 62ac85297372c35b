"""Aligned text tables, and strict JSON."""

import json
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

WIDTH = 100


class Text(str):
    """Text that shows as itself at the prompt and in a notebook."""

    def __repr__(self) -> str:
        return self


def printable(label: Any) -> str:
    """A user's label with its control characters spelt out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in str(label))


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits; blank for the undefined."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return f"{value:g}"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def numbers(values: Iterable[float], digits: int = 4) -> list[str]:
    return [number(value, digits) for value in values]


def decimals(values: Iterable[float], places: int) -> list[str]:
    return ["" if math.isnan(value) else f"{value:.{places}f}" for value in values]


def p_values(values: Iterable[float]) -> list[str]:
    return ["" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}" for p in values]


def aligned(columns: Mapping[str, Sequence[Any]], left: int = 1) -> str:
    """A table under its headings. The first `left` columns are flush left, the others right."""
    padded = []
    for position, (heading, cells) in enumerate(columns.items()):
        texts = [printable(cell) for cell in (heading, *cells)]
        width = max(map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        pairs = zip(texts, gaps, strict=True)
        padded.append([text + gap if position < left else gap + text for text, gap in pairs])
    return "\n".join("  ".join(["", *row]).rstrip() for row in zip(*padded, strict=True))


def bulleted(notes: Iterable[str]) -> str:
    return "\n".join(
        textwrap.fill(printable(note), WIDTH, initial_indent="  - ", subsequent_indent="    ")
        for note in notes
    )


def plain(value: Any) -> Any:
    """The value in the types of strict JSON, with None for what is undefined or infinite.

    A table becomes a list of its rows, each led by its index if that has a name.
    """
    if isinstance(value, pd.DataFrame):
        value = (value.reset_index() if any(value.index.names) else value).to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    return json.dumps(plain(value), indent=2, allow_nan=False)
