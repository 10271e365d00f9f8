"""Point estimates along a range of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.distributions.prior import PenalisedPrior
from priorlens.errors import InputError
from priorlens.fitting.kernels import with_pilot_parameters
from priorlens.fitting.model import Model
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.options import positive


@dataclass(frozen=True)
class Path:
    """`coef` has a row for each of `alphas` and a column for each of `terms`, in the user's units."""

    alphas: Vector
    coef: Matrix
    intercept: Vector
    terms: list[str]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.coef, index=pd.Index(self.alphas, name="alpha"), columns=self.terms)


def path_of(model: Model, terms: list[str], prior: PenalisedPrior, alphas: Sequence[float] | Vector | None) -> Path:
    model = with_pilot_parameters(model)
    grid = model.alpha_grid(prior) if alphas is None else checked_alphas(alphas)
    return Path(grid, *model.modes(prior, grid), terms)


def checked_alphas(alphas: Sequence[float] | Vector) -> Vector:
    grid = np.array([positive("alpha", alpha, or_zero=True) for alpha in np.ravel(alphas).tolist()])
    if len(grid) == 0:
        raise InputError("alphas is empty. Give at least one, or None for the default range.")
    return grid
