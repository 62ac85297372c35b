# Regenerates the data of glmmkit/bayes/examples. From the project's root:
#   Rscript validation/reference/bugs_examples.R
# Needs MASS, nimble and jsonlite.

classic <- function(name) {
  found <- new.env(parent = baseenv())
  file <- file.path("classic-bugs", "vol1", name, paste0(name, "-data.R"))
  sys.source(system.file(file, package = "nimble", mustWork = TRUE), found)
  found
}

examples <- list(
  descriptive = with(MASS::birthwt, list(babies = length(bwt), weight = bwt / 1000)),
  regression = with(MASS::cats, list(cats = length(Bwt), body = Bwt, heart = Hwt)),
  stackloss = list(days = length(stack.loss), X = unname(stack.x), loss = stack.loss),
  seeds = with(classic("seeds"), list(plates = N, germinated = r, sown = n, variety = x1, extract = x2)),
  dyes = with(classic("dyes"), list(batches = BATCHES, samples = SAMPLES, yield = y)),
  rats = with(classic("rats"), list(rats = N, weeks = T, age = x, weight = Y)),
  equiv = with(classic("equiv"), list(subjects = N, sequence = group, response = Y)),
  pumps = with(classic("pump"), list(pumps = N, hours = t, failures = x)),
  blockers = with(classic("blocker"), list(trials = Num, deaths = cbind(rc, rt), patients = cbind(nc, nt))),
  # Rubin (1981), Journal of Educational Statistics 6, 377-401, rounded as is customary.
  schools = list(
    schools = 8, estimate = c(28, 8, -3, 7, -1, 1, 18, 12), se = c(15, 10, 16, 11, 9, 11, 10, 18)
  )
)
for (name in names(examples)) {
  file <- file.path("glmmkit", "bayes", "examples", paste0(name, ".json"))
  jsonlite::write_json(examples[[name]], file, auto_unbox = TRUE, digits = NA)
}
