# Arguments: a CSV file of numbers with no header, and the most components to try.
# Prints mclust's labels.
suppressMessages(library(mclust))
arguments <- commandArgs(trailingOnly = TRUE)
X <- read.csv(arguments[1], header = FALSE)
# On 30 columns, EVE and VVE take many minutes.
models <- if (ncol(X) > 20) setdiff(mclust.options("emModelNames"), c("EVE", "VVE"))
set.seed(0)
fit <- Mclust(X, G = seq_len(as.integer(arguments[2])), modelNames = models, verbose = FALSE)
cat(fit$classification, "\n")
