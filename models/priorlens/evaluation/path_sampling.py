"""The log marginal likelihood: exact for the Normal prior, and by path sampling for scale mixtures.

Path sampling (Gelman and Meng 1998) integrates d log Z along a path of models, from one whose evidence Z is known.

The improper priors have density 1 in the intercept, in each exempt coefficient and in log sigma. That fixes a
constant which all models of the same data share.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from priorlens.distributions.scale_mixture import Mixture
from priorlens.distributions.scale_prior import Fixed, ScalePrior
from priorlens.distributions.tempered import Tempered
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.design import Design
from priorlens.numerics.jit import compiled
from priorlens.numerics.lapack import invert
from priorlens.numerics.measured import Measured
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import blocks, in_threads, silent
from priorlens.samplers.chains import Draws
from priorlens.samplers.gibbs_kernel import BlockGibbs, block_cost
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.mode_jumping import scale_posterior
from priorlens.samplers.spectrum import on_grid, spectrum_of

CHAINS = 4  # in each direction
POWERS = 8
RUNG = 0.25
FULL_EFFORT = 2.5


class TemperedGibbs(BlockGibbs):
    """The block Gibbs kernel, with each draw's local variables stored as its `latent`."""

    def __init__(self, problem: Problem, scale_prior: ScalePrior, mixture: Mixture, rng: np.random.Generator) -> None:
        super().__init__(problem, scale_prior, mixture, rng.spawn(CHAINS), None)
        self.latent_size = problem.size

    def latent_every(self, draws: int) -> int:
        return 1


def log_constant(design: Design, sigma_is_fixed: bool) -> float:
    """The part of the log evidence that depends on neither tau nor sigma, which the samplers' densities leave out."""
    dof = design.problem.dof
    flat = (
        np.log(np.linalg.norm(design.free_root, axis=0)).sum()
        + (design.factor.log_precision - design.layout.intercept * math.log(design.factor.weight)) / 2
    )
    if sigma_is_fixed:
        return float(flat - dof / 2 * math.log(2 * math.pi))
    return float(flat + math.lgamma(dof / 2) - math.log(2) - dof / 2 * math.log(math.pi))


def normal_evidence_at(design: Design, scales: Vector, sigma: float | None = None) -> Vector:
    """The Normal prior's log evidence at each tau, with sigma integrated out unless it is given."""
    density = on_grid(np.log(scales), Hyperprior.of(ScalePrior(Fixed(1.0), sigma)), spectrum_of(design.problem))
    return density + log_constant(design, sigma is not None)


def log_evidence(
    design: Design, mixture: Mixture | None, scale_prior: ScalePrior, seed: int, effort: float = FULL_EFFORT
) -> Measured:
    """The log evidence, with whatever `scale_prior` leaves free integrated out. Draws grow with the `effort`.

    For a mixture, it is the Normal prior's plus the integral of d log Z / d power along `Tempered`.
    """
    if isinstance(scale_prior.tau, Fixed):
        normal = float(normal_evidence_at(design, np.array([scale_prior.tau.scale]), scale_prior.sigma)[0])
    else:
        grid, density = scale_posterior(spectrum_of(design.problem), scale_prior)
        normal = logsumexp(density) + math.log(grid[1] - grid[0]) + log_constant(design, not scale_prior.sigma_is_free)
    if mixture is None:
        return Measured(float(normal), 0.0)

    nodes, weights = np.polynomial.legendre.leggauss(POWERS)
    powers = (nodes + 1) / 2

    def slope(index: int, draws: Draws) -> Array:
        width = (draws.parameters["sigma"] * draws.scale)[..., None]
        variances = np.asarray(mixture.variance(draws.latent, width))  # type: ignore[arg-type]
        scores = _scores(design.problem, variances ** powers[index], draws, _integrates_sigma(mixture, scale_prior))
        return np.asarray(np.sum(scores * np.log(variances), axis=-1).mean(axis=1))

    models = [(scale_prior, float(power)) for power in powers]
    totals = np.dot(weights / 2, _along_path(design.problem, mixture, models, slope, seed, effort))
    return Measured(float(normal + totals.mean()), float(totals.std(ddof=1) / np.sqrt(len(totals))))


