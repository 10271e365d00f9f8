"""The share of the target's variance that the terms explain, under the prior and under the posterior.

It is the Bayesian R² of Gelman, Goodrich, Gabry and Vehtari (2019): for each draw, the variance over the rows of the
expected target, over that plus the variance of simulated targets about it.
"""

from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_prior import FLAT
from priorlens.errors import InputError
from priorlens.evaluation.discarded import require_spread
from priorlens.fitting.prior_draws import prior_draws, simulated
from priorlens.fitting.training import Trained
from priorlens.fitting.variables import Values, evenly_kept, reported
from priorlens.numerics.arrays import Vector
from priorlens.wording import percent

ROWS, DRAWS = 1000, 1000


class Explained(NamedTuple):
    prior: Vector
    posterior: Vector
    has_flat_terms: bool

    def sentence(self, target: str) -> str:
        """It follows "the prior"."""
        lower, middle, upper = map(_percent, np.quantile(self.prior, [0.05, 0.5, 0.95]))
        held = ", with the unpenalised ones as fitted," if self.has_flat_terms else ""
        return (
            f"expects the terms{held} to explain {middle} of the variance of {target} "
            f"(90% interval {lower} to {upper}), where the posterior has {_percent(np.median(self.posterior))}"
        )


def explained(fit: Trained) -> Explained:
    require_spread(fit)
    if fit.basis is None and fit.training.scale_prior.tau == FLAT and not fit.layout.priors.size:
        raise InputError(
            "With alpha 0 the prior is flat, so it has no draws: it expects the terms to explain everything."
        )
    rng, rows = np.random.default_rng(fit.training.seed), fit.training.data.sample(fit.training.seed)
    if len(rows.y) > ROWS or np.ptp(rows.weights / rows.trials) > 0:
        shares = rows.weights / rows.trials
        rows = rows.take(rng.choice(len(shares), ROWS, p=shares / shares.sum()))
    rows = rows.take(np.argsort(rows.place))
    rows = rows._replace(offset=np.full(len(rows.y), rows.offset.mean()), trials=np.ones(len(rows.y)))
    kept = evenly_kept(fit, -(-DRAWS // len(fit.posterior.scale)))

    def share(drawn: Values) -> Vector:
        mean, y = simulated(fit, drawn, rows, rng, keep_ratios=True)
        return np.asarray(mean.var(axis=-1) / (mean.var(axis=-1) + (y - mean).var(axis=-1) + 1e-300)).ravel()

    posterior = reported(fit, kept)
    if fit.group and fit.posterior.latent is not None:
        posterior["group_effect"] = fit.posterior.latent[:, kept // fit.posterior.latent_every]
    return Explained(share(prior_draws(fit, kept, rng)), share(posterior), not fit.layout.penalised.all())


def _percent(share: float) -> str:
    return "over 99%" if share > 0.995 else "under 1%" if share < 0.005 else percent(share)
