"""Suspicious columns, in a fit and in a description."""

import json

import numpy as np
import pandas as pd
import pytest

from glmmkit.data.checks import check_labels
from glmmkit.data.describe import describe
from glmmkit.errors import InputError

MEASURED = [f"{value}.5" for value in range(30)]


def objection(cells, role):
    levels, codes = np.unique(cells, return_inverse=True)
    try:
        check_labels("x", levels, codes, role, rows=range(2, len(cells) + 2))
    except InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("cells", "role", "message"),
    [
        ([*MEASURED, "<5"], "predictor", "'<5' (row 32)"),
        ([*MEASURED, *["<5"] * 99], "response", "'<5' (row 32)"),
        ([*MEASURED, "1,5"], "predictor", "'1,5' (row 32)"),
        (["0", "1"] * 9 + ["l"], "predictor", "'l' (row 20)"),
        ([f"{value} kg" for value in MEASURED], "predictor", "units"),
        (["1,234", "850"], "predictor", "--decimal"),
        ([f"{value:03}" for value in range(30)], "predictor", "--numbers x"),
        (["Drug A", "drug a", "B"], "factor", "'Drug A' (row 2) and 'drug a' (row 3)"),
        (["P 1", "P1"], "group", "differ only"),
    ],
)
def test_refused(cells, role, message):
    assert message in objection(cells, role)


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        ([*MEASURED, "<5"], "factor"),
        (["01", "1", "001", "x"], "group"),
        (["0", "1", "2", "3+"] * 9, "predictor"),
        (["AA", "Aa", "aa"], "predictor"),
    ],
)
def test_accepted(cells, role):
    assert objection(cells, role) is None


def test_describe():
    frame = pd.DataFrame(
        {"age": [50, 60, 70, 999, np.nan], "arm": list("aaAbb"), "y": [1, 2, 3, np.inf, 2]}
    )
    description = describe(frame)
    age, arm, y = description.columns
    assert (description.n_complete, age.missing, age.statistics["median"]) == (4, 1, 65)
    assert "--missing=999" in age.suspicious[0]
    assert arm.levels == {"a": 2, "b": 2, "A": 1}
    assert "differ only" in arm.suspicious[0]
    assert y.suspicious == ["column 'y': inf (row 3) is infinite"]
    assert json.loads(json.dumps(description.to_dict(), allow_nan=False))["n_rows"] == 5