def mixture_evidence_at(
    design: Design, mixture: Mixture, scales: Vector, sigma: float | None, seed: int
) -> tuple[Vector, Vector, Vector]:
    """For a scale family, at each tau: the log evidence, its Monte Carlo error, and sigma's posterior median.

    d log Z / d log tau is integrated along a ladder, outwards from its peak, where `log_evidence` anchors it.
    """
    low, high = np.log(scales.min()) - RUNG, np.log(scales.max()) + RUNG
    rungs = np.linspace(low, high, int(np.clip((high - low) / RUNG, 5, 80)))
    scale_priors = [ScalePrior(Fixed(float(scale)), sigma) for scale in np.exp(rungs)]

    def slope_and_sigma(index: int, draws: Draws) -> Array:
        assert draws.latent is not None
        scores = _scores(design.problem, draws.latent, draws, _integrates_sigma(mixture, scale_priors[index]))
        slope = 2 * scores.sum(axis=-1).mean(axis=1)
        return np.column_stack([slope, np.log(np.median(draws.parameters["sigma"], axis=1))])

    models = [(each, 1.0) for each in scale_priors]
    found = _along_path(design.problem, mixture, models, slope_and_sigma, seed, effort=1)
    integral = CubicSpline(rungs, found[..., 0]).antiderivative()
    peak = int(integral(rungs).mean(axis=1).argmax())
    anchor = log_evidence(design, mixture, scale_priors[peak], seed)
    by_chain = integral(np.log(scales)) - integral(rungs[peak])
    se = np.hypot(anchor.se, by_chain.std(axis=1, ddof=1) / np.sqrt(by_chain.shape[1]))
    medians = np.exp(np.interp(np.log(scales), rungs, found[..., 1].mean(axis=1)))
    return anchor.value + by_chain.mean(axis=1), se, medians


def _along_path(
    problem: Problem,
    mixture: Mixture,
    models: Sequence[tuple[ScalePrior, float]],
    measure: Callable[[int, Draws], Array],
    seed: int,
    effort: float,
) -> Array:
    """`measure` of the draws at each strength and power, by model and chain.

    Half the chains walk the path backwards, so that lagging behind it shows up as disagreement between them.
    """
    draws = int(effort * np.clip(3e8 / block_cost(*problem.a.shape), 12, 200))
    halves = []
    for direction, rng in zip((1, -1), np.random.default_rng(seed).spawn(2), strict=True):
        order = list(range(len(models)))[::direction]
        scale_prior, power = models[order[0]]
        kernel = TemperedGibbs(problem, scale_prior, Tempered(mixture, power), rng)
        kernel.run_chains(10, min(10 + draws, 100) // 10, silent)
        found = []
        for index in order:
            kernel.scale_prior, power = models[index]
            kernel.mixture = Tempered(mixture, power)
            kernel.run_chains(10, (10 + draws // 4) // 10, silent)
            found.append(measure(index, kernel.run_chains(draws, 1 if problem.wide else 2, silent)))
        halves.append(np.array(found[::direction]))
    return np.concatenate(halves, axis=1)


def _integrates_sigma(mixture: Mixture, scale_prior: ScalePrior) -> bool:
    return mixture.is_scale_family() and scale_prior.sigma_is_free


def _scores(problem: Problem, variances: Array, draws: Draws, integrate_sigma: bool) -> Array:
    """For each draw and term, d log p(y | variances) / d log variance, with w integrated out."""
    roots = (draws.scale[..., None] * np.sqrt(variances)).reshape(-1, problem.size)
    sigma = draws.parameters["sigma"].reshape(-1, 1)

    def of_block(rows: slice) -> Matrix:
        standardised, resolved = (_wide if problem.wide else _tall)(problem, roots[rows])
        precision = sigma[rows] ** -2.0
        if integrate_sigma:
            penalised_rss = problem.rss(standardised * roots[rows]) + np.sum(standardised**2, axis=1)
            precision = problem.dof / penalised_rss[:, None]
        return np.asarray(precision * standardised**2 - resolved) / 2

    size = int(np.clip(1e6 / problem.a.size, 1, len(roots) / 4))
    return np.vstack(in_threads(of_block, blocks(len(roots), size))).reshape(variances.shape)


def _tall(problem: Problem, roots: Matrix) -> tuple[Matrix, Matrix]:
    """Each term's posterior mean over its root variance, and the share of its variance that the data remove."""
    inverse = problem.gram * roots[:, None, :] * roots[:, :, None] + np.eye(problem.size)
    _invert_each(inverse)
    return np.matvec(inverse, problem.b @ problem.a * roots), 1 - np.diagonal(inverse, axis1=1, axis2=2)


def _wide(problem: Problem, roots: Matrix) -> tuple[Matrix, Matrix]:
    """The same, through n×n matrices."""
    scaled = problem.a * roots[:, None, :]
    whitener = scipy.linalg.inv(np.linalg.cholesky(scaled @ scaled.mT + np.eye(len(problem.b))), check_finite=False)
    whitened = whitener @ scaled
    return np.vecmat(whitener @ problem.b, whitened), np.einsum("dij,dij->dj", whitened, whitened)


@compiled
def _invert_each(matrices: Array) -> None:
    """In place. One that rounding has made singular becomes NaN, where NumPy's inverse would raise an error."""
    for k in range(len(matrices)):
        if not invert(matrices[k]):
            matrices[k].fill(np.nan)
