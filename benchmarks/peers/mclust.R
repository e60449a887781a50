# Arguments: a file of float64 with the samples and then the means, row by row; n, d and k.
# Prints the CPU seconds of one iteration of EII (E in one dimension), from a long and a short run.
suppressMessages(library(mclust))
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
d <- as.integer(arguments[3])
k <- as.integer(arguments[4])
rows <- matrix(readBin(arguments[1], "double", (n + k) * d), ncol = d, byrow = TRUE)
X <- rows[seq_len(n), ]
model <- if (d == 1) "E" else "EII"
start <- list(
  pro = rep(1 / k, k),
  mean = drop(t(rows[n + seq_len(k), ])),
  variance = list(modelName = model, d = d, G = k, sigmasq = 1)
)
z <- estep(data = X, modelName = model, parameters = start)$z
seconds <- function(iterations) {
  control <- emControl(itmax = iterations, tol = 0)
  time <- system.time(fit <- me(data = X, modelName = model, z = z, control = control, warn = FALSE))
  c(time[["user.self"]] + time[["sys.self"]], abs(attr(fit, "info")[["iterations"]]))
}
least <- function(iterations) pmin(seconds(iterations), seconds(iterations))
difference <- least(6) - least(2)
cat(difference[1] / difference[2], "\n")
