"""Type II and III tests of a model's terms (Goodnight 1978), and tests that users write.

A term's hypothesis is found in the design with a column for every level, so that no coding enters.
That design is XM, and a contrast c of the fitted coefficients is c'M in it.
"""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmmkit.arrays import Bools, Floats, Ints
from glmmkit.errors import InputError, suggestion
from glmmkit.inference.covariates import Covariates
from glmmkit.inference.hypotheses import Wald, tail_of, titled
from glmmkit.model.coding import CodedTerm, Coding, build_matrix
from glmmkit.model.model import Model


def _every_level(model: Model, covariates: Covariates) -> tuple[Floats, list[Ints]]:
    """M, and each term's columns in it, those of a treatment coding first."""
    coding, columns, _ = covariates.predictors[0]
    values, n = covariates.values(coding.predictor.variables), model.n_obs
    start, terms, places = int(coding.predictor.intercept), [], []
    for name, parts, _, _ in coding.terms:
        whole = tuple((position, width + skip, 0) for position, width, skip in parts)
        stop = start + prod(width for _, width, _ in whole)
        levels = np.indices([width for _, width, _ in whole[::-1]]).reshape(len(whole), -1)[::-1]
        skipped = (levels < np.array([[skip] for _, _, skip in parts])).any(axis=0)
        terms.append(CodedTerm(name, whole, start, stop))
        places.append(start + np.argsort(skipped, kind="stable"))
        start = stop
    full = build_matrix(
        Coding(coding.predictor, coding.shapes, tuple(terms), ("",) * start), values, n
    )
    mixing = np.linalg.solve(columns.triangle, columns.basis @ full.T / n)
    size = np.outer(1 / np.linalg.norm(columns.triangle, axis=0), np.linalg.norm(full, axis=1))
    return np.where(
        np.abs(mixing - np.rint(mixing)) < 1e-7 * size / n**0.5, np.rint(mixing), mixing
    ), places


def _sweep(vectors: Floats, tolerance: float = 1e-8) -> tuple[Floats, Bools]:
    """Gram-Schmidt on rows: each less its part in the earlier ones, and which have any left."""
    left, kept = vectors.copy(), np.zeros(len(vectors), dtype=bool)
    for j, size in enumerate(np.linalg.norm(vectors, axis=1)):
        if np.linalg.norm(left[j]) > tolerance * size:
            kept[j] = True
            left[j + 1 :] -= np.outer(left[j + 1 :] @ left[j], left[j] / (left[j] @ left[j]))
    return left, kept


def _null(matrix: Floats) -> Floats:
    """Orthonormal rows c with c'matrix = 0."""
    vectors, values, _ = np.linalg.svd(matrix)
    return vectors.T[np.count_nonzero(values > 1e-9) :]


def _type_two(mixing: Floats, own: Ints, others: Ints, root: Floats) -> Floats:
    """The term's part of the fit after the `others`, in the metric root'root."""
    left, kept = _sweep((root @ mixing[:, np.concatenate([others, own])]).T)
    left = left[len(others) :][kept[len(others) :]]
    return (left / np.square(left).sum(axis=1, keepdims=True)) @ root


def _type_three(mixing: Floats, own: Ints, others: Ints) -> np.ndarray:
    """Free of the `others`, and orthogonal to the hypotheses of the terms that contain this one."""
    free = _null(mixing[:, others])
    higher = _null(free @ mixing[:, own]) @ free @ mixing
    if len(higher):
        free = _null(free @ mixing @ np.linalg.qr(higher.T)[0]) @ free
    on_own = free @ mixing[:, own]
    on_own[np.abs(on_own) < 1e-11] = 0.0
    return np.linalg.solve(on_own[:, _sweep(on_own.T)[1]], free) if len(free) else free


def term_tests(model: Model, wald: Wald, kind: int) -> pd.DataFrame:
    if kind not in (2, 3):
        raise InputError(f"the type of the tests is 2 or 3, not {kind!r}")
    covariates = Covariates(model)
    coding, columns = covariates.predictors[0].coding, model.design.fixed
    mixing, places = _every_level(model, covariates)
    mixing = mixing[covariates.absorbed :]
    terms = [set(term) for term in coding.predictor.terms]
    numeric = {j for j, shape in enumerate(coding.shapes) if not isinstance(shape, tuple)}
    count, root = len(mixing), columns.triangle
    if model.family.name != "gaussian" and wald.blind is None and np.isinf(wald.freedom):
        root = np.linalg.inv(np.linalg.cholesky(wald.covariance[:count, :count]))
    rows = []
    for term, own in zip(terms, places, strict=True):
        above = [
            p for t, p in zip(terms, places, strict=True) if term <= t and not (t - term) & numeric
        ]
        others = np.setdiff1d(np.arange(mixing.shape[1]), np.concatenate(above))
        # The types agree on a term that no other contains, but Satterthwaite's df feels the rows
        # that state the hypothesis. These give the df of lmerTest.
        if (kind == 2 and len(above) > 1) or len(terms) == 1:
            contrasts = _type_two(mixing, own, others, root)
        else:
            contrasts = _type_three(mixing, own, others)
        rows.append(wald.joint(np.pad(contrasts, ((0, 0), (0, len(wald.estimate) - count)))))
    index = pd.Index([term.name for term in coding.terms], name="term")
    table = _as_chi_square(pd.DataFrame(rows, index, ["num_df", "den_df", "F", "p"]), wald)
    at_zero = {j for t in terms for u in terms if t < u for j in (u - t) & numeric}
    zeros = " and ".join(f"{coding.predictor.variables[j].label} = 0" for j in sorted(at_zero))
    return titled(
        table,
        f"Type {'I' * kind} tests ({wald.description})",
        f"A term that interacts with a covariate is tested at {zeros}." * bool(zeros),
        "With zero inflation, these test the count part only." * bool(model.design.zi),
        "A blank test cannot be made on these data." * bool(table.p.isna().any()),
    )


