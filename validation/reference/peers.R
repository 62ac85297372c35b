# One fit by a peer, as likelihood.R records it. Every peer is held to a tight tolerance, so that a
# difference from glmmkit is not the peer's stopping rule. Standard errors are those of generalised
# least squares for Gaussian fixed effects, and otherwise of the joint observed information.

version_of <- function(package, call) sprintf("%s::%s %s", package, call, packageVersion(package))

# `natural` maps the peer's parameters to named estimates; the delta method gives their errors.
record <- function(peer, loglik, par, covariance, natural) {
  estimate <- natural(par)
  slopes <- numDeriv::jacobian(natural, par)
  se <- sqrt(diag(slopes %*% covariance %*% t(slopes)))
  list(peer = peer, loglik = as.numeric(loglik), estimate = as.list(estimate),
       se = as.list(setNames(se, names(estimate))))
}

# The Hessian by Richardson extrapolation, in steps of a tenth of a rough standard error.
whitened <- function(f, par, rough) {
  root <- t(chol(rough))
  at <- function(u) f(par + drop(root %*% u))
  steps <- list(eps = 0.1, r = 3)
  inverse <- solve(numDeriv::hessian(at, 0 * par, method.args = steps))
  gradient <- numDeriv::grad(at, 0 * par, method.args = steps)
  list(covariance = root %*% inverse %*% t(root), step = -drop(root %*% inverse %*% gradient))
}

spreads <- function(effects, sds, correlations) {
  out <- c()
  for (k in seq_along(effects)) {
    terms <- effects[[k]]
    group <- names(effects)[k]
    out[sprintf("sd(%s|%s)", terms, group)] <- sds[[k]]
    for (i in seq_along(terms)) for (j in seq_len(i - 1)) {
      out[sprintf("cor(%s,%s|%s)", terms[j], terms[i], group)] <- correlations[[k]][i, j]
    }
  }
  out
}

lme4_spreads <- function(fit, theta, sigma) {
  effects <- lme4::getME(fit, "cnms")
  sizes <- lengths(effects)
  covariances <- Map(function(size, entries) {
    root <- matrix(0, size, size)
    root[lower.tri(root, diag = TRUE)] <- entries
    tcrossprod(sigma * root)
  }, sizes, split(theta, rep(seq_along(sizes), sizes * (sizes + 1) / 2)))
  sds <- lapply(covariances, function(v) sqrt(diag(v)))
  spreads(effects, sds, Map(function(v, sd) v / outer(sd, sd), covariances, sds))
}

TIGHT <- list(rhobeg = 0.02, rhoend = 1e-10, maxfun = 1e5)

by_lmer <- function(call, reml) {
  control <- lme4::lmerControl(optimizer = "bobyqa", optCtrl = TIGHT, calc.derivs = FALSE)
  fit <- suppressMessages(do.call(lme4::lmer, c(call, list(REML = reml, control = control))))
  beta <- lme4::fixef(fit)
  par <- c(lme4::getME(fit, "theta"), sigma(fit))
  # The errors of the variance parameters serve only as a yardstick. A boundary fit has none.
  covariance <- matrix(NA, length(par), length(par))
  if (!lme4::isSingular(fit)) covariance <- lmerTest::as_lmerModLmerTest(fit)@vcov_varpar
  natural <- function(p) c(lme4_spreads(fit, head(p, -1), tail(p, 1)), sigma = unname(tail(p, 1)))
  result <- record(version_of("lme4", "lmer"), logLik(fit), par, covariance, natural)
  result$estimate <- c(as.list(beta), result$estimate)
  result$se <- c(as.list(sqrt(diag(as.matrix(vcov(fit))))), result$se)
  result
}

by_lm <- function(call, reml) {
  fit <- do.call(lm, call)
  df <- if (reml) fit$df.residual else nobs(fit)
  sigma <- sqrt(deviance(fit) / df)
  list(peer = version_of("stats", "lm"), loglik = as.numeric(logLik(fit, REML = reml)),
       estimate = as.list(c(coef(fit), sigma = sigma)),
       se = as.list(c(sigma * sqrt(diag(summary(fit)$cov.unscaled)), sigma = sigma / sqrt(2 * df))))
}

by_glmer <- function(call, nodes) {
  call$nAGQ <- nodes
  call$control <- lme4::glmerControl(optimizer = "bobyqa", optCtrl = TIGHT, tolPwrss = 1e-13)
  fit <- do.call(lme4::glmer, call)
  deviance_at <- do.call(lme4::glmer, c(call, devFunOnly = TRUE))
  # With several nodes, glmer's log-likelihood is relative to the saturated model: add that back.
  y <- lme4::getME(fit, "y")
  trials <- weights(fit)
  saturated <- sum(switch(call$family$family,
    poisson = dpois(y, y, log = TRUE),
    binomial = dbinom(round(y * trials), trials, y, log = TRUE)
  ))
  minus_loglik <- function(p) deviance_at(p) / 2 - saturated
  par <- c(lme4::getME(fit, "theta"), lme4::fixef(fit))
  local <- whitened(minus_loglik, par, solve(fit@optinfo$derivs$Hessian / 2))
  par <- par + local$step
  natural <- function(p) c(p[-1], lme4_spreads(fit, p[1], 1))
  record(version_of("lme4", "glmer"), -minus_loglik(par), par, local$covariance, natural)
}

DISPERSIONS <- c(nbinom2 = "theta", Gamma = "shape")

