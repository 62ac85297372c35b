"""The parameter table: estimates with their standard errors, intervals and tests."""

import numpy as np
import pandas as pd
from scipy import special

from glmmkit.arrays import Floats
from glmmkit.inference.hypotheses import Wald
from glmmkit.model.design import Design, Parameter
from glmmkit.model.estimates import Estimates


def parameter_table(
    design: Design, estimates: Estimates, wald: Wald, own: dict[str, Floats], tail: float = 0.025
) -> pd.DataFrame:
    """Wald's intervals, on the log scale for a scale and on Fisher's z for a correlation.

    The columns in `own` replace or add to these, wherever they are not NaN.
    """
    values, count = estimates.values(), len(estimates.coefficients)
    se = np.sqrt(estimates.covariance().diagonal())
    columns = {"estimate": values, "se": se}
    if estimates.draws is None:
        se[:count] = np.where(np.isnan(se[:count]), np.nan, np.sqrt(wald.covariance.diagonal()))
        df = np.full(len(values), np.inf)
        df[:count] = wald.df(np.eye(count))
        is_correlation = np.array([parameter.kind == "cor" for parameter in design.parameters])
        is_coefficient = np.arange(len(values)) < count
        with np.errstate(all="ignore"):
            for name, sign in (("lower", -1), ("upper", 1)):
                reach = sign * special.stdtrit(df, 1 - tail) * se
                correlation = np.tanh(np.arctanh(values) + reach / (1 - values**2))
                scale = np.where(is_correlation, correlation, values * np.exp(reach / values))
                columns[name] = np.where(is_coefficient, values + reach, scale)
            statistic = np.where(is_coefficient, values / se, np.nan)
        if not np.isinf(df).all():
            columns["df"] = np.where(is_coefficient, df, np.nan)
        columns |= {"statistic": statistic, "p": 2 * special.stdtr(df, -np.abs(statistic))}
    for name, column in own.items():
        columns[name] = np.where(np.isnan(column), columns.get(name, np.nan), column)
    labels = {field: [getattr(p, field) for p in design.parameters] for field in Parameter._fields}
    index = pd.Index(labels.pop("name"), name="name")
    described = {name: pd.Series(text, index, dtype=object) for name, text in labels.items()}
    return pd.DataFrame(described | columns, index)
