# Writes tests/model/formulas.json: R's model matrices, for fitted and for new data, and lme4's
# random terms. Run from the repository's root: Rscript validation/reference/formulas.R
suppressMessages({
  library(splines)
  library(lme4)
})
set.seed(1)
table_of <- function(n, spread) {
  data.frame(
    y = round(rnorm(n), 2), x = round(rnorm(n, 5, spread), 2), z = round(runif(n, 1, 9), 2),
    k = sample(rep_len(0:3, n)), tied = sample(rep_len(c(0, 0, 0, 0, 1, 2, 3.5, 7), n)),
    a = factor(sample(rep_len(c("low", "mid", "high"), n)), c("low", "mid", "high")),
    b = sample(rep_len(c("no", "yes"), n)), c = sample(rep_len(c("p", "q", "r"), n)),
    flag = sample(rep_len(c(TRUE, FALSE), n)), `my dose` = round(runif(n), 2), check.names = FALSE
  )
}
fitted <- table_of(24, 1)
fitted$y[5] <- NA
new <- table_of(4, 4)
new$x <- c(0.5, 4.9, 5.3, 11)

written <- c(
  "1", "x", "0 + x", "x - 1", "-1 + a", "0 + x + a + b", "a + b - 1 + 1", "x - 0", "a * b", "b:a",
  "a + a:b", "a:b + b", "0 + a:b", "0 + x:a + b", "x:a", "x:a + x:b", "x * a", "a/b", "a/b/c",
  "a/(b + x)", "(a + b)/x", "a + b %in% a", "x %in% (a + b)", "(a + b + x)^2", "(a + b + x)^3",
  "(a + b + x + z)^2 - a:b", "a * b * x - a:b:x", "a:b:x + a:b", "x^2", "z:x + x + z", "x - x + z * x",
  "a:b + a:c", "x - (z - 1)", ". - `my dose` - tied", "(. - a - b - c - k - tied)^2", "`my dose` * b",
  "flag", "0 + flag", "flag:x", "I(x^2) + x", "I(k^2)", "I(-x^2)", "I(2^-k)", "I((x - 5)/2 * z)",
  "I(x - z - 1)", "I(k %% 2) + I(k %/% 2)", "I(x * 1e5) + I(z * 0.0001) + I(k * 1234.5)",
  "I(x > 5)", "I(x > 5 & z <= 4 | !flag)", "I(a == 'mid')", "I(a != \"mid\"):x", "I((k > 1) * x)",
  "I(c %in% c('p', 'r'))", "I(k %in% 1:2)", "factor(k)", "as.factor(k):x", "factor(tied)",
  "factor(k, levels = c(3, 1, 2, 0))", "factor(k, 0:3, c('none', 'some', 'some', 'all'))",
  "relevel(a, 'high')", "relevel(factor(k), ref = '2')", "relevel(factor(k), ref = 2)",
  "ifelse(x > 5, z, 0)", "ifelse(k > 1, 'many', 'few')", "as.numeric(a)", "as.numeric(flag)",
  "as.numeric(as.character(factor(k)))", "log(z) + log2(z + 1) + log10(z + 2) + log1p(k)",
  "log(z, 3) + log(x, base = 2)", "sqrt(z) + exp(-x) + abs(x - 5)", "sin(2 * pi * z/12) + cos(z)",
  "pmin(x, 5) + pmax(z - 4, 0)", "floor(x) + ceiling(z)", "cbind(x + 1, z + 1)",
  "scale(x)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)", "scale(x, center = 2, scale = 3)",
  "scale(log(z)) * b", "poly(x, 1)", "poly(x, 2)", "poly(x, degree = 5)", "poly(x, 2):b",
  "poly(x, 2) * poly(z, 2)", "poly(x, 3, raw = TRUE)", "poly(x, 2, raw = T)", "ns(x)", "ns(x, 2)",
  "ns(x, df = 4)", "ns(x, 7)", "0 + ns(x, 3, intercept = TRUE)", "ns(x, knots = c(4.5, 5.5))",
  "ns(x, 3, Boundary.knots = c(4, 6))", "ns(tied, 3)", "splines::ns(z, 3):b", "bs(x)", "bs(x, 5)",
  "bs(x, df = 4, degree = 2)", "bs(x, knots = 5, degree = 1)", "0 + bs(x, 5, intercept = TRUE)",
  "bs(x, knots = c(4.5, 5), Boundary.knots = c(0, 10))", "bs(tied, 5)",
  "x + offset(log(z))", "offset(z) + offset(k) + a"
)
# Random formulas try the algebra and the marginality rule where nobody thought to.
random_terms <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(c("a", "b", "flag", "x", "z"), 1))
  operator <- sample(c("+", "-", "*", ":", "/", "%in%", "^"), 1, prob = c(5, 1, 2, 3, 2, 1, 1))
  right <- if (operator == "^") "2" else random_terms(depth - 1)
  if (operator == "-") return(sprintf("(%s + c - %s)", random_terms(depth - 1), right))
  sprintf("(%s %s %s)", random_terms(depth - 1), operator, right)
}
generated <- replicate(150, paste(random_terms(3), sample(c("", "- 1"), 1)))

matrices <- function(right, values) {
  frame <- model.frame(as.formula(paste("y ~", right)), fitted)
  layout <- delete.response(terms(frame))
  columns <- model.matrix(layout, frame)
  case <- list(formula = right, terms = I(labels(layout)), names = I(colnames(columns)))
  if (!values) return(case)
  new_frame <- suppressWarnings(model.frame(layout, new, xlev = .getXlevels(layout, frame)))
  # Four fitted rows are enough: a transform's knots and moments depend on all of them.
  c(case, list(
    fitted = t(columns[1:4, , drop = FALSE]), new = t(model.matrix(layout, new_frame)),
    new_offset = model.offset(new_frame)
  ))
}
random <- function(right) {
  lenient <- lmerControl(check.nobs.vs.nRE = "ignore")
  parts <- lFormula(as.formula(paste("y ~", right)), fitted, control = lenient)$reTrms
  list(formula = right, effects = lapply(parts$cnms, I), groups = lapply(parts$flist, as.character))
}
cases <- c(lapply(written, matrices, TRUE), lapply(generated, matrices, FALSE))
grouped <- lapply(c(
  "(1 | a)", "(x | a)", "(0 + x | a)", "(x - 1 | k)", "(b * x | a)", "(0 + b | a)", "(1 | a/b)",
  "(1 | a/b/c)", "(1 | a:b)", "(1 | (a:b)/c)", "(1 | a) + (log(z) | c)", "(poly(x, 2) | b)"
), random)

json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(12), null = "null", na = "null", dataframe = "columns")
lines <- function(items) paste0("[\n", paste(sapply(items, json), collapse = ",\n"), "]")
cat(sprintf(
  '{"source": "%s, lme4 %s",\n"fitted": %s,\n"new": %s,\n"fixed": %s,\n"random": %s}\n',
  R.version.string, packageVersion("lme4"), json(fitted), json(new), lines(cases), lines(grouped)
), file = "tests/model/formulas.json")
