"""Roughly how long work will take, from the table's shape alone, so that a long job can say so before it starts."""

from collections.abc import Sequence

from priorlens.data.dataset import Dataset
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.registry import likelihood_for
from priorlens.fitting.settings import Settings
from priorlens.numerics.threads import available_cores
from priorlens.samplers.exact import exact_cost
from priorlens.samplers.gibbs_coordinate_kernel import coordinate_cost
from priorlens.samplers.gibbs_kernel import block_cost
from priorlens.samplers.split_hmc_variants import Variant

# Multiplications a second, within a matrix product, on one core of an ordinary machine.
PACE = 2.5e10
# Of a study: its sampling over that of its Ridge and Lasso fits, and the decompositions that its folds need.
STUDY_SAMPLING, STUDY_DECOMPOSITIONS = 4, 45


def fit_seconds(data: Dataset, settings: Settings) -> float:
    return _decomposition(data) + _sampling(data, settings)


def study_seconds(data: Dataset, each: Sequence[Settings]) -> float:
    folds = STUDY_DECOMPOSITIONS * _decomposition(data) / min(available_cores(), 4)
    return folds + STUDY_SAMPLING * sum(_sampling(data, settings) for settings in each)


def _decomposition(data: Dataset) -> float:
    rows, terms = data.account.rows_used, len(data.encoding.terms)
    return (rows * terms * min(rows, terms) / 20 + 12 * min(rows, terms) ** 2 * terms) / PACE


def _sampling(data: Dataset, settings: Settings) -> float:
    """The factors allow for the thinning that is usual with each sampler."""
    rows, terms, prior = data.account.rows_used, len(data.encoding.terms), settings.prior
    rank, sampling = min(rows, terms), settings.sampling
    block = block_cost(rank, terms)
    if isinstance(likelihood_for(settings.likelihood, data.classes), GLMLikelihood):
        sweep = Variant(rows, terms, terms > rows, False).cost(2) if data.in_memory else rows * (terms + 80)
    elif prior.heavy_tailed or data.encoding.group or data.encoding.ordered:
        sweep = 8 * block
    elif prior.mixture is None and not prior.sparse:
        sweep = exact_cost(rank, terms)
    else:
        sweep = min(block, (10 if terms > rows else 2) * coordinate_cost(rank, terms))
    cores = min(sampling.cores or available_cores(), sampling.chains)
    return sampling.chains * (sampling.draws + 150) * sweep / PACE / cores
