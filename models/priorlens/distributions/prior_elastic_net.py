"""The elastic net's prior (Zou and Hastie 2005; Li and Lin 2010): a Laplace density times a Normal one.

With r = l1_ratio and u = w/width, p(w) ∝ exp(-r |u| - (1 - r) shape u²/2). There are two choices of shape:

- the width itself, so that the mode has scikit-learn's l1_ratio at every sigma and tau. That is for a strength
  that the user gives. The prior then depends on the units of y, as ElasticNet does.
- 1, so that no unit enters. That is for a learned strength. The l1_ratio that the mode solves is then an output.
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from priorlens.distributions.prior_laplace import LaplacePrior, laplace_local
from priorlens.distributions.scale_mixture import Mixture
from priorlens.errors import InputError
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.linalg import dot, one_norm
from priorlens.numerics.problem import Penalty


@compiled
def log_share(ratio: float, shape: float) -> float:
    """The log of the mean of the Normal factor under the Laplace density: x·Mills(x), x = r/√((1 - r) shape)."""
    inverse_square = (1 - ratio) * shape / ratio**2
    if inverse_square < 1e-3:  # where erfc would underflow, the asymptotic series is exact to rounding
        t = inverse_square
        return math.log1p(-t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t)))))
    x = 1 / math.sqrt(inverse_square)
    return math.log(x * math.sqrt(math.pi / 2) * math.erfc(x / math.sqrt(2))) + x * x / 2


@compiled
def log_elastic_net(ratio: float, shape: float, w: Vector, width: float) -> float:
    energy = (ratio * one_norm(w) + (1 - ratio) * shape / width * dot(w, w) / 2) / width
    return -energy - len(w) * (math.log(2 * width / ratio) + log_share(ratio, shape))


class ElasticNetMixture(NamedTuple):
    """The local variable is the Laplace factor's. The Normal factor adds its precision, and tilts its density."""

    ratio: float
    unit_free: bool

    def variance(self, local: float, width: float) -> float:
        shape = 1.0 if self.unit_free else width
        return local / (self.ratio**2 + (1 - self.ratio) * shape * local)

    def log_local(self, local: float, width: float) -> float:
        shape = 1.0 if self.unit_free else width
        return math.log(local / 2 / math.sqrt(1 + (1 - self.ratio) * shape * local / self.ratio**2)) - local / 2

    def log_normaliser(self, width: float) -> float:
        return log_share(self.ratio, 1.0 if self.unit_free else width)

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        return laplace_local(self.ratio * abs(w) / width, rng.standard_normal(), rng.random())

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        return log_elastic_net(self.ratio, 1.0 if self.unit_free else width, w, width)

    def spread(self, width: float) -> float:
        return width / math.sqrt(self.ratio**2 / 2 + (1 - self.ratio) * (1.0 if self.unit_free else width))

    def is_scale_family(self) -> bool:
        return self.unit_free

    def is_heavy_tailed(self) -> bool:
        return False

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        return math.nan


@dataclass(frozen=True)
class ElasticNet(LaplacePrior):
    l1_ratio: float = 0.5

    name = "elastic-net"
    family = "Laplace × Normal"
    colour = "#009E73"
    statement = "density ∝ exp(−(l1_ratio·|w| + (1 − l1_ratio)·w²/2) / ({width}))"
    objective = "{loss}/(2n) + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)"

    def __post_init__(self) -> None:
        if not (isinstance(self.l1_ratio, Real) and 0 < self.l1_ratio <= 1):
            raise InputError(f'l1_ratio must be above 0 and at most 1, not {self.l1_ratio!r}. For 0, use "ridge".')

    def learned(self) -> "UnitFreeElasticNet":
        return UnitFreeElasticNet(self.l1_ratio)

    def shape(self, width: Any) -> Any:
        return width

    def variable(self, name: str, width: Any, centred: bool = True, **dims: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        ratio = float(self.l1_ratio)
        w = super().variable(name, width / ratio, centred, **dims)
        if ratio < 1:
            curvature = pt.as_tensor(np.float64(1 - ratio)) * self.shape(width)
            x = ratio / pt.sqrt(curvature)
            share = pt.log(x * math.sqrt(2 * math.pi)) + x**2 / 2 + pm.logcdf(pm.Normal.dist(), -x)
            pm.Potential("normal_factor", pt.sum(-curvature * (w / width) ** 2 / 2 - share))
        return w

    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        """|w|/width is a Normal's tail, whose survival function is inverted on the log scale."""
        if self.l1_ratio == 1:
            return super().draw(rng, width, size)
        root, signs = np.sqrt((1 - self.l1_ratio) * self.shape(width)), super().draw(rng, np.ones_like(width), size)
        edge = self.l1_ratio / root
        return np.asarray(width * np.sign(signs) * (-ndtri_exp(log_ndtr(-edge) - np.abs(signs)) - edge) / root)

    @property
    def mixture(self) -> Mixture:
        return ElasticNetMixture(float(self.l1_ratio), False)

    def log_density(self, w: Vector, width: float) -> float:
        return log_elastic_net(float(self.l1_ratio), float(self.shape(width)), np.ascontiguousarray(w), width)

    def penalty(self, alpha: float, count: float) -> Penalty:
        return Penalty(count * alpha * self.l1_ratio, count * alpha * (1 - self.l1_ratio))


@dataclass(frozen=True)
class UnitFreeElasticNet(ElasticNet):
    """Its `penalty` and `alpha` are scikit-learn's, at the l1_ratio that the mode solves when sigma·tau is `anchor`."""

    anchor: float = 1.0

    statement = "density ∝ exp(−r·|u| − (1 − r)·u²/2), with u = w/({width}) and r the l1_ratio given"
    alpha_formula = "(r·{sigma}/tau + (1 − r)/tau²)/n"

    def anchored(self, width: float) -> "UnitFreeElasticNet":
        return replace(self, anchor=width)

    def shape(self, width: Any) -> Any:
        return 1.0

    @property
    def mixture(self) -> Mixture:
        return ElasticNetMixture(float(self.l1_ratio), True)

    def penalty(self, alpha: float, count: float) -> Penalty:
        # Each share is computed by itself: with y in large units, one minus the first would have no digits left.
        l1, l2 = self.l1_ratio, (1 - self.l1_ratio) / self.anchor
        return Penalty(count * alpha * (l1 / (l1 + l2)), count * alpha * (l2 / (l1 + l2)))

    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        """The alpha at which scikit-learn's prior has this one's `spread`. At the anchor the two are identical."""
        l1, l2 = self.penalty(1.0, 1.0)
        inverse = math.sqrt(self.l1_ratio**2 / 2 + 1 - self.l1_ratio) / scale  # sigma over the spread
        root = l2 + np.sqrt(l2**2 + 2 * (l1 * inverse / np.where(sigma > 0, sigma, 1.0)) ** 2)
        return np.asarray(2 * inverse**2 / (count * np.where(root > 0, root, 1.0)))
