"""glmm, gpboost and mixedlm, each set up as its fastest exact self."""

import warnings

import numpy as np
import pandas as pd

from validation.benchmarks.workers.serve import serve, warm_time


def _glmm(job: dict, frame: pd.DataFrame):
    import glmm

    family = job["family"].replace("negbin", "negativebinomial")

    def fit(data):
        found = glmm.fit(data, job["formula"], family, satterthwaite=False, anova_test="Wald")
        return found.beta, found.se, found.loglik

    responses = frame.filter(like="replicate").to_numpy(float).T
    if not len(responses):
        return lambda: fit(frame)
    columns = {"x": frame.x.to_numpy(), "g": frame.g.array}
    return lambda: [fit(columns | {"y": y}) for y in responses][0]  # noqa: RUF015


def _gpboost(job: dict, frame: pd.DataFrame):
    """It has no formulas, so it is handed its matrices ready made."""
    import gpboost

    from glmmkit import Model

    design = Model(job["formula"], frame, job["family"]).design
    groups = np.column_stack([grouping.codes for grouping in design.groupings])
    trials = np.array(design.size) if design.size.max() > 1 else None
    likelihood = {
        "binomial": "bernoulli_logit" if trials is None else "binomial_logit",
        "negbin": "negative_binomial",
    }.get(job["family"], job["family"])
    y, x = design.y / design.size, np.array(design.fixed.matrix.T)

    def fit():
        model = gpboost.GPModel(
            likelihood,
            groups,
            weights=trials,
            matrix_inversion_method="cholesky",
            num_parallel_threads=1,
        )
        model.fit(y, x)
        estimate, se = model.get_coef(std_err=True, format_pandas=False)
        return estimate, se, -model.get_current_neg_log_likelihood()

    return fit


def _mixedlm(job: dict, frame: pd.DataFrame):
    import mixedlm

    def fit():
        if job["family"] == "gaussian":
            found = mixedlm.lmer(job["formula"], frame)
        else:
            family = getattr(mixedlm.families, job["family"].title())()
            found = mixedlm.glmer(job["formula"], frame, family)
        return found.beta, np.sqrt(np.diag(found.vcov())), float(found.logLik())

    return fit


def answer(job: dict) -> dict:
    frame = pd.read_pickle(job["pickle"])
    fit = {"glmm": _glmm, "gpboost": _gpboost, "mixedlm": _mixedlm}[job["peer"]](job, frame)
    seconds, (estimate, se, loglik) = warm_time(fit, job["budget"], compiles=False)
    seconds /= max(frame.filter(like="replicate").shape[1], 1)
    return {"seconds": seconds, "estimate": estimate, "se": se, "loglik": loglik}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(answer)
