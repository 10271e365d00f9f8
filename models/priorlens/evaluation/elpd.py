"""Each row's left-out log density under some fits, and whether one fit is clearly ahead of another.

Their sum over the rows estimates the expected log predictive density, or elpd (Vehtari, Gelman and Gabry 2017).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from priorlens.evaluation.held_out import HeldOut, any_held_out
from priorlens.evaluation.psis import leave_one_out
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Vector
from priorlens.numerics.measured import Measured, weighted_mean
from priorlens.numerics.threads import Progress, serial_blas, silent

# Below this difference in elpd, its standard error is itself unreliable (Sivula and others 2020).
SMALLEST_DIFFERENCE = 4.0


@dataclass(frozen=True)
class PointwiseElpd:
    """`log_density` has a column for each fit, and a row for each scored row, indexed by its position in the sample.

    `residuals` are laid out alike. The rows have these `weights`, and stand for `count` rows. Those with one number in
    `clusters` are not independent. `psis` has each fit's `leave_one_out`, where it was tried. `folds` has the refits,
    and is empty if PSIS served.
    """

    log_density: pd.DataFrame
    residuals: pd.DataFrame
    weights: Vector
    count: float
    clusters: Indices | None
    psis: dict[str, pd.DataFrame]
    folds: dict[str, HeldOut]

    def total(self, values: ArrayLike) -> Measured:
        """Sum a value for each scored row, scaled up to `count` rows."""
        return weighted_mean(self.count * np.asarray(values), self.weights, self.clusters)

    def difference(self, first: str, second: str) -> Measured:
        """The first's elpd less the second's, with the standard error of paired rows."""
        return self.total(self.log_density[first] - self.log_density[second])

    def is_ahead(self, first: str, second: str) -> bool:
        """Whether the first clearly predicts better than the second."""
        return is_clear(self.log_density[first] - self.log_density[second], self.weights, self.count, self.clusters)

    def without(self, positions: Indices) -> "PointwiseElpd":
        """The same, had these rows of the sample not been scored."""
        kept = ~self.log_density.index.isin(positions)
        return replace(
            self,
            log_density=self.log_density[kept],
            residuals=self.residuals[kept],
            weights=self.weights[kept],
            count=self.count * float(self.weights[kept].sum() / self.weights.sum()),
            clusters=None if self.clusters is None else self.clusters[kept],
        )


def is_clear(gains: ArrayLike, weights: Vector, count: float, clusters: Indices | None = None) -> bool:
    """Whether these gains in log density, scaled up to `count` rows, add up to more than 4 and two standard errors.

    One wild row makes a standard error as large as its own gain, however well the others agree with it. Capping the
    gains can only understate their sum, so it is also enough if that holds with no row counted for more than 4.
    """
    for cap in (np.inf, SMALLEST_DIFFERENCE):
        total = weighted_mean(count * np.minimum(gains, cap), weights, clusters)
        if total.value > max(2 * total.se, SMALLEST_DIFFERENCE):
            return True
    return False


def pointwise_elpd(
    fits: Mapping[str, Trained],
    discretised: bool = False,
    *,
    conditional: bool = False,
    tolerated: float = 0.0,
    progress: Progress = silent,
) -> PointwiseElpd:
    """Score fits of the same rows by PSIS-LOO where that is reliable, and otherwise by refits without five folds.

    Left out alone, a row would be predicted from its own copies, its group, or the rows that follow it, so those call
    for folds too.

    Args:
        discretised: score the probability of the recorded whole number.
        conditional: let a row be predicted from the rest of its group, or from the row before it. That tells fits
            with the same dependence apart most sharply.
        tolerated: the share of the rows whose Pareto k may be too high.
    """
    first = next(iter(fits.values()))
    data, seed = first.training.data, first.training.seed
    psis = {}
    with serial_blas():
        for name, fit in fits.items():
            if conditional or not (fit.group or fit.ordered):
                psis[name] = leave_one_out(fit, fit.training.data.sample(seed), discretised)
    if conditional:
        needs_folds = data.copies is not None
        fits = {name: fit.held_out_by(groups=data.copies) if fit.group else fit for name, fit in fits.items()}
    else:
        needs_folds = data.forward or any(fit.training.data.together is not None for fit in fits.values())

    folds, clusters = {}, None
    if needs_folds or any(each["unreliable"].mean() > tolerated for each in psis.values()):
        folds = {name: any_held_out(fit, progress, seed, discretised) for name, fit in fits.items()}
        scores = {name: each.scores["posterior"].set_axis(each.sampled) for name, each in folds.items()}
        clusters = next(iter(folds.values())).clusters
    else:
        scores = psis
    log_density, residuals = (
        pd.concat({name: each[key] for name, each in scores.items()}, axis=1) for key in ("log_score", "residual")
    )
    weights = data.sample(seed).weights[log_density.index]
    return PointwiseElpd(log_density, residuals, weights, float(weights.sum()), clusters, psis, folds)
