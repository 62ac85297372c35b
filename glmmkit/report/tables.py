"""Any table of results, as its cells are shown in a terminal, a notebook or a page."""

import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmmkit.report.text import WIDTH, Text, aligned, numbers, p_values, printable

_MOST_SHOWN = 200  # rows, at the prompt


def cells(frame: pd.DataFrame) -> tuple[dict[str, list[str]], int]:
    """The columns as text, a named index first, and how many of the leading ones are labels."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind != "f":
            shown = ["" if pd.isna(cell) else str(cell) for cell in column]
        elif name == "p":
            shown = p_values(column)
        elif name in ("loglik", "aic", "bic", "dic", "waic", "loo", "delta"):
            shown = ["" if pd.isna(cell) else f"{cell:.2f}" for cell in column]
        elif (column.dropna() % 1 == 0).all():
            shown = ["" if pd.isna(cell) else f"{cell:.12g}" for cell in column]
        else:
            shown = numbers(column)
        columns[str(name)] = shown
    numeric = [column.dtype.kind in "fiu" for _, column in frame.items()]
    return columns, frame.attrs.get("left", [*numeric, True].index(True))


def as_text(frame: pd.DataFrame) -> Text:
    """The table between the `title` and the `notes` in its `attrs`."""
    title = [printable(frame.attrs["title"]) + ":"] if "title" in frame.attrs else []
    notes = [
        textwrap.fill(printable(note), WIDTH, initial_indent="  ", subsequent_indent="  ")
        for note in frame.attrs.get("notes", ())
    ]
    return Text("\n".join([*title, aligned(*cells(frame)), *notes]))


def table_records(tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """For JSON: each table under its name, and under `labels` what each one says of itself."""
    labels = {
        name: {key: table.attrs[key] for key in ("title", "notes") if key in table.attrs}
        for name, table in tables.items()
    }
    return {**tables, "labels": labels} if tables else {}


class Table(pd.DataFrame):
    """A data frame that shows what it holds: the `title` and `notes` in its `attrs`."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        table: Any = cls(frame)
        table.attrs = frame.attrs
        return table

    def _head(self) -> pd.DataFrame:
        head = self.head(_MOST_SHOWN)
        more = [f"The first {_MOST_SHOWN} of {len(self):,} rows."] * (len(self) > _MOST_SHOWN)
        head.attrs = {**self.attrs, "notes": [*more, *self.attrs.get("notes", ())]}
        return head

    def __repr__(self) -> str:
        return as_text(self._head())

    def _repr_html_(self) -> str:
        from glmmkit.report.page import Section, fragment

        return fragment([Section("", [self._head()])])
