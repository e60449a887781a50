# Arguments: a CSV of successes and then trials, the components, and the number of starts.
# Prints the CPU seconds and the log-likelihood of each start, with flexmix's defaults.
suppressMessages(library(flexmix))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1], header = FALSE)
d <- ncol(rows) / 2
models <- lapply(seq_len(d), function(j) {
  response <- sprintf("cbind(V%d, V%d - V%d) ~ 1", j, d + j, j)
  FLXMRglm(as.formula(response), family = "binomial")
})
for (seed in seq_len(as.integer(arguments[3]))) {
  set.seed(seed)
  time <- system.time(fit <- flexmix(~1, rows, k = as.integer(arguments[2]), model = models))
  cat(sprintf("%.3f %.6f\n", time[["user.self"]] + time[["sys.self"]], fit@logLik))
}
