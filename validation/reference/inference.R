# Tests, marginal means and profile intervals by lmerTest, pbkrtest, emmeans and lme4, for the
# models of inference_cases.json. Writes inference.json. From the project's root:
#   Rscript validation/reference/inference.R [DATA SET ...]
suppressMessages({ library(lmerTest); library(emmeans) })
emm_options(msg.interaction = FALSE, cov.keep = "2")
all_levels <- jsonlite::read_json("validation/data/levels.json")

# A fixed 17% of the rows are left out, so that no design is balanced.
unbalanced <- function(name) {
  frame <- read.csv(sprintf("validation/data/%s.csv.gz", name), stringsAsFactors = TRUE)
  for (column in names(all_levels[[name]])) {
    frame[[column]] <- factor(frame[[column]], unlist(all_levels[[name]][[column]]))
  }
  i <- seq_len(nrow(frame))
  droplevels(frame[(i * i * 7 + i * 13) %% 47 >= 8, ])
}

# Estimate, standard error, degrees of freedom, limits and, for a contrast, p.
figures <- function(grid, tested = FALSE, ...) {
  found <- summary(grid, infer = TRUE, type = "response", ...)
  limits <- grep("CL$", names(found), value = TRUE)
  columns <- list(
    estimate = found[[attr(found, "estName")]], se = found$SE, df = found$df,
    lower = found[[limits[1]]], upper = found[[limits[2]]]
  )
  if (tested) c(columns, list(p = found$p.value)) else columns
}

margins <- function(fit, case, ...) {
  spec <- as.formula(paste("~", case$means))
  grid <- emmeans(fit, spec, ...)
  found <- list(means = figures(grid))
  if (case$means != "1") {
    found$pairs <- figures(contrast(grid, "pairwise"), TRUE)
    found$control <- figures(contrast(grid, "trt.vs.ctrl1"), TRUE, adjust = "holm")
  }
  if (!is.null(case$trend)) {
    slopes <- emtrends(fit, spec, var = case$trend, delta.var = 1e-6, ...)
    found$trends <- figures(update(slopes, tran = NULL))
  }
  found
}

tests <- function(fit, case, ddf) {
  terms <- function(type) {
    found <- anova(fit, type = type, ddf = ddf)
    list(num_df = found$NumDF, den_df = found$DenDF, F = found$`F value`, p = found$`Pr(>F)`)
  }
  table <- coef(summary(fit, ddf = ddf))
  c(
    list(table = list(se = table[, 2], df = table[, 3], p = table[, 5]), type2 = terms(2), type3 = terms(3)),
    margins(fit, case, lmer.df = tolower(ddf))
  )
}

# lme4 interpolates a profile by splines, so it is asked for finer steps than its own.
profiled <- function(fit, case) {
  if (is.null(case$profile)) return(NULL)
  which <- if (case$profile == "variances") "theta_"
  limits <- confint(profile(fit, which, optimizer = "nloptwrap", signames = FALSE, delta = 0.25, alphamax = 0.04))
  list(name = rownames(limits), lower = limits[, 1], upper = limits[, 2])
}

results_file <- "validation/reference/inference.json"
wanted <- commandArgs(trailingOnly = TRUE)
kept <- length(wanted) && file.exists(results_file)
results <- if (kept) jsonlite::fromJSON(results_file, simplifyDataFrame = FALSE) else list()
json <- function(x) jsonlite::toJSON(x, digits = I(9), na = "null")
for (case in jsonlite::read_json("validation/reference/inference_cases.json")) {
  if (length(wanted) && !case$data %in% wanted) next
  frame <- unbalanced(case$data)
  formula <- as.formula(case$formula)
  if (is.null(case$family)) {
    control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
    fit <- lmer(formula, frame, control = control)
    found <- list("kenward-roger" = tests(fit, case, "Kenward-Roger"))
    # With a singular matrix, lmerTest's degrees of freedom depend on lme4's own parameters.
    if (is.null(case$boundary)) found$satterthwaite <- tests(fit, case, "Satterthwaite")
    found$profile <- profiled(fit, case)
  } else if (grepl("|", case$formula, fixed = TRUE)) {
    control <- glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-10))
    fit <- glmer(formula, frame, case$family, control = control)
    found <- list(wald = margins(fit, case), profile = profiled(fit, case))
  } else {
    found <- list(wald = margins(glm(formula, case$family, frame, epsilon = 1e-13), case))
  }
  results[[case$data]] <- c(list(rows = nrow(frame)), found)
  lines <- sprintf('"%s": %s', names(results), sapply(results, json))
  writeLines(c("{", paste(lines, collapse = ",\n"), "}"), results_file)
  message(case$data)
}
