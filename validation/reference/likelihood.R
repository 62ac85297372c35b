# Fits the models of cases.json with lme4, glmmTMB, MASS, pscl and stats. Writes their data to
# validation/data and their results to likelihood.json. From the project's root:
#   Rscript validation/reference/likelihood.R [DATA SET ...]
# Needs the packages that cases.json names, and numDeriv and jsonlite.
library(splines)
source("validation/reference/peers.R")

table <- jsonlite::read_json("validation/reference/cases.json")
wanted <- commandArgs(trailingOnly = TRUE)
results_file <- "validation/reference/likelihood.json"
levels_file <- "validation/data/levels.json"
MOST_LEVELS <- 50 # a factor with more is a grouping, and its order does not matter

stored <- function(file) if (length(wanted)) jsonlite::read_json(file) else list()
write_by_line <- function(items, file) {
  json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
  lines <- sprintf('"%s": %s', names(items), sapply(items, json))
  writeLines(c("{", paste(lines, collapse = ",\n"), "}"), file)
}

read_frame <- function(file, levels) {
  frame <- read.csv(file, stringsAsFactors = TRUE)
  for (name in names(levels)) frame[[name]] <- factor(frame[[name]], unlist(levels[[name]]))
  frame
}

# Saves the columns that the models use, and gives the order of their levels.
save_frame <- function(entry, file) {
  found <- new.env()
  data(list = entry$data, package = entry$package, envir = found)
  frame <- as.data.frame(found[[entry$data]])
  if (!is.null(entry$prepare)) frame <- eval(str2lang(entry$prepare))
  texts <- unlist(lapply(entry$models, `[`, c("formula", "zi", "weights", "frequencies")))
  frame <- droplevels(frame[names(frame) %in% unlist(lapply(texts, function(t) all.vars(str2lang(t))))])
  write.csv(frame, gzfile(file, compression = 9), row.names = FALSE)
  lapply(Filter(function(x) is.factor(x) && nlevels(x) <= MOST_LEVELS, frame), levels)
}

results <- stored(results_file)
all_levels <- stored(levels_file)
for (entry in table) {
  if (length(wanted) && !entry$data %in% wanted) next
  if (is.null(entry$example)) {
    file <- sprintf("validation/data/%s.csv.gz", entry$data)
    all_levels[[entry$data]] <- save_frame(entry, file)
    frame <- read_frame(file, all_levels[[entry$data]])
  } else {
    bundled <- jsonlite::read_json("glmmkit/data/bundled/levels.json")[[entry$example]]
    frame <- read_frame(sprintf("glmmkit/data/bundled/%s.csv", entry$example), bundled)
  }
  # The objective "exact" is left to validation/integration.py.
  for (model in entry$models) for (objective in setdiff(unlist(model$objectives), "exact")) {
    name <- paste(c(entry$data, model$tag, objective), collapse = "-")
    results[[name]] <- fit_peer(model, frame, objective)
    message(name, ": ", results[[name]]$peer, " ", format(results[[name]]$loglik, digits = 10))
  }
}
write_by_line(results, results_file)
write_by_line(all_levels, levels_file)

credit <- function(entry) {
  about <- packageDescription(entry$package)
  sprintf("| %s | %s %s | %s | %s |", entry$data, entry$package, about$Version,
          gsub("|", "or", about$License, fixed = TRUE), entry$credit)
}
writeLines(c(
  "# Data for validation", "",
  "These are columns of data sets from R packages, saved by `validation/reference/likelihood.R`.",
  "They stay under their packages' terms. In R, `help(NAME, package = PACKAGE)` gives the full source.",
  "`levels.json` has the order of each factor's levels.", "",
  "| Data set | Package | Package's licence | Source that the package cites |", "|---|---|---|---|",
  sapply(Filter(function(entry) is.null(entry$example), table), credit)
), "validation/data/README.md")
