# coda's diagnostics of fixed autoregressive chains, for tests/bayes/test_classic_diagnostics.py.
# Run from the project's root: Rscript validation/reference/coda.R
library(coda)

# Lehmer's generator is exact in doubles, so the test builds the very same chains.
state <- 1
noise <- vapply(1:45000, function(i) qnorm((state <<- (16807 * state) %% 2147483647) / 2147483647), 0)
dim(noise) <- c(5000, 3, 3)
chains <- mcmc.list(lapply(1:3, function(chain) mcmc(sapply(1:3, function(node) {
  as.numeric(stats::filter(noise[, node, chain], c(0, 0.9, 0.5)[node], "recursive")) + (node == 3) * chain / 2
}))))

runs <- lapply(chains, function(chain) raftery.diag(chain)$resmatrix)
jsonlite::write_json(list(
  coda = as.character(packageVersion("coda")),
  gelman = unname(gelman.diag(chains, autoburnin = FALSE, multivariate = FALSE)$psrf),
  geweke = lapply(chains, function(chain) unname(geweke.diag(chain)$z)),
  burnin = lapply(runs, function(run) unname(run[, "M"])),
  total = lapply(runs, function(run) unname(run[, "N"])),
  independent = runs[[1]][1, "Nmin"]
), "tests/bayes/coda.json", digits = 10, auto_unbox = TRUE)