def _as_chi_square(table: pd.DataFrame, wald: Wald) -> pd.DataFrame:
    if type(wald) is not Wald or np.isfinite(wald.freedom):
        return table
    return pd.DataFrame({"num_df": table.num_df, "chi2": table.F * table.num_df, "p": table.p})


_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_hypothesis(text: str, names: Sequence[str]) -> Floats:
    """A row (c, -d) for each equation c'β = d in "a = b, 2 * c - d / 3 = 1"."""
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    term = re.compile(
        rf"\s*([-+]?)\s*(?:(?:({_NUMBER})\s*\*?\s*)?({known})|({_NUMBER}))"
        rf"(?:\s*/\s*({_NUMBER}))?\s*(?=[-+=,;]|$)"
    )
    rows, side, at = [np.zeros(len(names) + 1)], 1.0, 0
    while True:
        if not (found := term.match(text, at)) or not float(found[5] or 1):
            word = re.split("[-+=,;*/]", text[at:].lstrip(" +-") or " ")[0].strip()
            raise InputError(
                f"the hypothesis cannot be read at {word!r}; {suggestion(word, names)}"
            )
        sign, times, name, constant, over = found.groups()
        amount = float(sign + (times or constant or "1")) / float(over or 1)
        rows[-1][names.index(name) if name else -1] += side * amount
        at = found.end()
        if at == len(text):
            return np.array(rows)
        if text[at] == "=":
            if side < 0:
                raise InputError("write one = in each equation, and commas between equations")
            side, at = -1.0, at + 1 + text.startswith("==", at)
        elif text[at] in ",;":
            rows.append(np.zeros(len(names) + 1))
            side, at = 1.0, at + 1


def hypothesis_test(
    design_names: list[str], wald: Wald, draws: Floats | None, hypothesis: Any, level: float
) -> pd.DataFrame:
    """One equation gives the difference of its sides, with an interval; several, a joint test."""
    if isinstance(hypothesis, str):
        rows, label = read_hypothesis(hypothesis, design_names), hypothesis
    else:
        try:
            matrix = np.atleast_2d(np.asarray(hypothesis, dtype=float))
        except (TypeError, ValueError):
            matrix = np.empty((0, 0))
        if matrix.shape[1:] != (len(design_names),) or not np.isfinite(matrix).all():
            raise InputError(f"a hypothesis is text, or rows of {len(design_names)} numbers")
        rows, label = np.pad(matrix, ((0, 0), (0, 1))), "Lβ = 0"
    independent = _sweep(rows[:, :-1])[1]
    if not independent.any() or _sweep(rows)[1].sum() > independent.sum():
        raise InputError("the hypothesis names no coefficient, or contradicts itself")
    contrasts, null = rows[independent, :-1], -rows[independent, -1]
    index, tail = pd.Index([label], name="hypothesis"), tail_of(level)
    if draws is not None:
        if len(contrasts) > 1:
            raise InputError("a Gibbs fit has no joint test; give one equation at a time")
        columns = posterior_columns(draws @ contrasts.T - null, tail)
        return titled(pd.DataFrame(columns, index), "The left side less the right (posterior)")
    if len(contrasts) > 1:
        table = _as_chi_square(pd.DataFrame([wald.joint(contrasts, null)], index), wald)
        return titled(table, f"Joint test ({wald.description})")
    columns = wald_columns(wald, contrasts @ wald.estimate - null, contrasts, tail)
    return titled(
        pd.DataFrame(columns, index), f"The left side less the right ({wald.description})"
    )


def wald_columns(wald: Wald, estimate: Floats, gradient: Floats, tail: float) -> dict[str, Floats]:
    """A t or z test and interval for each estimate, whose `gradient` in β is a row."""
    se, df = wald.se(gradient), wald.df(gradient)
    estimate, reach = np.where(np.isnan(se), np.nan, estimate), special.stdtrit(df, 1 - tail) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / se
    return {
        "estimate": estimate,
        "se": se,
        **({} if np.isinf(df).all() else {"df": df}),
        "lower": estimate - reach,
        "upper": estimate + reach,
        "statistic": statistic,
        "p": 2 * special.stdtr(df, -np.abs(statistic)),
    }


def posterior_columns(draws: Floats, tail: float) -> dict[str, Floats]:
    """From (draws, quantities)."""
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
    mean = draws.mean(axis=0)
    positive = np.where(np.isnan(mean), np.nan, (draws > 0).mean(axis=0))
    sd = draws.std(axis=0, ddof=min(len(draws) - 1, 1))
    return {"estimate": mean, "se": sd, "lower": lower, "upper": upper, "prob_above": positive}
