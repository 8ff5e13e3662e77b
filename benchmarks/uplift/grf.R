# Fit the grf forest that suits the trial, on one thread. It is told the arms' shares, and has its
# defaults otherwise.
# Usage: Rscript grf.R train.csv test.csv horizon out.json trees
library(grf)
args <- commandArgs(trailingOnly = TRUE)
train <- read.csv(args[1])
test <- read.csv(args[2])
columns <- setdiff(names(train), c("arm", "time", "event", "value"))
x <- as.matrix(train[columns])
trees <- as.integer(args[5])
shares <- as.vector(table(train$arm)) / nrow(train)
spent <- system.time({
  forest <- if ("event" %in% names(train)) {
    causal_survival_forest(
      x, train$time, train$arm, train$event,
      W.hat = shares[2], target = "survival.probability", horizon = as.numeric(args[3]),
      num.trees = trees, num.threads = 1, seed = 1
    )
  } else if (length(shares) == 2) {
    causal_forest(
      x, train$value, train$arm, W.hat = shares[2], num.trees = trees, num.threads = 1, seed = 1
    )
  } else {
    multi_arm_causal_forest(
      x, train$value, factor(train$arm), W.hat = shares, num.trees = trees, num.threads = 1, seed = 1
    )
  }
  uplift <- predict(forest, as.matrix(test[columns]), num.threads = 1)$predictions
})
jsonlite::write_json(
  list(
    version = as.character(packageVersion("grf")), uplift = matrix(uplift, nrow(test)),
    cpu_seconds = spent[["user.self"]] + spent[["sys.self"]], seconds = spent[["elapsed"]]
  ),
  args[4], auto_unbox = TRUE, digits = NA
)
