"""A study's design, stated column by column, as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmmkit.errors import InputError, suggestion
from glmmkit.inference.simulation import check_count

MAX_ROWS = 10_000_000
_FORMS = (
    "a count; a list of values; {from, to, count}; {levels, per}; or {normal = [mean, sd], per}"
)


def resolved(value: Any, scenario: Mapping[str, Any], place: str) -> Any:
    """Where a number is wanted, text names a variable of the scenario."""
    if isinstance(value, str) and value not in scenario:
        hint = suggestion(value, scenario) if scenario else "there are no scenarios"
        raise InputError(f"{place}: {value!r} is not a variable of the scenarios; {hint}")
    return scenario[value] if isinstance(value, str) else value


def lay_out(design: Mapping[str, Any], scenario: Mapping[str, Any], seed: int) -> pd.DataFrame:
    """Counts, lists and ranges are crossed. The other columns are then assigned to their units."""
    crossed, assigned, rows = {}, {}, 1
    for name, stated in design.items():
        stated = resolved(stated, scenario, f"design.{name}")
        if isinstance(stated, Mapping) and "count" not in stated:
            assigned[name] = stated
            continue
        crossed[name] = _values(stated, scenario, f"design.{name}")
        if (rows := rows * len(crossed[name])) > MAX_ROWS:
            raise InputError(f"the design has more than {MAX_ROWS:,} rows")
    if not crossed:
        raise InputError("the design needs a count or a list, as in subject = 20")
    frame = pd.MultiIndex.from_product(list(crossed.values()), names=list(crossed)).to_frame(False)
    for number, (name, stated) in enumerate(assigned.items()):
        place, per = f"design.{name}", stated.get("per")
        if per is not None and str(per) not in frame:
            raise InputError(f"{place}: no column {per!r}; {suggestion(str(per), frame.columns)}")
        unit = np.arange(rows) if per is None else pd.factorize(frame[str(per)])[0]
        match {key: value for key, value in stated.items() if key != "per"}:
            case {"levels": [_, *_] as levels, **rest} if not rest:
                frame[name] = _values(levels, scenario, place)[unit % len(levels)]
            case {"normal": [int() | float() as mean, int() | float() as sd], **rest} if not rest:
                drawn = np.random.default_rng([seed, number, 1]).standard_normal(unit.max() + 1)
                frame[name] = mean + sd * drawn[unit]
            case _:
                raise InputError(f"{place} must be {_FORMS}")
    return frame


def _values(stated: Any, scenario: Mapping[str, Any], place: str) -> Any:
    """Labels keep their stated order, so the first is the reference."""
    match stated:
        case [_, *_] if all(isinstance(one, str) for one in stated):
            return pd.Categorical(stated, list(dict.fromkeys(stated)))
        case [_, *_] if all(isinstance(one, int | float) for one in stated):
            return np.array(stated)
        case {"from": int() | float() as low, "to": int() | float() as high, "count": count}:
            return np.linspace(low, high, _count(resolved(count, scenario, place), place))
        case int():
            return np.arange(1, _count(stated, place) + 1)
    raise InputError(f"{place} must be {_FORMS}")


def _count(count: Any, place: str) -> int:
    check_count(place, count)
    if count > MAX_ROWS:
        raise InputError(f"{place}: the design has more than {MAX_ROWS:,} rows")
    return int(count)
