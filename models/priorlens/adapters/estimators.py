"""priorlens as scikit-learn estimators."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from priorlens.api.fitting import fit
from priorlens.data.clean import MIN_ROWS
from priorlens.data.frames import as_frame
from priorlens.data.new_rows import sentences_of
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Query
from priorlens.distributions.registry import LIKELIHOODS, PRIORS
from priorlens.errors import InputError, PriorlensWarning
from priorlens.fitting.prediction import Predictor, far_rows, predictive_sd
from priorlens.fitting.settings import Alpha
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.options import kind_named
from priorlens.wording import quoted

_NUMBERS = {"dtype": np.float64, "accept_sparse": "csr"}


@dataclass(eq=False, repr=False)
class _Bayesian(BaseEstimator):  # type: ignore[misc]
    """The parameters that both estimators share. scikit-learn reads them from the generated `__init__`."""

    prior: str = "lasso"
    _: KW_ONLY
    alpha: Alpha = None
    scale: float | None = None
    l1_ratio: float | None = None
    relevant: float | None = None
    standardize: bool = True
    fit_intercept: bool = True
    unpenalized: Sequence[str | int] = ()
    penalty_factors: Mapping[Any, float] | None = None
    term_priors: Mapping[Any, Any] | None = None
    counts: bool | None = None
    sampler: str = "auto"
    draws: int = 1000
    chains: int = 4
    max_thin: int = 64
    cores: int | None = None
    random_state: Any = 0

    def _validated(self, X: Any, y: Any, y_numeric: bool) -> tuple[Any, Any]:
        if isinstance(X, pd.DataFrame) and len(text := X.select_dtypes("string").columns):
            raise InputError(
                f"{type(self).__name__} takes numbers, and {quoted(list(map(str, text)))} holds labels. Put a "
                "OneHotEncoder before it, or call priorlens.fit, which encodes them itself."
            )
        X, y = validate_data(self, X, y, **_NUMBERS, y_numeric=y_numeric, ensure_min_samples=MIN_ROWS)
        return X, y

    def _fit(self, X: Any, y: Vector, sample_weight: Any) -> tuple[Vector, float, Vector]:
        """Gives the posterior means of the coefficients and of the intercept, and the mode's coefficients.

        Under the additive prior a column's coefficient is that of its line.
        """
        keywords = self.get_params()
        state = keywords.pop("random_state")
        keywords["seed"] = (
            state if isinstance(state, int | np.integer) else int(check_random_state(state).randint(2**31 - 1))
        )
        if kind_named("prior", self.prior, PRIORS).has_blocks:
            keywords |= {"alpha": None, "scale": None}
        keywords["keep"] = list(getattr(self, "feature_names_in_", ()))
        keywords["intercept"] = keywords.pop("fit_intercept")
        frame = as_frame(X).set_axis(getattr(self, "feature_names_in_", range(X.shape[1])), axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        self.fit_ = result = fit(frame, y, weights=weights, **keywords)

        # A constant column is left out of the fit, and has a coefficient of zero here.
        self._used = pd.Index(result.encoding.inputs).get_indexer([each.name for each in result.encoding.columns])
        mean, mode = np.zeros((2, X.shape[1]))
        mean[self._used], mode[self._used] = map(result.of_inputs, (result.posterior.mean.coef[0], result.point.coef))
        self.alpha_, self.l1_ratio_ = result.alpha, result.l1_ratio
        return mean, float(result.posterior.intercept.mean()), mode

    def predict_interval(self, X: Any, level: float = 0.9) -> Matrix:
        """Give each row's posterior interval for a new observation or, from a classifier, for the probability.

        Args:
            X: The new rows.
            level: The probability inside each interval.

        Returns:
            An array with a row for each of X's, of the lower end and the upper.

        Example:
            >>> priorlens.BayesianRegressor().fit(X, y).predict_interval(X[:1]).round(-1)
            array([[110., 290.]])
        """
        x = self._checked(X)
        return np.asarray(self.fit_.predict(x, level)[["lower", "upper"]])

    def _predictive(self, x: Matrix, y: Vector | None = None) -> dict[str, Vector]:
        return Predictor.of(self.fit_).predict(self._rows(x), Query(y=y))

    def _rows(self, x: Matrix) -> Rows:
        return Rows.plain(
            self.fit_.encoding.matrix(pd.DataFrame(x, columns=self.fit_.encoding.inputs)), np.zeros(len(x))
        )

    def _checked(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return np.asarray(as_frame(validate_data(self, X, **_NUMBERS, reset=False)))

    def _warn_if_far_out(self, x: Matrix) -> None:
        for sentence in sentences_of(far_rows(self.fit_, self._rows(x).x)):
            warnings.warn(sentence, PriorlensWarning, stacklevel=3)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianRegressor(RegressorMixin, _Bayesian):  # type: ignore[misc]
    """A scikit-learn regressor, which predicts with the posterior mean.

    Args:
        prior, alpha, scale, sigma, l1_ratio, relevant, standardize, unpenalized, counts: As in `priorlens.fit`.
            The additive prior has no one strength, and ignores `alpha` and `scale`.
        penalty_factors, term_priors, sampler, draws, chains, max_thin, cores: As in `priorlens.fit`.
        likelihood: "normal", "log-normal", "student-t", "poisson" or "negative-binomial".
        nu, theta: As in `priorlens.fit`.
        fit_intercept: That function's `intercept`.
        random_state: Its `seed`, or a RandomState to draw one from.

    Attributes:
        coef_: The coefficients' posterior means, on the scale of the link. Under the additive prior, the lines'.
        intercept_: The intercept's posterior mean.
        map_coef_: The coefficients at the mode.
        alpha_: The penalty that the mode solves.
        l1_ratio_: That penalty's share of L1.
        sigma_: The noise's sd, at its posterior median or as given.
        fit_: The whole `Fit`.

    Example:
        >>> round(priorlens.BayesianRegressor("ridge").fit(X, y).score(X, y), 1)
        0.5
    """

    likelihood: str = "normal"
    sigma: float | None = None
    nu: float | None = None
    theta: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior.

        Args:
            X: Numeric columns, dense or sparse.
            y: A number for each row.
            sample_weight: The `weights` of `priorlens.fit`.

        Returns:
            This estimator.

        Example:
            >>> priorlens.BayesianRegressor().fit(X, y).coef_.shape
            (10,)
        """
        X, y = self._validated(X, y, y_numeric=True)
        if not kind_named("likelihood", self.likelihood, LIKELIHOODS).predicts_observations:
            raise InputError("The logistic likelihood is BayesianClassifier's.")
        self.coef_, self.intercept_, self.map_coef_ = self._fit(X, y.astype(float), sample_weight)
        self.sigma_ = self.fit_.sigma
        return self

    def predict(self, X: Any, return_std: bool = False) -> Vector | tuple[Vector, Vector]:
        """Predict with the posterior mean.

        Args:
            X: The new rows.
            return_std: Whether to give the sd of a new observation too.

        Returns:
            Each row's mean, or a pair of those and the sds.

        Example:
            >>> mean, sd = priorlens.BayesianRegressor().fit(X, y).predict(X[:1], return_std=True)
            >>> print(mean.round(-1), sd.round(-1))
            [200.] [50.]
        """
        x = self._checked(X)
        self._warn_if_far_out(x)
        if self.fit_.basis is None and not self.fit_.settings.likelihood.log_link:
            mean: Vector = x @ self.coef_ + self.intercept_
        else:
            mean = self._predictive(x)["mean"]
        return (mean, predictive_sd(Predictor.of(self.fit_), self._rows(x))) if return_std else mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.likelihood in LIKELIHOODS and LIKELIHOODS[self.likelihood].log_link
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianClassifier(ClassifierMixin, _Bayesian):  # type: ignore[misc]
    """A scikit-learn logistic regression for two classes, whose probabilities are averaged over the posterior.

    Its parameters and attributes are those of `BayesianRegressor`, without sigma, nu and theta, and its
    `likelihood` is always "logistic". The attributes have the shapes of
    LogisticRegression's, and `classes_` has the two labels.

    Example:
        >>> priorlens.BayesianClassifier("ridge").fit(X, y > 140).score(X, y > 140) > 0.7
        True
    """

    likelihood: str = "logistic"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior.

        Args:
            X: Numeric columns, dense or sparse.
            y: One of two labels for each row.
            sample_weight: The `weights` of `priorlens.fit`.

        Returns:
            This estimator.

        Example:
            >>> priorlens.BayesianClassifier().fit(X, y > 140).classes_.tolist()
            [False, True]
        """
        X, y = self._validated(X, y, y_numeric=False)
        if kind_named("likelihood", self.likelihood, LIKELIHOODS).predicts_observations:
            raise InputError(f"A classifier's likelihood is logistic. For {self.likelihood}, use BayesianRegressor.")
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            raise InputError(f"Only binary classification is supported. The type of the target is {kind}.")
        self.classes_, events = np.unique(y, return_inverse=True)
        counts = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        present = events[counts != 0] if counts.shape == y.shape else events
        if len(set(present.tolist())) == 1:
            raise InputError("The rows are all of one class, and two classes are needed.")
        mean, intercept, mode = self._fit(X, events.astype(float), sample_weight)
        self.coef_, self.intercept_, self.map_coef_ = mean[None], np.array([intercept]), mode[None]
        return self

    def predict_log_proba(self, X: Any) -> Matrix:
        """Give the logarithm of `predict_proba`, which keeps its digits where a class is almost sure.

        Args:
            X: The new rows.

        Returns:
            An array with a row for each of X's, and a column for each of `classes_`.

        Example:
            >>> priorlens.BayesianClassifier().fit(X, y > 140).predict_log_proba(X[:3]).shape
            (3, 2)
        """
        x = self._checked(X)
        self._warn_if_far_out(x)
        logs = np.column_stack([self._predictive(x, np.full(len(x), value))["log_density"] for value in (0.0, 1.0)])
        # Beside a sure class's logarithm, the other's has the digits.
        return np.where(logs > logs[:, ::-1], np.log1p(-np.exp(logs.min(axis=1, keepdims=True))), logs)

    def predict_proba(self, X: Any) -> Matrix:
        """Give each class's probability, averaged over the posterior.

        Args:
            X: The new rows.

        Returns:
            An array with a row for each of X's, and a column for each of `classes_`.

        Example:
            >>> priorlens.BayesianClassifier().fit(X, y > 140).predict_proba(X[:1]).round(1)
            array([[0.2, 0.8]])
        """
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Vector:
        """Give the log odds of the averaged probability.

        Args:
            X: The new rows.

        Returns:
            A number for each row, which is positive where the second of `classes_` is the likelier.

        Example:
            >>> np.sign(priorlens.BayesianClassifier().fit(X, y > 140).decision_function(X[:2]))
            array([ 1., -1.])
        """
        return np.diff(self.predict_log_proba(X))[:, 0]

    def predict(self, X: Any) -> Any:
        """Predict the class whose averaged probability is the greater.

        Args:
            X: The new rows.

        Returns:
            One of `classes_` for each row.

        Example:
            >>> priorlens.BayesianClassifier().fit(X, y > 140).predict(X[:2]).tolist()
            [True, False]
        """
        is_event = self.decision_function(X) > 0
        return self.classes_[is_event.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
