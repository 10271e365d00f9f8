"""The prior of the scale tau, which is learned, fixed or tied to sigma; and that of sigma."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Learned:
    """tau ~ HalfCauchy(`cauchy`), with two corrections.

    The coefficients of `outsized` columns are tiny, and each would pull tau down by a factor 1/tau, to where it
    switches off every other term. The density is multiplied by (tau/√(tau² + cauchy²))^outsized, which cancels that.

    Where the likelihood can rise for ever, as it does for separable classes, a half-Cauchy leaves the posterior
    improper. The density is then also multiplied by (1 + (tau/`tail_scale`)²)^(-`tail_power`/2).
    """

    cauchy: float
    outsized: int = 0
    tail_scale: float = math.inf
    tail_power: int = 0


@dataclass(frozen=True)
class Fixed:
    """It is infinite for a flat prior."""

    scale: float


@dataclass(frozen=True)
class Tied:
    """sigma = `ratio`·tau, which holds an L1 penalty fixed while sigma varies."""

    ratio: float


FLAT = Fixed(math.inf)


@dataclass(frozen=True)
class ScalePrior:
    """`sigma` is its fixed value, which is 1 for a likelihood that has none; or None for p(sigma) ∝ 1/sigma.

    The prior is also multiplied by exp(-`damping`·Σ eta²/2), which bounds a heavy tail that the likelihood may not.
    """

    tau: Learned | Fixed | Tied
    sigma: float | None = None
    damping: float = 0.0

    @property
    def sigma_is_free(self) -> bool:
        return self.sigma is None and not isinstance(self.tau, Tied)

    def constrained(self, sigma: float, scale: float) -> tuple[float, float]:
        """This sigma and tau, but for whichever of them is fixed or tied."""
        if isinstance(self.tau, Tied):
            return self.tau.ratio * scale, scale
        if isinstance(self.tau, Fixed):
            scale = self.tau.scale
        return self.sigma or sigma, scale
