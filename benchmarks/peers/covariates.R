# Arguments: the package, a CSV file, the number of components and of starts, and then the model
# as pairs such as family=poisson. Prints the mean CPU seconds of a start, and then each one's
# log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
rows <- read.csv(arguments[2])
sizes <- as.integer(arguments[3:4])
pairs <- arguments[-(1:4)]
given <- as.list(setNames(sub("^[^=]*=", "", pairs), sub("=.*", "", pairs)))
terms <- function(text) as.formula(paste("~", text))

by_flexmix <- function() {
  formula <- gsub("**", "^", given$formula, fixed = TRUE)
  if (!is.null(given$trials)) {
    formula <- sub("^(\\w+)", paste0("cbind(\\1, ", given$trials, " - \\1)"), formula)
  }
  if (!is.null(given$subject)) formula <- paste(formula, "|", given$subject)
  model <- FLXMRglm(family = given$family)
  if (!is.null(given$common)) model <- FLXMRglmfix(family = given$family, fixed = terms(given$common))
  weights <- if (is.null(given$membership)) FLXPconstant() else FLXPmultinom(terms(given$membership))
  # The default tolerance stops well short of the maximum.
  control <- list(tolerance = 1e-8, iter.max = 2000, minprior = 0)
  fit <- flexmix(as.formula(formula), rows, sizes[1], model = model, concomitant = weights,
                 control = control)
  fit@logLik
}

by_polca <- function() {
  items <- paste(setdiff(names(rows), given$membership), collapse = ",")
  model <- as.formula(paste0("cbind(", items, ") ~ ", given$membership))
  poLCA(model, rows, sizes[1], calc.se = FALSE, verbose = FALSE)$llik
}

fit <- if (arguments[1] == "flexmix") by_flexmix else by_polca
set.seed(0)
time <- system.time(found <- replicate(sizes[2], tryCatch(fit(), error = function(e) -Inf)))
cat((time[["user.self"]] + time[["sys.self"]]) / sizes[2], format(found, digits = 12), "\n")
