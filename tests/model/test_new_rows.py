import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from glmmkit.errors import InputError
from glmmkit.model.model import Model


def test_a_few_fitted_rows_get_their_fitted_columns(trial):
    formula = (
        "count ~ visit + I(age - mean(age)) + as.numeric(factor(centre)) + offset(x)"
        " + ns(x, knots = quantile(x, c(0.3, 0.6))) + (scale(x) || centre/subject)"
    )
    model = Model(formula, trial, "poisson", zi="arm + offset(age)", reference={"visit": "V10"})
    design, rows = model.design, [45, 20, 23]
    layout = model.layout(trial.drop(columns="count").iloc[rows])
    assert_allclose(layout.fixed, design.fixed.matrix[:, rows])
    assert_allclose(layout.zi, design.zi.matrix[:, rows])
    assert_array_equal(layout.offset, trial.x[rows])
    assert_array_equal(layout.zi_offset, trial.age[rows])
    for new, fitted in zip(layout.groupings, design.groupings, strict=True):
        assert_array_equal(new.codes, fitted.codes[rows])
        assert_allclose(new.effects, fitted.effects.matrix[:, rows])
    assert layout.estimable.all() and not layout.missing.any()


@pytest.mark.parametrize("kind", [int, float, str])
def test_groups_are_matched_by_label_and_new_ones_marked(trial, kind):
    model = Model("y ~ (1 | centre/subject)", trial)
    new = {"subject": list(map(kind, [101, 999, 101, 111])), "centre": [0, 0, 2, 7]}
    inner, outer = model.layout(new).groupings
    assert inner.codes.tolist() == [1, -1, -1, -1]
    assert outer.codes.tolist() == [0, 0, 2, -1]


def test_without_groups_their_columns_are_not_needed(trial):
    layout = Model("y ~ x + (age | subject)", trial).layout({"x": [2.0]}, groups=False)
    assert (layout.fixed.tolist(), layout.groupings) == ([[1.0], [2.0]], ())


def test_missing_rows_are_marked_in_place(trial):
    model = Model("y ~ x + arm + (1 | subject)", trial)
    new = {"x": [None, 1.0, 2.0], "arm": ["drug", "drug", None], "subject": [100, 101, 102]}
    layout = model.layout(new)
    assert layout.missing.tolist() == [True, False, True]
    assert_array_equal(layout.fixed, [[np.nan, 1, np.nan]] * 3)
    assert layout.groupings[0].codes.tolist() == [-1, 1, -1]
    assert model.layout({name: values[:1] for name, values in new.items()}).missing.all()
    assert model.layout(trial[:0]).fixed.shape == (3, 0)


def test_rows_that_break_the_aliasing_are_not_estimable(trial):
    data = trial.assign(months=12 * trial.age + 3)
    empty = (data.arm == "control") & (data.visit == "V1")
    model = Model("y ~ age + months + arm * visit", data[~empty])
    assert_array_equal(model.layout(data).estimable, ~empty)
    assert not model.layout(data.assign(months=data.months + 0.001)).estimable.any()


def test_an_array_offset_is_required_again(trial):
    model = Model("y ~ x", trial, offset=trial.age)
    assert model.layout({"x": [0.0]}, offset=[4.0]).offset.tolist() == [4.0]
    with pytest.raises(InputError, match="offset"):
        model.layout({"x": [0.0]})


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1], "arm": ["drugs"], "age": [1]}, "'drugs' in row 1.*did you mean 'drug'"),
        ({"x": [1], "arm": ["drug"]}, "no column 'age'"),
        ({"x": ["high"], "arm": ["drug"], "age": [1]}, "x holds labels"),
        ({"x": [1], "arm": ["drug"], "age": [0]}, "infinite in row 1"),
    ],
)
def test_bad_new_data(trial, new, message):
    with pytest.raises(InputError, match=message):
        Model("y ~ x + arm + offset(log(age))", trial).layout(new)
