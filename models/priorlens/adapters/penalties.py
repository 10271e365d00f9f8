"""What each scikit-learn model minimises."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import linear_model as lm
from sklearn.utils.class_weight import compute_class_weight

from priorlens.adapters.arguments import require_understood
from priorlens.data.dataset import Dataset
from priorlens.distributions.prior import Prior
from priorlens.distributions.registry import prior_named
from priorlens.errors import InputError
from priorlens.numerics.arrays import Vector
from priorlens.wording import listed, number

_RIDGE = (lm.Ridge, lm.RidgeCV, lm.LinearRegression)
_LASSO = (lm.Lasso, lm.LassoCV, lm.LassoLars, lm.LassoLarsCV, lm.LassoLarsIC)
_LOGISTIC = (lm.LogisticRegression, lm.LogisticRegressionCV)
SUPPORTED: Sequence[type] = (*_RIDGE, *_LASSO, lm.ElasticNet, lm.ElasticNetCV, *_LOGISTIC, lm.PoissonRegressor)


class Objective(NamedTuple):
    """Half the weighted loss, plus `strength` times the elastic net's penalty at `ratio`.

    If `per_row`, the loss is divided by the sum of the weights.
    """

    strength: float
    ratio: float
    per_row: bool
    likelihood: str = "normal"

    @property
    def prior(self) -> Prior:
        if 0 < self.ratio < 1:
            return prior_named("elastic-net", l1_ratio=self.ratio)
        return prior_named("lasso" if self.ratio else "ridge")

    def rescaled(self, slope: float) -> "Objective":
        """The same fit of a target that is 1/`slope` times as large. Only an L1 penalty has its units."""
        l1, l2 = self.strength * self.ratio / abs(slope), self.strength * (1 - self.ratio)
        return self._replace(strength=l1 + l2, ratio=l1 / (l1 + l2)) if l1 else self

    def alpha(self, total: float, data: Dataset) -> float:
        """The alpha that gives priorlens the same objective on these rows, if the model's weights had this total."""
        if not self.ratio:
            return self.strength * (total if self.per_row else 1.0) / data.precisions.unit
        # An L1 penalty is for each row. Only for rates do the rows weigh other than the model's did.
        ours = data.factor.weight * data.weights.unit * data.precisions.unit
        if self.per_row and np.isclose(total, ours, rtol=1e-12, atol=0):
            return self.strength
        return self.strength * (total if self.per_row else 1.0) / ours

    def setting(self, alpha: float) -> str:
        if self.likelihood != "logistic" and not np.isclose(alpha, self.strength, atol=0):
            return f"alpha of {number(self.strength)}, which is an alpha of {number(alpha)} here,"
        if self.likelihood != "logistic" or not self.strength:
            return f"alpha of {number(alpha)}"
        return (
            f"C of {number(1 / self.strength)} (1/C is {number(self.strength)}), which is an alpha of "
            f"{number(alpha)} here,"
        )


def objective_of(model: Any) -> Objective:
    name = type(model).__name__
    if isinstance(model, _LOGISTIC) and len(getattr(model, "classes_", ())) > 2:
        raise InputError(f"This {name} has {len(model.classes_)} classes, and priorlens fits two.")
    if name.startswith("MultiTask") or (np.ndim(getattr(model, "coef_", 0)) > 1 and len(model.coef_) > 1):
        raise InputError(f"This {name} has several targets, which priorlens cannot represent. Fit one at a time.")
    if not isinstance(model, tuple(SUPPORTED)):
        known = listed([kind.__name__ for kind in SUPPORTED], 15)
        raise InputError(f"{name} is not a model that priorlens can represent. It takes {known}.")
    if not hasattr(model, "coef_"):
        raise InputError(f"This {name} is not fitted. Call its fit method first.")
    require_understood(model)
    if isinstance(model, _LOGISTIC):
        return _logistic(model, name)
    alpha = float(np.ravel(getattr(model, "alpha_", getattr(model, "alpha", 0.0)))[0])
    if isinstance(model, lm.PoissonRegressor):
        return Objective(alpha, float(getattr(model, "l1_ratio", 0.0)), per_row=True, likelihood="poisson")
    if isinstance(model, _RIDGE):
        return Objective(alpha, 0.0, per_row=alpha == 0)
    return Objective(alpha, float(getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0))), per_row=True)


def class_weights(model: Any, y: Any, weights: Vector) -> Vector:
    """Each row's class weight, by which the model multiplied its sample weight."""
    by_class = compute_class_weight(model.class_weight, classes=model.classes_, y=np.ravel(y), sample_weight=weights)
    return np.asarray(by_class[(np.ravel(y) == model.classes_[1]).astype(int)])


def _logistic(model: Any, name: str) -> Objective:
    if getattr(model, "solver_", model.solver) == "liblinear" and model.fit_intercept:
        raise InputError(
            f"This {name} uses liblinear, which penalises the intercept, and no prior here does. Fit it with "
            'solver="saga" or "lbfgs".'
        )
    if not getattr(model, "refit", True):
        raise InputError(f"This {name} has refit=False, so its coefficients are an average of fits. Use refit=True.")
    # From scikit-learn 1.10 the penalty is alpha, which is 1/C, and `penalty` is gone.
    own: Any = vars(model)
    if "alpha_" in own or own.get("C") == "deprecated":
        strength = float(np.ravel(own.get("alpha_", own.get("alpha")))[0])
    else:
        strength = 1 / float(np.ravel(own.get("C_", own.get("C")))[0])
    ratio = float(np.ravel(own.get("l1_ratio_", own.get("l1_ratio")))[0] or 0.0)
    penalty = own.get("penalty", "deprecated")
    ratio = {"l1": 1.0, "l2": 0.0}.get(penalty, ratio)
    return Objective(0.0 if penalty is None else strength, ratio, per_row=False, likelihood="logistic")
