# Long runs of plain JAGS (no glm module) on formula models, under glmmkit's default priors.
# From the project's root:  Rscript validation/jags/formulas.R > validation/jags/formulas.json
#
# Nothing here comes from glmmkit: the designs are model.matrix's, and the priors are as the manual
# (docs/gibbs.md) states them. Needs rjags.
suppressMessages(library(rjags))

example <- function(name) read.csv(file.path("glmmkit/data/bundled", paste0(name, ".csv")))

# X = basis %*% triangle, with orthogonal columns of mean square 1.
orthogonal <- function(X) {
  triangle <- chol(crossprod(X) / nrow(X))
  list(basis = X %*% solve(triangle), back = solve(triangle))
}

likelihoods <- list(
  gaussian = "y[i] ~ dnorm(eta[i], pow(sigma, -2))",
  binomial = "y[i] ~ dbin(ilogit(eta[i]), size[i])",
  poisson = "y[i] ~ dpois(exp(eta[i]))",
  negbin = "y[i] ~ dnegbin(theta / (theta + exp(eta[i])), theta)",
  inflated = "excess[i] ~ dbern(ilogit(inprod(W[i, ], zeta)))
              y[i] ~ dpois((1 - excess[i]) * exp(eta[i]))"
)

# Each grouping has an intercept; `slope` adds a correlated slope to the only one.
run <- function(family, y, X, groups = list(), size = NULL, slope = NULL, W = NULL, draws = 1e5) {
  fixed <- orthogonal(X)
  near <- switch(family, gaussian = y, binomial = qlogis((y + 0.5) / (size + 1)), log(y + 0.5))
  unit <- if (family == "gaussian") sqrt(mean((y - mean(y))^2)) else 1
  data <- list(
    y = y, n = length(y), B = fixed$basis, back = fixed$back, p = ncol(X),
    centre = mean(near) * colMeans(fixed$basis),
    wide = if (family == "gaussian") 10 * unit else 5
  )
  half_t <- sprintf("dt(0, %.15g, 3) T(0, )", (if (family == "gaussian") unit else 2.5)^-2)
  lines <- c("for (k in 1:p) { gamma[k] ~ dnorm(centre[k], pow(wide, -2)) }", "beta <- back %*% gamma")
  eta <- "inprod(B[i, ], gamma)"
  watched <- "beta"
  inits <- list()
  if (!is.null(W)) {
    inflation <- orthogonal(W)
    data <- c(data, list(W = inflation$basis, zback = inflation$back, q = ncol(W)))
    lines <- c(lines, "for (k in 1:q) { zeta[k] ~ dnorm(0, pow(2.5, -2)) }", "zi <- zback %*% zeta")
    watched <- c(watched, "zi")
    inits$excess <- 0 * y
  }
  for (g in seq_along(groups)) {
    data[[paste0("g", g)]] <- as.integer(factor(groups[[g]]))
    levels <- max(data[[paste0("g", g)]])
    if (is.null(slope)) {
      lines <- c(lines, sprintf("sd%d ~ %s", g, half_t),
                 sprintf("for (j in 1:%d) { b%d[j] ~ dnorm(0, pow(sd%d, -2)) }", levels, g, g))
      eta <- sprintf("%s + b%d[g%d[i]]", eta, g, g)
      watched <- c(watched, paste0("sd", g))
    } else {
      effects <- orthogonal(cbind(1, slope))
      data <- c(data, list(z = effects$basis[, 2], M = effects$back))
      lines <- c(lines, paste("s1 ~", half_t), paste("s2 ~", half_t), "r ~ dunif(-1, 1)",
        sprintf("for (j in 1:%d) { a[j] ~ dnorm(0, pow(s1, -2))", levels),
        "  b[j] ~ dnorm(r * s2 / s1 * a[j], 1 / (s2^2 * (1 - r^2))) }",
        "S[1, 1] <- s1^2; S[2, 2] <- s2^2; S[1, 2] <- r * s1 * s2; S[2, 1] <- S[1, 2]",
        "V <- M %*% S %*% t(M); sd1 <- sqrt(V[1, 1]); sd2 <- sqrt(V[2, 2])",
        "cor <- V[1, 2] / (sd1 * sd2)")
      eta <- paste(eta, "+ a[g1[i]] + b[g1[i]] * z[i]")
      watched <- c(watched, "sd1", "sd2", "cor")
    }
  }
  data$size <- size
  dispersion <- switch(family, gaussian = "sigma", negbin = "theta")
  lines <- c(lines, switch(family, gaussian = paste("sigma ~", half_t),
                           negbin = "theta ~ dlnorm(0, pow(2.5, -2))"))
  watched <- c(watched, dispersion)
  text <- sprintf("model {\n%s\nfor (i in 1:n) { eta[i] <- %s\n%s }\n}",
                  paste(lines, collapse = "\n"), eta, likelihoods[[family]])
  inits <- c(inits, list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1))
  model <- jags.model(textConnection(text), data, inits, n.adapt = 2000, quiet = TRUE)
  update(model, 3000, progress.bar = "none")
  kept <- as.matrix(coda.samples(model, watched, draws, progress.bar = "none"))
  kept <- kept[, order(match(sub("\\[.*", "", colnames(kept)), watched)), drop = FALSE]
  numbers <- function(x) paste0("[", paste(signif(x, 7), collapse = ", "), "]")
  quantiles <- apply(kept, 2, quantile, c(0.1, 0.9))
  sprintf('{\n  "mean": %s,\n  "sd": %s,\n  "q10": %s,\n  "q90": %s,\n  "ess": %s\n }',
          numbers(colMeans(kept)), numbers(apply(kept, 2, sd)), numbers(quantiles[1, ]),
          numbers(quantiles[2, ]), numbers(round(effectiveSize(kept))))
}

results <- list(
  sleepstudy = with(example("sleepstudy"),
    run("gaussian", Reaction, model.matrix(~Days), list(Subject), slope = Days, draws = 3e5)),
  dyestuff = with(example("dyestuff"),
    run("gaussian", Yield, model.matrix(~ 1, data.frame(Yield)), list(Batch), draws = 1e6)),
  penicillin = with(example("penicillin"),
    run("gaussian", diameter, matrix(1, length(plate)), list(plate, sample), draws = 1e6)),
  cbpp = with(example("cbpp"),
    run("binomial", incidence, model.matrix(~ factor(period)), list(herd), size, draws = 2e5)),
  seeds = with(example("seeds"),
    run("binomial", r, model.matrix(~ x1 * x2), list(plate), n, draws = 3e5)),
  epil = with(example("epil"),
    run("poisson", y, model.matrix(~ lbase * trt + lage + V4),
        list(subject, paste(subject, period)), draws = 1e5)),
  salamanders = with(example("salamanders"),
    run("negbin", count, model.matrix(~cover), list(site), draws = 3e4)),
  biochemists = with(example("biochemists"),
    run("inflated", art, model.matrix(~ kid5 + ment), W = model.matrix(~ment), draws = 3e4))
)
cat("{\n", paste0(' "', names(results), '": ', results, collapse = ",\n"), "\n}\n", sep = "")
