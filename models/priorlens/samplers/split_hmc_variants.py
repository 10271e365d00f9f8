"""The ways in which split HMC can sweep, and what each costs. Nothing is timed, so a seed always picks the same."""

from typing import NamedTuple

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_prior import FLAT, ScalePrior
from priorlens.errors import InputError
from priorlens.numerics.arrays import Vector
from priorlens.solvers.glm_loss import GLMLoss

# With more terms than this for each row, the sweep in eta is the cheaper.
WIDE = 1.2
MOST_TALL_TERMS = 1000
# Sweeps in eta for each n²p product, with the full Gaussian and with its diagonal.
INNER, DIAGONAL_INNER = 6, 10
# The diagonal serves columns that are not orthogonal while the data tell a term at most this much beside its prior.
# It makes a logistic fit at 300 × 300 six times as fast.
MOST_INFORMATION = 2.0


class Variant(NamedTuple):
    """If `wide`, the trajectories are in eta, and otherwise in the terms. Their Gaussian may be only `diagonal`."""

    rows: int
    terms: int
    wide: bool
    diagonal: bool

    @property
    def inner(self) -> int:
        if not self.wide:
            return 1
        return DIAGONAL_INNER if self.diagonal else INNER

    def cost(self, steps: int, factors: int = 1, groups: int = 0) -> float:
        """Of a sweep with so many kicks and Cholesky factors, in the units of `sweep_cost`."""
        rows, size = self.rows, self.rows if self.wide else self.terms
        factor = 0.0 if self.diagonal else size**2 * (size / 3 + groups + 50)
        each = factors * factor + (steps + factors) * rows * (7 * size + 200) + 2e4
        return self.inner * each + self.wide * rows**2 * (0.6 * self.terms + 3 * rows) + 1000 * self.terms


def variants_for(
    rows: Standardised, prior: Prior, scale_prior: ScalePrior, loss: GLMLoss, rotated: bool, information: Vector
) -> list[Variant]:
    """The one to try first, and last the one that always serves. `information` is each row's curvature times tau²."""
    count, size = (rows.rotated if rotated else rows).z.shape
    wide = not rotated and size > WIDE * count
    if wide and scale_prior.sigma is None and prior.mixture is not None and not prior.mixture.is_scale_family():
        wide = False
        if size > MOST_TALL_TERMS:
            raise InputError(
                f"With more terms than rows, a {loss.likelihood.name} {prior.name} at a given strength takes at most "
                f"{MOST_TALL_TERMS:,} terms. Give sigma too, or let the strength be learned."
            )
    full = Variant(count, size, wide, False)
    if loss.parameters or prior.heavy_tailed or scale_prior.tau == FLAT:
        return [full]
    # Each comes with the trajectories that it needs for one of the full Gaussian's.
    quick: dict[Variant, float] = {full: 1.0}
    if (rotated or wide) and information.std() < information.mean():  # the weighted columns are nearly orthogonal
        quick[full._replace(diagonal=True)] = 1.0 if wide else 1.5
    if not rotated and np.median(information @ rows.z**2) < MOST_INFORMATION:
        quick[Variant(count, size, False, True)] = 8.0 if wide else 3.0
    return [min(quick, key=lambda variant: quick[variant] * variant.cost(2)), full]
