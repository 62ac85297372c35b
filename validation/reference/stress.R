# The peers' estimates for the random problems, in the order of glmmkit's table.
# Run by `python -m validation.stress --peers`, which writes the problems to a folder first.
suppressMessages({ library(lme4); library(glmmTMB); library(jsonlite) })
arguments <- commandArgs(TRUE)
problems <- fromJSON(file.path(arguments[1], "problems.json"), simplifyVector = FALSE)

scales <- function(blocks, groupings) {
  unlist(lapply(groupings, function(name) {
    own <- blocks[grepl(paste0("^", name, "(\\.[0-9]+)?$"), names(blocks))]
    c(unlist(lapply(own, attr, "stddev")),
      unlist(lapply(own, function(b) t(attr(b, "correlation"))[upper.tri(b)])))
  }))
}

estimates <- function(problem) {
  data <- read.csv(file.path(arguments[1], paste0(problem$seed, ".csv")))
  formula <- as.formula(sub("(x || g)", "(1 | g) + (0 + x | g)", problem$formula, fixed = TRUE))
  groupings <- intersect(c("g", "top", "h"), all.vars(formula))
  if (problem$family == "gaussian") {
    fit <- lmer(formula, data, REML = problem$reml)
    return(c(fixef(fit), scales(VarCorr(fit), groupings), sigma(fit)))
  }
  family <- switch(problem$family, binomial = binomial(problem$link), poisson = poisson(),
                   negbin = nbinom2(), gamma = Gamma("log"))
  if (problem$family %in% c("binomial", "poisson") && is.null(problem$zi)) {
    fit <- try(glmer(formula, data, family, control = glmerControl(calc.derivs = FALSE)), TRUE)
    if (!inherits(fit, "try-error")) return(c(fixef(fit), scales(VarCorr(fit), groupings)))
  }
  fit <- glmmTMB(formula, data, family, ziformula = if (is.null(problem$zi)) ~0 else ~1, se = FALSE)
  dispersion <- switch(problem$family, negbin = sigma(fit), gamma = 1 / sigma(fit)^2)
  c(fixef(fit)$cond, fixef(fit)$zi, scales(VarCorr(fit)$cond, groupings), dispersion)
}

found <- lapply(problems, function(problem) {
  tryCatch(unname(suppressMessages(suppressWarnings(estimates(problem)))), error = function(e) NA)
})
versions <- lapply(c(lme4 = "lme4", glmmTMB = "glmmTMB"), function(p) format(packageVersion(p)))
output <- gzfile(arguments[2], "w")
writeLines(toJSON(list(versions = versions, estimates = found), digits = NA, na = "null"), output)
close(output)
