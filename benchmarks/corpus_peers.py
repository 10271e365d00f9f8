"""The peers on real tables. Each fits the training rows, and gives its predicted means of the test rows."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from corpus_tables import Table

# A smooth for each number with ten values or more, and random intercepts for each category of more than two levels.
MGCV = """
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1], stringsAsFactors = TRUE)
train <- rows[!is.na(rows$y), ]
term <- function(name) {
  values <- length(unique(train[[name]]))
  if (values < 2) "1"
  else if (is.factor(train[[name]]) && values > 2) sprintf("s(%s, bs = 're')", name)
  else if (values >= 10) sprintf("s(%s, k = %d)", name, max(3, min(10, nrow(train) %/% ncol(train))))
  else name
}
model <- bam(reformulate(sapply(setdiff(names(rows), "y"), term), "y"), arguments[2], train, select = TRUE,
             discrete = TRUE, drop.unused.levels = FALSE)
cat(predict(model, rows[is.na(rows$y), ], type = "response", discrete = FALSE))
"""


def _labels(x: pd.DataFrame) -> list[str]:
    return [name for name in x if x[name].dtype.kind not in "biuf"]


def _typed(train: Table, test: Table) -> pd.DataFrame:
    """Both sets of rows, with categories that have a level for a missing value."""
    x = pd.concat([train.x, test.x])
    typed = x.astype({name: float for name in x if name not in _labels(x)})
    return typed.assign(**{name: ("_" + x[name].astype(str).fillna("")).astype("category") for name in _labels(x)})


def _predicted(model, train: Table, test: Table) -> np.ndarray:
    x, count = _typed(train, test), len(train.y)
    model.fit(x[:count], train.y)
    return model.predict_proba(x[count:])[:, 1] if train.is_binary else model.predict(x[count:])


def lasso_cv(train: Table, test: Table) -> np.ndarray:
    folds = KFold(5, shuffle=True, random_state=0)
    model = LassoCV(cv=folds)
    if train.is_binary:
        model = LogisticRegressionCV(
            cv=folds, l1_ratios=[1], solver="liblinear", scoring="neg_log_loss", random_state=0
        )
    labels = OneHotEncoder(handle_unknown="ignore", sparse_output=False), _labels(train.x)
    encoder = make_column_transformer(labels, remainder=SimpleImputer(add_indicator=True))
    return _predicted(make_pipeline(encoder, StandardScaler(), model), train, test)


def boosting(train: Table, test: Table) -> np.ndarray:
    kind = HistGradientBoostingClassifier if train.is_binary else HistGradientBoostingRegressor
    return _predicted(kind(random_state=0), train, test)


def ebm(train: Table, test: Table) -> np.ndarray:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if train.is_binary else ExplainableBoostingRegressor
    return _predicted(kind(n_jobs=1), train, test)


def mgcv(train: Table, test: Table) -> np.ndarray:
    x = _typed(train, test)
    x = x.fillna(x[: len(train.y)].mean(numeric_only=True)).set_axis([f"x{k}" for k in range(x.shape[1])], axis=1)
    with tempfile.TemporaryDirectory() as folder:
        x.assign(y=train.y).to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "fit.R").write_text(MGCV)
        command = ["Rscript", "fit.R", "rows.csv", "binomial" if train.is_binary else "gaussian"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=120).stdout
    return np.array(printed.split(), dtype=float)


PEERS = {"LassoCV": lasso_cv, "HistGradientBoosting": boosting, "mgcv": mgcv, "EBM": ebm}
