"""The modes of tau's posterior: where they are, and how a chain gets from one to another.

Chains that all start in one mode agree with each other whatever lies beyond it. Under the Normal prior the
posterior of tau is a curve that can be scanned, and its peaks are near those under any other prior. Chains start
around each of them, and are offered Metropolis jumps between them.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_prior import Fixed, Learned, ScalePrior, Tied
from priorlens.numerics.arrays import Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.problem import Problem
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.spectrum import Spectrum, log_marginal, on_grid, spectrum_of

STEP = 0.25
GRID_POINTS = 2001
# Around a peak, log tau is logistic with this scale: wide enough to reach the peak that another prior has there.
SPREAD = 0.75
# A jump costs about a sweep. Where only one peak is known, it is tried in this share of them.
SELDOM = 1 / 16


class Peaks(NamedTuple):
    """Values of log tau to start around and to jump to, and the share of sweeps that try a jump."""

    centres: Vector
    chance: float


def scan(spectrum: Spectrum, scale_prior: ScalePrior) -> tuple[Vector, Vector]:
    """Under the Normal prior, the log tau of each peak and its log density, highest first."""
    grid = _coarse_grid(spectrum, scale_prior)
    density = np.nan_to_num(on_grid(grid, Hyperprior.of(scale_prior), spectrum), nan=-np.inf)
    tops = grid[1:-1][(density[1:-1] > density[:-2] + 1e-9) & (density[1:-1] >= density[2:])]
    # With thousands of terms a peak is far narrower than a step.
    fine = (tops if len(tops) else grid[[density.argmax()]])[:, None] + np.linspace(-STEP, STEP, 41)
    logps = on_grid(fine.ravel(), Hyperprior.of(scale_prior), spectrum).reshape(fine.shape)
    order = np.argsort(-logps.max(axis=1))
    return fine[order, logps.argmax(axis=1)[order]], logps.max(axis=1)[order]


def scale_posterior(spectrum: Spectrum, scale_prior: ScalePrior) -> tuple[Vector, Vector]:
    """A grid of log tau that covers its posterior under the Normal prior, and the log density there."""
    grid = np.sort(np.append(_coarse_grid(spectrum, scale_prior), scan(spectrum, scale_prior)[0]))
    density = on_grid(grid, Hyperprior.of(scale_prior), spectrum)
    inside = np.flatnonzero(density > density.max() - 25)
    grid = np.linspace(grid[max(inside[0] - 1, 0)], grid[min(inside[-1] + 1, len(grid) - 1)], GRID_POINTS)
    return grid, on_grid(grid, Hyperprior.of(scale_prior), spectrum)


def peaks_of(problem: Problem, scale_prior: ScalePrior) -> Peaks:
    """Where chains start and jump to. A fixed tau has one peak, which is never jumped to."""
    if isinstance(scale_prior.tau, Fixed):
        return Peaks(np.zeros(1), 0.0)
    spectrum = spectrum_of(problem)
    centres = scan(spectrum, scale_prior)[0]
    chance = SELDOM if len(centres) == 1 else 1.0
    # Under a sparse prior there may also be a mode in which most terms are switched off.
    if np.abs(centres - _log_typical(spectrum, scale_prior)).min() > 3 * SPREAD:
        centres = np.append(centres, _log_typical(spectrum, scale_prior))
    return Peaks(centres, chance)


@compiled
def propose(rng: np.random.Generator, peaks: Peaks, scale: float) -> tuple[float, float]:
    """A tau drawn without regard to the present one, and log q(present) - log q(drawn)."""
    uniform = max(rng.random(), 1e-12)
    drawn = peaks.centres[int(len(peaks.centres) * rng.random())] + SPREAD * math.log(uniform / (1 - uniform))
    back = forth = 1e-300
    for centre in peaks.centres:
        back += math.cosh((math.log(scale) - centre) / (2 * SPREAD)) ** -2
        forth += math.cosh((drawn - centre) / (2 * SPREAD)) ** -2
    return math.exp(drawn), math.log(back / forth)


@compiled
def jumped(rng: np.random.Generator, peaks: Peaks, hyperprior: Hyperprior, spectrum: Spectrum, scale: float) -> float:
    """Tau after one such proposal, with w and any free sigma integrated out."""
    (new, log_ratio), given = propose(rng, peaks, scale), (hyperprior, spectrum)
    log_ratio += log_marginal(math.log(new), given) - log_marginal(math.log(scale), given)
    return new if log_ratio > -rng.standard_exponential() else scale


def _coarse_grid(spectrum: Spectrum, scale_prior: ScalePrior) -> Vector:
    return _log_typical(spectrum, scale_prior) + np.arange(-60, 80 + STEP, STEP)


def _log_typical(spectrum: Spectrum, scale_prior: ScalePrior) -> float:
    """The prior's own scale or, if tau is tied to sigma, the tau at which all of y is noise."""
    match scale_prior.tau:
        case Learned(scale) | Fixed(scale):
            return math.log(scale)
        case Tied(ratio):
            return math.log(math.sqrt((spectrum.rss_offset + spectrum.b @ spectrum.b) / spectrum.dof) / ratio)
