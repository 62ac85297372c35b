# Regenerates glmmkit/data/bundled from R packages. From the project's root:
#   Rscript validation/reference/examples.R
# Needs lme4 (1.1-38 or later), MASS, glmmTMB, pscl, mlmRev, nimble, nlme, survival, metadat and jsonlite.

from_package <- function(name, package) {
  found <- new.env()
  data(list = name, package = package, envir = found)
  found[[name]]
}

classic_bugs <- function(file) {
  found <- new.env()
  sys.source(system.file("classic-bugs", file, package = "nimble", mustWork = TRUE), found)
  found
}

phases <- c("before", "after")
examples <- list(
  sleepstudy = from_package("sleepstudy", "lme4"),
  dyestuff = from_package("Dyestuff", "lme4"),
  penicillin = from_package("Penicillin", "lme4"),
  cbpp = from_package("cbpp", "lme4"),
  epil = from_package("epil", "MASS"),
  seeds = with(classic_bugs("vol1/seeds/seeds-data.R"), data.frame(plate = 1:N, r, n, x1, x2)),
  toenail = from_package("toenail", "lme4"),
  grouseticks = from_package("grouseticks", "lme4"),
  salamanders = from_package("Salamanders", "glmmTMB"),
  salamander_matings = from_package("salamander", "lme4"),
  owls = from_package("Owls", "glmmTMB"),
  biochemists = from_package("bioChemists", "pscl"),
  hearts = with(classic_bugs("vol2/hearts/hearts-data.R"), data.frame(
    patient = rep(1:N, each = 2), phase = factor(rep(phases, N), phases), count = c(rbind(x, y))
  )),
  contraception = from_package("Contraception", "mlmRev"),
  orthodont = transform(as.data.frame(from_package("Orthodont", "nlme")), Subject = factor(as.character(Subject))),
  lung = survival::lung,
  bcg = transform(from_package("dat.bcg", "metadat"), study = paste(author, year), author = NULL),
  # The source holds logarithms. Its sequence 1 takes the test tablet first.
  crossover = with(classic_bugs("vol1/equiv/equiv-data.R"), {
    order <- factor(ifelse(group == 1, "TR", "RT"))
    frame <- data.frame(subject = rep(1:N, each = 2), sequence = rep(order, each = 2), period = 1:2)
    transform(frame, treatment = factor(substring(sequence, period, period)), response = exp(c(t(Y))))
  })
)

folder <- file.path("glmmkit", "data", "bundled")
for (name in names(examples)) {
  write.csv(examples[[name]], file.path(folder, paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}
factor_levels <- lapply(examples, function(frame) lapply(Filter(is.factor, frame), levels))
jsonlite::write_json(factor_levels, file.path(folder, "levels.json"))
