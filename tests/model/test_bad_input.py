import numpy as np
import pandas as pd
import pytest

from glmmkit.errors import InputError
from glmmkit.model.model import Model

BINOMIAL, POISSON = {"family": "binomial"}, {"family": "poisson"}


def refusal(*arguments, **options):
    with pytest.raises(InputError) as caught:
        Model(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ Age", {}, "no column 'Age'; did you mean 'age'"),
        ("y ~ . - subjct", {}, "did you mean 'subject'"),
        ("y ~ lg(x)", {}, "no function 'lg'; did you mean 'log'"),
        ("y ~ x + (1 | subject", {}, "add the missing ')'"),
        ("y ~ x + * age", {}, "unexpected '*' at character 9"),
        ("y = x", {}, "response ~ terms"),
        ("~ x", {}, "no response"),
        ("y ~ x + y", {}, "also a predictor"),
        ("y ~ x + 1 | subject", {}, "parentheses of its own"),
        ("y ~ log(age + (1 | subject))", {}, "close the function's parenthesis"),
        ("y ~ age > 40 + (x | subject)", {}, "inside I()"),
        ("y ~ x * (1 | subject)", {}, "can only be added"),
        ("y ~ 2 * x", {}, "inside I()"),
        ("y ~ age^0.5", {}, "I(age^0.5)"),
        ("y ~ poly(x, 2, 3)", {}, "arguments of poly() are x, degree, raw"),
        ("y ~ poly(centre, 3)", {}, "distinct values, 3"),
        ("y ~ ns(x, knots = 99)", {}, "strictly between"),
        ("y ~ scale(n)", {}, "no spread"),
        ("y ~ log(arm)", {}, "not labels such as 'control'"),
        ("y ~ I(arm == 'Drug')", {}, "did you mean 'drug'"),
        ("y ~ factor(centre, levels = 1:2)", {}, "also holds '0'"),
        ("y ~ log(centre)", {}, "log(centre) is infinite in row 0, where centre = 0"),
        ("y ~ I(sqrt(1 - centre) > 0)", {}, "undefined in row 32"),
        ("y ~ factor(n)", {}, "is '20' in every row"),
        ("y ~ I(x * 1e200)", {}, "rescale"),
        ("y ~ I(x * 1e-200)", {}, "rescale"),
        ("y ~ factor(x)", {}, "fit the 48 observations exactly"),
        ("y ~ arm", {"reference": {"arm": "placebo"}}, "no level 'placebo'"),
        ("y ~ centre", {"reference": {"centre": 1}}, "write factor(centre)"),
        ("n ~ x", {}, "is 20 in every row"),
        ("cbind(0 * n, n) ~ x", BINOMIAL, "has no event"),
        ("cured ~ x", {}, "use the binomial family"),
        ("visit ~ x", BINOMIAL, "has 4 levels"),
        ("cured ~ x", BINOMIAL | {"event": "Yes"}, "did you mean 'yes'"),
        ("centre ~ x", BINOMIAL, "is 2 in row 32"),
        ("count / n ~ x", BINOMIAL, "give the trials as weights"),
        ("count ~ x", BINOMIAL | {"weights": "n"}, "events / trials"),
        ("cbind(count, 1 - count) ~ x", BINOMIAL, "second column"),
        ("cbind(count, n) ~ x", BINOMIAL | {"weights": "n"}, "use frequencies"),
        ("cbind(count, n) ~ x", {}, "use the binomial family"),
        ("age ~ x", POISSON, "try the gamma or gaussian family"),
        ("centre ~ x", {"family": "gamma"}, "try the poisson or negbin family"),
        ("count ~ x", POISSON | {"weights": "age"}, "use frequencies"),
        ("y ~ x", {"weights": "x"}, "0 or more"),
        ("y ~ x", {"frequencies": "age"}, "whole number"),
        ("y ~ x", {"weights": [1, 2]}, "has 2 values"),
        ("y ~ x", {"weights": pd.Series(1.0, index=range(48, 0, -1))}, "another index"),
        ("y ~ x", {"zi": "1"}, "family of counts"),
        ("count ~ x", POISSON | {"zi": "~ (1 | subject)"}, "fixed effects and offsets only"),
        ("y ~ (1 | n)", {}, "has the one level '20'"),
        ("y ~ (1 | x)", {}, "cannot be told from the residual"),
        ("y ~ (visit | subject)", {}, "48 random effects for 48 observations"),
        ("y ~ (0 + visit || subject)", {}, "cannot be told from the residual"),
        ("y ~ (x + I(2 * x) | centre)", {}, "I(2 * x) is zero or a combination"),
        ("y ~ (1 | subject) + (1 | subject)", {}, "repeat a random effect"),
        ("y ~ (1 | subject) + (x | subject)", {}, "repeat a random effect"),
        ("y ~ (1 | centre) + (0 + arm | centre)", {}, "repeat a random effect"),
        ("y ~ (1 | subject) + (1 | centre:subject)", {}, "the same groups"),
        ("y ~ (0 | subject)", {}, "has no effects"),
        ("y ~ (x | 1)", {}, "cannot be a grouping factor"),
        ("y ~ factor(x):factor(age):visit", {}, "past 5,000 columns"),
        ("y ~ (factor(x):visit | centre)", {}, "over the limit of 100"),
    ],
)
def test_the_message_names_the_cause(trial, formula, options, message):
    assert message in refusal(formula, trial, **options)


def test_faults_in_the_table(trial):
    assert "have 1 row" in refusal("y ~ x", trial[:1])
    assert "have 0 rows" in refusal("y ~ arm + scale(x)", trial[:0])
    assert "'x' is missing in 48" in refusal("y ~ x", trial.assign(x=None))
    assert "several columns" in refusal("y ~ x", trial.rename(columns={"age": "x"}))
    assert "`dose (mg)`" in refusal("y ~ dose", trial.rename(columns={"x": "dose (mg)"}))
    infinite = trial.assign(x=trial.x.where(trial.index != 7, np.inf))[5:]
    assert "'x' is infinite in row 7" in refusal("y ~ I(x > 0)", infinite)


def test_doubtful_labels_are_refused_only_where_they_are_used(trial):
    data = trial.assign(crp=["<5", *map(str, range(47))], arm=["Drug", *trial.arm[1:]])
    assert "'<5' (row 0)" in refusal("y ~ crp", data)
    assert "'<5' (row 0)" in refusal("log(crp) ~ x", data)
    assert "'Drug'" in refusal("y ~ (1 | arm)", data)
    assert Model("count ~ (1 | crp)", data, "poisson").n_obs == 48
    assert Model("y ~ I(crp == '<5') + I(crp %in% c('1', '2'))", data).n_obs == 48
    assert Model("y ~ as.numeric(crp)", data[1:]).design.fixed.matrix[1, -1] == 46


def test_a_design_past_the_limit_is_refused_before_it_is_allocated():
    rows = np.arange(1_000_000)
    assert "over the limit" in refusal("y ~ factor(g)", {"y": rows, "g": rows % 4000})


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(47), "48 fitted rows"),
        (np.arange(48) - 1, "-1 in element 0"),
        (np.append(np.arange(47), np.inf), "inf in element 47"),
        (np.zeros(48), "0 in every row"),
        (["many"] * 48, "numbers"),
    ],
)
def test_a_new_response_is_checked(trial, y, message):
    with pytest.raises(InputError, match=message):
        Model("count ~ x", trial, "poisson").with_response(y)
