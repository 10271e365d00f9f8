"""priorlens as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from priorlens.analysis.fitting import fit
from priorlens.analysis.prediction import predictive
from priorlens.analysis.settings import Alpha
from priorlens.base.arrays import Matrix, Vector
from priorlens.base.errors import InputError, quoted
from priorlens.terms.frames import as_frame
from priorlens.terms.training import MIN_ROWS

_NUMBERS = {"dtype": np.float64, "accept_sparse": "csr"}


class BayesianRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression that predicts with the posterior mean. The parameters are those of `priorlens.fit`.

    After fitting, `coef_` and `intercept_` are posterior means, `map_coef_` is the point estimate, and `fit_` is
    the whole `Fit`. `sample_weight` holds frequency weights.
    """

    def __init__(
        self,
        prior: str = "lasso",
        *,
        alpha: Alpha = None,
        scale: float | None = None,
        sigma: float | None = None,
        l1_ratio: float | None = None,
        relevant: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: Sequence[str | int] = (),
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        max_thin: int = 64,
        cores: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.prior = prior
        self.alpha = alpha
        self.scale = scale
        self.sigma = sigma
        self.l1_ratio = l1_ratio
        self.relevant = relevant
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized
        self.sampler = sampler
        self.draws = draws
        self.chains = chains
        self.max_thin = max_thin
        self.cores = cores
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if isinstance(X, pd.DataFrame) and len(text := X.select_dtypes("string").columns):
            raise InputError(
                f"BayesianRegressor takes numbers, and {quoted(list(map(str, text)))} holds labels. Put a "
                "OneHotEncoder before it, or call priorlens.fit, which encodes them itself."
            )
        X, y = validate_data(self, X, y, **_NUMBERS, y_numeric=True, ensure_min_samples=MIN_ROWS)
        keywords = self.get_params()
        state = keywords.pop("random_state")
        keywords["seed"] = (
            state if isinstance(state, int | np.integer) else int(check_random_state(state).randint(2**31 - 1))
        )
        keywords["keep"] = list(getattr(self, "feature_names_in_", ()))
        keywords["intercept"] = keywords.pop("fit_intercept")
        frame = as_frame(X).set_axis(getattr(self, "feature_names_in_", range(X.shape[1])), axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        self.fit_ = result = fit(frame, y, weights=weights, **keywords)

        # A constant column is left out of the fit, and has a coefficient of zero here.
        self._used = pd.Index(result.encoding.inputs).get_indexer(result.terms)
        self.coef_, self.map_coef_ = np.zeros((2, X.shape[1]))
        self.coef_[self._used], self.map_coef_[self._used] = result.coef_draws.mean(axis=0), result.point.coef
        self.intercept_ = float(result.posterior.intercept.mean())
        self.alpha_, self.l1_ratio_, self.sigma_ = result.alpha, result.l1_ratio, result.sigma
        return self

    def predict(self, X: Any, return_std: bool = False) -> Vector | tuple[Vector, Vector]:
        """The posterior mean and, if asked, the standard deviation of a new observation."""
        x = self._checked(X)
        mean: Vector = x @ self.coef_ + self.intercept_
        if not return_std:
            return mean
        return mean, predictive(self.fit_.posterior, x[:, self._used], np.ones(len(x)))["sd"]

    def predict_interval(self, X: Any, level: float = 0.9) -> Matrix:
        """The lower and upper ends of an interval for a new observation, a row for each row of X."""
        x = self._checked(X)
        return np.asarray(self.fit_.predict(x, level)[["lower", "upper"]])

    def _checked(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return np.asarray(as_frame(validate_data(self, X, **_NUMBERS, reset=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
