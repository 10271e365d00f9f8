"""One penalty, as each tool spells it. All go through RSS/2 + l1 ‖w‖₁ + l2 ‖w‖²/2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorlens.distributions.registry import LIKELIHOODS, prior_named
from priorlens.errors import InputError
from priorlens.numerics.problem import Penalty
from priorlens.options import kind_named, positive
from priorlens.wording import suggestion

CONVENTIONS = {
    "scale": "the prior's scale, tau",
    "sklearn": "alpha of Ridge, Lasso, ElasticNet or LogisticRegression",
    "C": "C of LogisticRegression",
    "glmnet": "lambda",
    "glmnet-binomial": "lambda, with family binomial",
    "statsmodels": "alpha of fit_regularized, in OLS or GLM",
    "textbook": "lambda in MSE + lambda·penalty",
    "weight-decay": "decay with the loss MSE/2 or the log loss, as in SGDRegressor or SGDClassifier",
    "pytorch": "weight_decay of SGD with MSELoss",
}
_ALIASES = {
    "c": "C",
    "binomial": "glmnet-binomial",
    "scikit-learn": "sklearn",
    "alpha": "sklearn",
    "tau": "scale",
    "sgd": "weight-decay",
    "torch": "pytorch",
}
_LOGISTIC_ONLY = ("C", "glmnet-binomial")


@dataclass(frozen=True)
class Converted:
    """`l1_ratio` is the tool's own mixing number (glmnet's alpha, statsmodels' L1_wt): 0 for Ridge, 1 for Lasso."""

    value: float
    l1_ratio: float

    def __float__(self) -> float:
        return self.value


class Facts(NamedTuple):
    """What some conventions need to know of the data."""

    n: float | None
    sigma: float | None
    y_sd: float | None

    def need(self, name: str, convention: str) -> float:
        if getattr(self, name) is None:
            meaning = {"n": "the number of rows", "sigma": "the noise's sd", "y_sd": "the target's sd, with ddof=0"}
            raise InputError(f"For this prior, {convention} needs {name}: {meaning[name]}.")
        return positive(name, getattr(self, name))


def convert(
    value: float,
    source: str,
    to: str,
    prior: str = "lasso",
    *,
    n: float | None = None,
    sigma: float | None = None,
    y_sd: float | None = None,
    l1_ratio: float | None = None,
    likelihood: str = "auto",
    penalty_factors: Sequence[float] | None = None,
) -> Converted:
    """Translate a penalty from one tool's convention to another's, for columns that both tools scale alike.

    Args:
        value: The penalty, or the prior's scale.
        source: Its convention, one of "scale", "sklearn", "C", "glmnet", "glmnet-binomial", "statsmodels", "textbook",
            "weight-decay" and "pytorch".
        to: The convention wanted.
        prior: "ridge", "lasso" or "elastic-net".
        n: The number of rows.
        sigma: The noise's sd, which relates an L1 penalty to a prior's scale.
        y_sd: The target's sd (ddof=0), by which glmnet divides a ridge penalty.
        l1_ratio: For the elastic net, the mixing number in the source's convention.
        likelihood: "logistic" or "normal". By default it is logistic if either convention is only for that.
        penalty_factors: One for every term. glmnet rescales them to average 1, and priorlens does not. So beside the
            same factors, glmnet's lambda is the larger by their mean.

    Returns:
        A record of the `value` and the mixing number `l1_ratio`, in the convention wanted.

    Example:
        >>> round(priorlens.convert(10, "sklearn", "glmnet", "ridge", n=442, y_sd=77.006).value, 3)
        1.742
    """
    source, to, facts = convention_named(source), convention_named(to), Facts(n, sigma, y_sd)
    is_logistic = bool({source, to} & set(_LOGISTIC_ONLY))
    if likelihood != "auto":
        asked = kind_named("likelihood", likelihood, LIKELIHOODS)
        if is_logistic and asked.name != "logistic":
            raise InputError(f"C and glmnet-binomial are penalties of a logistic fit, not of a {asked.name} one.")
        if asked.discrete and asked.name != "logistic":
            raise InputError(f"convert is for least-squares and logistic penalties, not for {asked.name} ones.")
        is_logistic = asked.discrete
    if is_logistic:
        if {source, to} & {"textbook", "pytorch"}:
            raise InputError("That convention is for a squared error, not for a logistic fit.")
        facts = Facts(n, 1.0, 1.0)  # there is no sigma, and glmnet does not scale a binomial target
    chosen = prior_named(prior, l1_ratio=l1_ratio).penalised()
    unit = chosen.penalty(1.0, 1.0)
    ratio = unit.l1 / (unit.l1 + unit.l2)
    value = positive("The value", value, or_zero=source not in ("scale", "C"))
    value = 1 / value if source == "C" else value
    if source == "scale":
        noise = facts.need("sigma", "scale") if ratio else 1.0
        value = float(chosen.alpha(np.asarray(noise), np.asarray(value), facts.need("n", "scale") if ratio else 1.0))

    if penalty_factors is not None:
        factors = [positive("A penalty factor", each, or_zero=True) for each in penalty_factors]
        mean = positive("The penalty factors' mean", sum(factors) / (len(factors) or 1))
        value *= mean ** (to.startswith("glmnet") - source.startswith("glmnet"))

    per_unit = _per_unit(source, ratio, facts, is_logistic)
    penalty = Penalty(value * ratio * per_unit.l1, value * (1 - ratio) * per_unit.l2)
    per_unit = _per_unit(to, ratio, facts, is_logistic)
    l1, l2 = penalty.l1 / per_unit.l1, penalty.l2 / per_unit.l2
    value, ratio = l1 + l2, l1 / (l1 + l2) if l1 + l2 else ratio
    if to == "scale":
        constant, power = chosen.scale(value, facts.need("n", "scale") if ratio else 1.0) if value else (np.inf, 0)
        value = constant * (facts.need("sigma", "scale") if power else 1.0)
    if to == "C":
        value = 1 / value if value else np.inf
    return Converted(float(value), float(ratio))


def convention_named(name: str) -> str:
    key = str(name).strip().lower().replace("_", "-")
    if (key := _ALIASES.get(key, key)) not in CONVENTIONS:
        raise InputError(f'There is no convention "{name}". {suggestion(str(name), list(CONVENTIONS))}')
    return key


def _per_unit(convention: str, ratio: float, facts: Facts, is_logistic: bool) -> Penalty:
    """The l1 and l2 that one unit of each part of the tool's penalty amounts to."""
    if (is_logistic and convention in ("C", "sklearn")) or (convention in ("sklearn", "scale") and ratio == 0):
        return Penalty(1.0, 1.0)  # these do not divide the loss by n
    if convention in ("weight-decay", "pytorch") and ratio > 0:
        raise InputError("Weight decay is a Ridge penalty, and cannot express an L1 part.")
    n = facts.need("n", convention)
    if convention == "glmnet" and ratio < 1:
        return Penalty(n, n / facts.need("y_sd", convention))
    return {"textbook": Penalty(n / 2, n), "pytorch": Penalty(n, n / 2)}.get(convention, Penalty(n, n))
