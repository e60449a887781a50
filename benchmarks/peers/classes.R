# Arguments: a CSV file of answers from 1 up, the number of classes, and the number of starts.
# Prints the mean CPU seconds of a start of poLCA, and then each one's log-likelihood.
suppressMessages(library(poLCA))
arguments <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(arguments[1])
model <- as.formula(paste0("cbind(", paste(names(answers), collapse = ","), ") ~ 1"))
sizes <- as.integer(arguments[2:3])
set.seed(0)
time <- system.time(found <- replicate(sizes[2], poLCA(
  model, answers, sizes[1], na.rm = FALSE, calc.se = FALSE, verbose = FALSE
)$llik))
cat((time[["user.self"]] + time[["sys.self"]]) / sizes[2], format(found, digits = 12), "\n")