by_glmmtmb <- function(call, zi) {
  fit <- do.call(glmmTMB::glmmTMB, c(call, list(ziformula = if (is.null(zi)) ~0 else zi)))
  objective <- fit$obj
  par <- fit$fit$par
  kind <- names(par)
  # nlminb stops early, so finish with Newton steps on the exact gradient.
  root <- t(chol(vcov(fit, full = TRUE)))
  for (step in 1:3) {
    gradient <- function(u) drop(objective$gr(par + drop(root %*% u)) %*% root)
    hessian <- numDeriv::jacobian(gradient, 0 * par, method.args = list(eps = 0.01, r = 2))
    inverse <- solve((hessian + t(hessian)) / 2)
    par <- par - drop(root %*% inverse %*% gradient(0 * par))
  }
  stopifnot(max(abs(gradient(0 * par))) < 1e-4)
  loglik <- -objective$fn(par)
  full <- objective$env$last.par
  coefficients <- glmmTMB::fixef(fit)
  natural <- function(p) {
    full[names(full) == "theta"] <- p[kind == "theta"]
    reported <- objective$report(full)
    c(setNames(p[kind == "beta"], names(coefficients$cond)),
      setNames(p[kind == "betazi"], sprintf("zi~%s", names(coefficients$zi))),
      spreads(fit$modelInfo$reTrms$cond$cnms, reported$sd, reported$corr),
      setNames(exp(p[kind == "betadisp"]), na.omit(DISPERSIONS[call$family$family])))
  }
  record(version_of("glmmTMB", "glmmTMB"), loglik, par, root %*% inverse %*% t(root), natural)
}

by_zeroinfl <- function(call, zi) {
  negbin <- call$family$family == "nbinom2"
  formula <- as.formula(paste(deparse1(call$formula), "|", deparse1(zi[[2]])))
  fit <- pscl::zeroinfl(formula, call$data, dist = if (negbin) "negbin" else "poisson",
                        x = TRUE, reltol = 1e-16)
  count <- seq_len(ncol(fit$x$count))
  zero <- length(count) + seq_len(ncol(fit$x$zero))
  minus_loglik <- function(p) {
    mean <- exp(fit$x$count %*% p[count])
    excess <- plogis(fit$x$zero %*% p[zero])
    mass <- if (negbin) dnbinom(fit$y, exp(tail(p, 1)), mu = mean) else dpois(fit$y, mean)
    -sum(log(excess * (fit$y == 0) + (1 - excess) * mass))
  }
  par <- fit$optim$par
  names <- c(colnames(fit$x$count), sprintf("zi~%s", colnames(fit$x$zero)), if (negbin) "theta")
  natural <- function(p) setNames(c(p[c(count, zero)], exp(p[-c(count, zero)])), names)
  # pscl differences its gradient in steps of 0.001 whatever the units, which costs it digits.
  covariance <- whitened(minus_loglik, par, solve(-fit$optim$hessian))$covariance
  record(version_of("pscl", "zeroinfl"), logLik(fit), par, covariance, natural)
}

# glm's own errors use the expected information, and glm.nb's hold theta fixed. The observed
# information is therefore taken from R's densities, at the peer's estimates.
by_glm <- function(call) {
  family <- call$family
  call$control <- glm.control(epsilon = 1e-14, maxit = 200)
  peer <- version_of("stats", "glm")
  dispersion <- c()
  if (family$family == "nbinom2") {
    call$family <- NULL
    call$control$epsilon <- 1e-12
    fit <- do.call(MASS::glm.nb, call)
    peer <- version_of("MASS", "glm.nb")
    dispersion <- c(theta = fit$theta)
  } else {
    fit <- do.call(glm, call)
    if (family$family == "Gamma") dispersion <- c(shape = MASS::gamma.shape(fit, 100, 1e-12)$alpha)
  }
  columns <- model.matrix(fit)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  minus_loglik <- function(p) {
    mean <- family$linkinv(drop(columns %*% p[seq_len(ncol(columns))]) + offset)
    -sum(switch(family$family,
      binomial = dbinom(round(fit$y * fit$prior.weights), fit$prior.weights, mean, log = TRUE),
      poisson = dpois(fit$y, mean, log = TRUE),
      nbinom2 = dnbinom(fit$y, tail(p, 1), mu = mean, log = TRUE),
      Gamma = dgamma(fit$y, tail(p, 1), tail(p, 1) / mean, log = TRUE)
    ))
  }
  par <- c(coef(fit), dispersion)
  rough <- as.matrix(Matrix::bdiag(vcov(fit), diag((dispersion / 10)^2, length(dispersion))))
  # For the gamma family, logLik() is not at the maximum-likelihood shape.
  loglik <- if (family$family == "Gamma") -minus_loglik(par) else logLik(fit)
  record(peer, loglik, par, whitened(minus_loglik, par, rough)$covariance, identity)
}

fit_peer <- function(model, frame, objective) {
  call <- list(formula = as.formula(model$formula), data = frame)
  random <- grepl("|", model$formula, fixed = TRUE)
  if (!is.null(model$weights)) call$weights <- eval(str2lang(model$weights), frame)
  if (!is.null(model$frequencies)) call$data <- frame[rep(seq_len(nrow(frame)), frame[[model$frequencies]]), ]
  if (is.null(model$family)) return((if (random) by_lmer else by_lm)(call, objective == "reml"))
  call$family <- switch(model$family,
    binomial = binomial(c(model$link, "logit")[1]), poisson = poisson(),
    negbin = glmmTMB::nbinom2(), gamma = Gamma("log")
  )
  zi <- if (!is.null(model$zi)) as.formula(model$zi)
  switch(objective,
    laplace = by_glmmtmb(call, zi),
    quadrature25 = by_glmer(call, 25),
    ml = if (is.null(zi)) by_glm(call) else by_zeroinfl(call, zi)
  )
}
