"""However a column is stored, it gives the same design."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from glmmkit.model.factors import natural_order, rank_integers
from glmmkit.model.model import Model

Y = [0.5, 1.5, 0.25, 3.0, 2.0, 1.0]


def both_ways(formula, values):
    return [Model(formula, table({"y": Y, "v": values})) for table in (dict, pd.DataFrame)]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, None, 4, 1, 2],
        [Decimal(1), Decimal(2), None, Decimal(4), Decimal(1), Decimal(2)],
        np.array([1, 2, np.nan, 4, 1, 2], dtype=np.float32),
        np.ma.masked_equal([1, 2, -9, 4, 1, 2], -9),
        *(pd.array([1, 2, None, 4, 1, 2], dtype=kind) for kind in ("Int8", "UInt64", "Float64")),
        pd.to_timedelta([1, 2, None, 4, 1, 2], unit="D"),
        pd.to_datetime([1, 2, None, 4, 1, 2], unit="D"),
        pd.to_datetime([1, 2, None, 4, 1, 2], unit="D", utc=True),
        [day and datetime.date(1970, 1, 1 + day) for day in [1, 2, None, 4, 1, 2]],
    ],
)
def test_numbers(values):
    for model in both_ways("y ~ v + (1 | v)", values):
        assert model.design.fixed.matrix[1].tolist() == [1, 2, 4, 1, 2]
        assert model.design.groupings[0].levels.tolist() == [1, 2, 4]


@pytest.mark.parametrize("kind", [object, "string", "string[python]", "category"])
def test_labels(kind):
    for model in both_ways("y ~ v", pd.Series(["b", "None", None, "b", "c", "c"], dtype=kind)):
        assert sorted(model.levels["v"]) == ["None", "b", "c"]
        assert model.n_dropped == 1


@pytest.mark.parametrize("kind", [object, "boolean", "category"])
def test_truth_values(kind):
    values = pd.Series([True, False, None, True, False, False], dtype=kind)
    for model in both_ways("y ~ v", values):
        assert model.design.fixed.names[1] == "v[TRUE]"
        assert model.design.fixed.matrix[1].tolist() == [1, 0, 1, 0, 0]


@pytest.mark.parametrize(
    "ids",
    [
        ["01", "1", "001"] * 2,
        np.array([2**62, 2**62 + 1, 5] * 2),
        np.array([2**64 - 1, 2**64 - 2, 5] * 2, dtype=np.uint64),
        pd.array([2**62, 2**62 + 1, 5, None, 5, 5], dtype="Int64"),
        np.array([1e15 + 1, 1e15 + 2, 0.5] * 2),
    ],
)
def test_ids_that_differ_stay_apart(ids):
    for model in both_ways("y ~ (1 | v)", ids):
        assert len(model.design.groupings[0].levels) == 3


@pytest.mark.parametrize(
    "ordered",
    [
        ["V1", "V2", "V10", "V10a", "W1"],
        ["active", "Placebo", "sham"],
        ["0.25 mg", "0.5 mg", "2 mg", "10 mg"],
        ["-10", "-2", "001", "01", "1", "1.5"],
        ["week.2", "week.10"],
        ["2", "10", "NaN"],
    ],
)
def test_natural_order(ordered):
    rng = np.random.default_rng(0)
    for _ in range(10):
        labels = rng.permutation(ordered).tolist()
        assert [labels[position] for position in natural_order(labels)] == ordered


@pytest.mark.parametrize("reach", [1, 50, 10**6, 2**63 - 1])
def test_integers_are_ranked_as_numpy_ranks_them(reach):
    values = np.append(np.random.default_rng(0).integers(-reach, reach, 500), [-reach, reach])
    distinct, codes = np.unique(values, return_inverse=True)
    for ours, theirs in zip(rank_integers(values), (codes, distinct), strict=True):
        assert_array_equal(ours, theirs)
