"""A start for a row-wise model's chains: the Ridge mode, with tau and the other parameters roughly at their best."""

from dataclasses import replace

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.distributions.likelihood_glm import Observed
from priorlens.distributions.scale_prior import Fixed, Learned, ScalePrior
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.problem import Penalty
from priorlens.samplers.split_hmc_kernel import Start
from priorlens.solvers.glm_loss import GLMLoss
from priorlens.solvers.proximal_newton import minimise

ROUNDS, MOST_ROUNDS = 4, 30


def start_of(rows: Standardised, loss: GLMLoss, scale_prior: ScalePrior, width: float) -> Start:
    """`loss` need have no parameters yet. `width` is the prior's own scale of tau.

    Rows that are far out in X can hold a loss that is not convex in a poor minimum. So that one is also started
    without them, and the better fit is taken.
    """
    rotated, data, likelihood = rows.rotated, rows.rows, loss.likelihood
    theta = np.append(rows.at_level(likelihood.level(data)), np.zeros(rotated.z.shape[1]))
    found = _mackay_updates(rotated, loss, scale_prior, width, theta)
    if not likelihood.convex and len(data.y) > 2 * len(theta):
        leverage = np.sum(rows.svd.u**2, axis=1)
        inner = data._replace(weights=data.weights * np.where(leverage > np.quantile(leverage, 0.75), 1e-9, 1.0))
        trimmed = _mackay_updates(rotated, replace(loss, rows=inner), scale_prior, 1e6 * width, theta)
        other = _mackay_updates(rotated, loss, scale_prior, trimmed.scale, trimmed.theta)
        found = max(found, other, key=lambda start: _log_likelihood(rotated, start))
    free = rows.free_size
    return found._replace(theta=np.append(found.theta[:free], found.theta[free:] @ rows.svd.vt))


def _mackay_updates(rows: Standardised, loss: GLMLoss, scale_prior: ScalePrior, scale: float, theta: Vector) -> Start:
    """Alternate the Ridge mode with tau² ← ‖w/sigma‖²/gamma, where gamma is the effective number of weights.

    That is MacKay's (1992) update, with one more weight of the prior's own size. The groups' sd over sigma, `ratio`, is
    updated alike. A flat prior is approached as a wide one.
    """
    likelihood, tau, free = loss.likelihood, scale_prior.tau, rows.free_size
    observed, count = Observed.of(loss.rows), float(loss.rows.weights.sum())
    scale = tau.scale if isinstance(tau, Fixed) else scale
    cauchy, tail_scale = (tau.cauchy, tau.tail_scale) if isinstance(tau, Learned) else (scale, np.inf)
    eta = rows.eta(theta)
    dof_used, ratio, last_unit = float(free), 0.5, np.inf
    for number in range(MOST_ROUNDS):
        parameters = likelihood.guess(observed, eta, max(1 - dof_used / count, 0.2)) | likelihood.fixed
        unit = float(likelihood.unit(parameters)) or 1.0
        if loss.groups is not None:
            parameters["group_sd"] = ratio * unit
        loss = replace(loss, parameters=parameters)
        theta = minimise(rows, loss, Penalty(0.0, scale**-2), theta, 1e-4)
        eta, u, _ = loss.profiled(rows.eta(theta))
        curvature = loss.derivatives(eta)[1]
        dof_used = gamma = _effective_number(curvature @ rows.z**2, scale)
        if not isinstance(tau, Fixed):
            scale = min(float(np.sqrt((theta[free:] @ theta[free:] / unit**2 + cauchy**2) / (gamma + 1))), tail_scale)
        if loss.groups is not None:
            gamma = _effective_number(np.bincount(loss.groups.pooling.codes, curvature), ratio)
            ratio = float(np.sqrt((u @ u / unit**2 + 0.25) / (gamma + 1)))
            dof_used += gamma
        # Where the terms can fit anything, sigma would go on falling.
        if number + 1 >= ROUNDS and (unit > 0.8 * last_unit or 2 * dof_used > count):
            break
        last_unit = unit
    return Start(loss, theta, scale)


def _effective_number(information: Array, scale: float) -> float:
    """The sum over the weights of the share of each one's precision that the data give."""
    return float(np.sum(information / (information + scale**-2)))


def _log_likelihood(rows: Standardised, start: Start) -> float:
    loss, data = start.loss, rows.rows
    eta = loss.profiled(rows.eta(start.theta)).eta
    return float(data.weights @ loss.likelihood.log_density(data.y, eta, loss.parameters, data.precisions))
