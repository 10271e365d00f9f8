"""What each constructor argument of scikit-learn's models does to the objective that they minimise."""

import inspect
from typing import Any

import numpy as np

from priorlens.errors import InputError

# These set the objective, and `penalties.py` reads them, or refuses some of their values.
READ = frozenset({"alpha", "C", "l1_ratio", "penalty", "fit_intercept", "class_weight", "solver", "refit"})
# These choose the penalty, which is then read from the fitted model.
CHOOSE_THE_PENALTY = frozenset(
    {"alphas", "n_alphas", "max_n_alphas", "Cs", "l1_ratios", "alpha_per_target"}
    | {"cv", "scoring", "gcv_mode", "criterion", "noise_variance"}
)
# These say how, or how closely, the minimum is found, and `origin.distance` measures what is left. `dual` and
# `intercept_scaling` are liblinear's, which is refused with an intercept.
GUIDE_THE_SOLVER = frozenset(
    {"tol", "max_iter", "eps", "selection", "precompute", "warm_start", "random_state", "dual", "intercept_scaling"}
)
HAVE_NO_EFFECT = frozenset({"copy_X", "n_jobs", "verbose", "fit_path", "store_cv_results", "use_legacy_attributes"})
# Unless they are off, these change the objective in a way that no prior here represents.
REFUSED = {"positive": "a constraint that none of the priors represents", "jitter": "which adds noise to the target"}

CLASSIFIED = READ | CHOOSE_THE_PENALTY | GUIDE_THE_SOLVER | HAVE_NO_EFFECT | REFUSED.keys()


def require_understood(model: Any) -> None:
    """An argument that a later scikit-learn adds is safe at its default, which keeps the old objective."""
    name, is_scikit_learns = type(model).__name__, type(model).__module__.startswith("sklearn.")
    for argument, parameter in inspect.signature(type(model)).parameters.items():
        value = getattr(model, argument, parameter.default)
        if argument in REFUSED and value:
            raise InputError(f"This {name} has {argument}={value}, {REFUSED[argument]}.")
        if argument in CLASSIFIED or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if not (is_scikit_learns and np.array_equal(value, parameter.default)):
            raise InputError(
                f"This {name} has {argument}={value!r}, and priorlens does not know what that does to the fit. "
                "Fit one of scikit-learn's own models, without it."
            )
