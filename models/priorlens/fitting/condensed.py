"""A few points that stand for all the draws, where the noise far outweighs the posterior's spread."""

import numpy as np

from priorlens.distributions.likelihood import Parameters
from priorlens.numerics.design import Coefficients

FEWEST_PAIRS = 16
# They are worth making if they are at most this share of the draws.
MOST_SHARE = 0.25
# A parameter whose logarithm has a larger sd is not told by two moments.
MOST_SPREAD = 0.1


def condensed(points: Coefficients, parameters: Parameters) -> tuple[Coefficients, Parameters] | None:
    """Mirrored pairs with exactly the draws' mean and covariance, over the coefficients and the parameters' logarithms.

    If eta's sd is a share r of the noise, what they miss moves a quantile by its skewness times about r³/4 of the
    noise. For r under a tenth, that is within the draws' own Monte Carlo error.
    """
    count, terms = points.coef.shape
    size = terms + 1 + len(parameters)
    pairs = max(size, FEWEST_PAIRS)
    if 2 * pairs > MOST_SHARE * count or not all(np.all(np.greater(each, 0)) for each in parameters.values()):
        return None
    values = np.column_stack([*points, *map(np.log, parameters.values())])
    if np.any(values[:, terms + 1 :].std(axis=0) > MOST_SPREAD):
        return None
    mean = values.mean(axis=0)
    directions = np.linalg.qr(np.random.default_rng(0).standard_normal((pairs, size))).Q
    steps = directions @ np.linalg.qr(values - mean, mode="r") * np.sqrt(pairs / count)
    few = np.vstack([mean + steps, mean - steps])
    others = dict(zip(parameters, np.exp(few[:, terms + 1 :].T), strict=True))
    return Coefficients(few[:, :terms].copy(), few[:, terms].copy()), others
