# Makes glmnet.csv:  Rscript glmnet.R > glmnet.csv
suppressMessages(library(glmnet))
i <- 1:40
x <- sapply(1:4, function(j) j * sin(i * j + j^2) + cos(i / 3))
y <- 3 + 8 * x[, 1] - 3 * x[, 3] + 5 * cos(i^2)
cat(sprintf("# glmnet %s, R %s\n", packageVersion("glmnet"), getRversion()))
cat("mixing,penalty,intercept,x0,x1,x2,x3\n")
for (mixing in c(0, 0.3, 1)) for (penalty in c(0.2, 2)) {
  fit <- glmnet(x, y, alpha = mixing, lambda = penalty, thresh = 1e-24, maxit = 1e7)
  cat(mixing, penalty, sprintf("%.12g", as.numeric(coef(fit))), sep = ",")
  cat("\n")
}
