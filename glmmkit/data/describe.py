"""What a table holds, to be looked at before anything is fitted."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmmkit.data.checks import doubts

MAX_LEVELS = 12
MAX_DOUBTS = 5  # per column
_SENTINELS = (-9999, -999, -99, -9, 99, 999, 9999, 99999)


class ColumnSummary(NamedTuple):
    name: str
    type: str  # integer, number, logical, factor (declared levels), text, date or empty
    missing: int
    distinct: int
    statistics: dict[str, float | None]  # of finite numbers: mean, sd, min, q1, median, q3, max
    levels: dict[str, int]  # rows per label: the first declared, else the commonest
    suspicious: list[str]


class Description(NamedTuple):
    n_rows: int
    n_complete: int
    n_duplicated: int  # rows that repeat an earlier row in every column
    columns: list[ColumnSummary]

    def to_dict(self) -> dict[str, Any]:
        """The same, as strict JSON can hold it."""
        return {**self._asdict(), "columns": [column._asdict() for column in self.columns]}


def describe(frame: pd.DataFrame) -> Description:
    """The types, missing values, levels, summary statistics and suspicious cells of a table."""
    return Description(
        len(frame),
        int(frame.notna().all(axis=1).sum()),
        int(frame.duplicated().sum()),
        [_summary(str(name), column) for name, column in frame.items()],
    )


def _summary(name: str, column: pd.Series) -> ColumnSummary:
    present = column.dropna()
    counted = len(column) - len(present), present.nunique()
    if present.empty:
        return ColumnSummary(name, "empty", *counted, {}, {}, [])
    if column.dtype.kind in "iuf":
        values = present.to_numpy(float)
        kind = "integer" if (values == np.rint(values)).all() else "number"
        odd = _odd_numbers(name, values, present.index)
        return ColumnSummary(
            name, kind, *counted, _statistics(values[np.isfinite(values)]), {}, odd
        )
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    kind = "factor" if declared else {"b": "logical", "M": "date"}.get(column.dtype.kind, "text")
    counts = present.value_counts(sort=not declared).head(MAX_LEVELS)
    levels = {str(level): int(count) for level, count in counts.items()}
    codes, labels = pd.factorize(present)
    role = "predictor" if kind == "text" else "factor"
    found = doubts(name, labels.tolist(), codes, role, present.index)
    return ColumnSummary(name, kind, *counted, {}, levels, list(islice(found, MAX_DOUBTS)))


def _statistics(values: np.ndarray) -> dict[str, float | None]:
    if not len(values):
        return {}
    with np.errstate(all="ignore"):
        spread = values.std(ddof=1) if len(values) > 1 else np.nan
        figures = [values.mean(), spread, *np.quantile(values, [0, 0.25, 0.5, 0.75, 1])]
    names = ("mean", "sd", "min", "q1", "median", "q3", "max")
    return {n: float(x) if np.isfinite(x) else None for n, x in zip(names, figures, strict=True)}


def _odd_numbers(name: str, values: np.ndarray, rows: pd.Index) -> list[str]:
    """Infinities, undeclared missing codes, and extremes that stand far apart from the rest."""

    def cell(value: float) -> str:
        return f"column {name!r}: {value:g} (row {rows[int(np.argmax(values == value))]})"

    distinct = np.unique(values)
    found = [f"{cell(value)} is infinite" for value in distinct[np.isinf(distinct)]]
    distinct = distinct[np.isfinite(distinct)]
    if len(distinct) < 3:
        return found
    for value, rest in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        gap, span = np.abs(rest / 2 - value / 2).min(), rest[-1] / 2 - rest[0] / 2
        if value in _SENTINELS and gap > span:
            found.append(f"{cell(value)} may mean missing; if so, give --missing={value:g}")
        elif len(rest) >= 10 and gap / 3 > span:
            found.append(f"{cell(value)} is far from the rest, {rest[0]:g} to {rest[-1]:g}")
    return found
