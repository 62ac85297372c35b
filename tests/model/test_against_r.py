"""Terms, columns and transforms against R's (validation/reference/formulas.R) and formulaic's."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glmmkit.model.model import Model

R = json.loads(Path(__file__).with_name("formulas.json").read_text(encoding="utf-8"))
FITTED, NEW = (
    pd.DataFrame(R[name]).astype({"a": pd.CategoricalDtype(["low", "mid", "high"])})
    for name in ("fitted", "new")
)
WITH_VALUES = [case for case in R["fixed"] if "new" in case]


def as_r_names(names):
    return [re.sub(r"[][]", "", name) for name in names]


def fit(right):
    """Poisson, so that no design is too wide for a residual variance."""
    return Model("y ~ " + right, FITTED.assign(y=FITTED.y.rank(method="first")), "poisson")


def formula_of(case):
    return case["formula"]


@pytest.mark.parametrize("case", R["fixed"], ids=formula_of)
def test_terms_and_columns_are_named_and_ordered_as_in_r(case):
    model = fit(case["formula"])
    assert [term.name for term in model.terms if term.variables] == case["terms"]
    dropped = as_r_names(model.aliased)
    assert set(dropped) <= set(case["names"])
    assert as_r_names(model.design.fixed.names) == [n for n in case["names"] if n not in dropped]


@pytest.mark.parametrize("case", WITH_VALUES, ids=formula_of)
def test_columns_hold_the_numbers_of_r_for_fitted_and_new_data(case):
    model = fit(case["formula"])
    kept = [case["names"].index(name) for name in as_r_names(model.design.fixed.names)]
    close = {"rtol": 1e-9, "atol": 1e-11}
    fitted = model.design.fixed.matrix[:, :4]
    np.testing.assert_allclose(fitted, np.array(case["fitted"])[kept], **close)
    layout = model.layout(NEW)
    np.testing.assert_allclose(layout.fixed, np.array(case["new"])[kept], **close)
    np.testing.assert_allclose(layout.offset, case["new_offset"] or 0.0, **close)


@pytest.mark.parametrize("case", R["random"], ids=formula_of)
def test_random_terms_are_those_of_lme4(case):
    groupings = fit(case["formula"]).design.groupings
    assert {g.name: as_r_names(g.effects.names) for g in groupings} == case["effects"]
    for grouping in groupings:
        labels = [str(level) for level in grouping.levels[grouping.codes]]
        assert labels == case["groups"][grouping.name]


@pytest.mark.parametrize("right", ["a * b + x", "0 + a + x:b", "a / x", "(a + b + z)**2"])
def test_columns_match_formulaic(right):
    formulaic = pytest.importorskip("formulaic")
    theirs = formulaic.model_matrix(right, FITTED.dropna())
    theirs.columns = [n.replace("[T.", "[").replace("Intercept", "(Intercept)") for n in theirs]
    fixed = fit(right).design.fixed
    assert sorted(fixed.names) == sorted(theirs.columns)
    np.testing.assert_allclose(fixed.matrix.T, theirs[list(fixed.names)])
