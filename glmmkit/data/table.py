"""The one reader of tables, for every command and for Python."""

import io
from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmmkit.data.examples import load_example
from glmmkit.data.text import read_text


def read_table(
    source: Any,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A table from a path, "-", "example:NAME", a frame or a dict, indexed by the file's rows."""
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Mapping):
        return pd.DataFrame(dict(source))
    if isinstance(source, str) and source.startswith("example:"):
        return load_example(source.removeprefix("example:"))
    frame = pd.read_csv(
        io.StringIO(read_text(source, encoding)),
        sep=delimiter or ",",
        decimal=decimal or ".",
        keep_default_na=False,
        na_values=["", "NA", ".", "#N/A"],
    )
    frame.index += 2
    return frame
