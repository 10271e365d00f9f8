"""The posterior predictive distribution of a new observation: an even mixture of one Normal per draw."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.jit import compiled
from priorlens.base.threads import blocks, in_threads
from priorlens.inference.posterior import Posterior
from priorlens.terms.encoding import Encoding
from priorlens.terms.new_rows import NewRows

BLOCK_VALUES = 1_000_000


class Doubt(NamedTuple):
    """The variance that guessed cells add: by row and source, how much of each; and by source and draw, its size."""

    amounts: Matrix
    variances: Matrix


def doubt_of(rows: NewRows, encoding: Encoding, coef: Matrix) -> Doubt | None:
    """A filled gap adds coef² times its variance, and an unknown level the levels' spread about the average row's."""
    sources = [(where, variance, coef[:, term] ** 2) for term, (where, variance) in rows.filled.items()]
    for index, where in rows.averaged.items():
        column = encoding.columns[index]
        effects = column.by_level(coef[:, encoding.spans[index]])
        sources.append(
            (where, np.ones(len(where)), np.mean((effects - (effects @ column.shares)[:, None]) ** 2, axis=1))
        )
    amounts = np.zeros((len(rows.x), len(sources)))
    for k, (where, amount, _) in enumerate(sources):
        amounts[where, k] = amount
    return Doubt(amounts, np.array([source[2] for source in sources])) if sources else None


def predictive(
    posterior: Posterior,
    x: Matrix,
    precisions: Vector,
    level: float | None = None,
    y: Vector | None = None,
    doubt: Doubt | None = None,
) -> dict[str, Vector]:
    """For each row: mean and sd; given a level, lower and upper; given y, its log_density and its pit.

    The interval comes from the mixture's own distribution function, so no further random numbers are drawn.
    """
    sigma = posterior.sigma.ravel()
    coef, intercept = posterior.coef.reshape(len(sigma), -1), posterior.intercept.ravel()
    names = ["mean", "sd", *["lower", "upper"] * (level is not None), *["log_density", "pit"] * (y is not None)]
    result = {name: np.empty(len(x)) for name in names}
    tail = (1 - (level or 0)) / 2

    def of_block(rows: slice) -> None:
        centres = x[rows] @ coef.T + intercept
        mean = centres.mean(axis=1)
        centres -= mean[:, None]
        noise = sigma / np.sqrt(precisions[rows, None])
        if doubt is not None:
            noise = np.sqrt(noise**2 + doubt.amounts[rows] @ doubt.variances)
        sd = np.sqrt(np.mean(centres**2, axis=1) + np.mean(noise**2, axis=1))
        result["mean"][rows], result["sd"][rows] = mean, sd
        for name, side in (("lower", 1.0), ("upper", -1.0)) * (level is not None):
            offset = _lower_quantiles(side * centres, noise, tail, ndtri(tail), sd) if sigma.all() else ndtri(tail) * sd
            result[name][rows] = mean + side * offset
        if y is not None:
            residuals = (y[rows] - mean)[:, None] - centres
            result["log_density"][rows] = logsumexp(normal_log_density(residuals, noise), axis=1) - np.log(len(sigma))
            result["pit"][rows] = ndtr(residuals / noise).mean(axis=1)

    in_threads(of_block, blocks(len(x), BLOCK_VALUES // len(sigma)))
    return result


def normal_log_density(residual: Vector, sd: Vector | float) -> Vector:
    return np.asarray(-((residual / sd) ** 2) / 2 - np.log(sd) - math.log(2 * math.pi) / 2)


@compiled
def _lower_quantiles(centres: Matrix, noise: Matrix, tail: float, z: float, sd: Vector) -> Vector:
    """Solve mean Φ((q - centre)/sigma) = tail for each row, by Halley's method inside a shrinking bracket."""
    quantiles = np.empty(len(centres))
    for row in range(len(centres)):
        sigma = noise[row]
        low, high = np.min(centres[row] + z * sigma), np.max(centres[row] + z * sigma)
        q = min(max(z * sd[row], low), high)
        for _ in range(200):
            below = density = slope = 0.0
            for draw in range(len(sigma)):
                t = (q - centres[row, draw]) / sigma[draw]
                height = math.exp(-t * t / 2) / sigma[draw]
                below += math.erfc(-t / math.sqrt(2)) / 2
                density += height
                slope -= t * height / sigma[draw]
            excess = (below - tail * len(sigma)) * math.sqrt(2 * math.pi)
            low, high = (low, q) if excess > 0 else (q, high)
            newton = excess / density
            bend = newton * slope / (2 * density)
            proposal = q - newton / (1 - bend)
            if abs(bend) < 0.5 and low <= proposal <= high:
                q = proposal
                if abs(newton) < 1e-3 * sd[row] and abs(bend) < 1e-3:
                    break
            else:
                q = (low + high) / 2
                if high - low <= 1e-12 * sd[row]:
                    break
        quantiles[row] = q
    return quantiles
