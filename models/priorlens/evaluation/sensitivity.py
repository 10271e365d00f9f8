"""What a quantity owes to the prior: its power-scaling sensitivity (Kallioinen, Paananen, Bürkner and Vehtari 2024).

The prior, or the likelihood, is raised to a power just above or below 1 by weighting the draws. The sensitivity is the
cumulative Jensen-Shannon distance that the quantity's posterior then moves, over log₂ of that power.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import rel_entr, softmax

from priorlens.errors import InputError
from priorlens.evaluation.discarded import require_spread
from priorlens.fitting.prior_draws import log_prior
from priorlens.fitting.training import Trained
from priorlens.fitting.variables import evenly_kept, given_latent, log_likelihoods
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.threads import blocks, in_threads

POWERS, THRESHOLD = (0.99, 1.01), 0.05
# Of rows × draws. Past it, the likelihood is weighed at fewer draws, though at no fewer than this.
MOST_VALUES, FEWEST_DRAWS = 20_000_000, 200
CONFLICT, DECIDES = "prior and data may conflict", "the prior decides"


def sensitivity(fit: Trained, quantities: Mapping[str, Array]) -> pd.DataFrame:
    """Each quantity has a value for each draw of every chain or, if only some have latent values, for each of those."""
    require_spread(fit)
    posterior, kept, count = fit.posterior, evenly_kept(fit, None), len(fit.training.data.rows.y)
    chains, draws = len(posterior.scale), []
    for name, each in quantities.items():
        if np.size(each) not in (posterior.scale.size, chains * len(kept)) or not np.isfinite(each).all():
            raise InputError(f'"{name}" must have a finite number for each of the {posterior.scale.size:,} draws.')
        by_chain = np.reshape(each, (chains, -1))
        draws.append(by_chain if by_chain.shape[1] == len(kept) else by_chain[:, kept])
    values = np.reshape(draws, (-1, chains, len(kept)))

    of_prior = sum(each.reshape(chains, len(kept), -1).sum(axis=-1) for each in log_prior(fit, kept).values())
    found = {"prior": _distances(values, np.asarray(of_prior)), "likelihood": np.full(len(values), np.nan)}
    if fit.is_expandable:
        some = evenly_kept(fit, max(MOST_VALUES // count, FEWEST_DRAWS) // chains)
        found["likelihood"] = _distances(values[..., np.searchsorted(kept, some)], _log_likelihood(fit, some))
    is_sensitive = found["prior"] >= THRESHOLD
    diagnosis = np.select([is_sensitive & (found["likelihood"] < THRESHOLD), is_sensitive], [DECIDES, CONFLICT], "")
    return pd.DataFrame({**found, "diagnosis": diagnosis}, list(quantities))


def _log_likelihood(fit: Trained, kept: Indices) -> Matrix:
    terms = fit.expand(fit.training.data.rows.x)

    def of_some(part: slice) -> Matrix:
        return np.asarray(log_likelihoods(fit, *given_latent(fit, kept[part], terms)).sum(axis=-1))

    size = max(2_000_000 // (len(fit.training.data.rows.y) * len(fit.posterior.scale)), 1)
    return np.hstack(in_threads(of_some, blocks(len(kept), size)))


def _distances(values: Array, log_density: Matrix) -> Vector:
    """For each quantity, the mean over both powers of the larger distance: from the left tail, or from the right."""
    values = values.reshape(len(values), log_density.size)
    order = np.argsort(values, axis=1)
    gaps, total = np.diff(np.take_along_axis(values, order, axis=1)), np.zeros(len(values))
    for power in POWERS:
        weights = softmax((power - 1) * log_density.ravel())[order]
        both = _jensen_shannon(gaps, weights), _jensen_shannon(gaps[:, ::-1], weights[:, ::-1])
        total += np.maximum(*both) / abs(np.log2(power)) / len(POWERS)
    return total


def _jensen_shannon(gaps: Matrix, weights: Matrix) -> Vector:
    """Between sorted draws with these `gaps`, and the same with these weights (Nguyen and Vreeken 2015)."""
    plain, weighted = np.arange(1, weights.shape[1]) / weights.shape[1], np.cumsum(weights, axis=1)[:, :-1]
    middle = (plain + weighted) / 2
    divergence = np.vecdot(gaps, rel_entr(plain, middle) + rel_entr(weighted, middle)) / np.log(2)
    return np.asarray(np.sqrt(np.maximum(divergence, 0.0) / (np.vecdot(gaps, 2 * middle) + 1e-300)))
