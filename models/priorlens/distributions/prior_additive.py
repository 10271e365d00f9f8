"""The additive prior: every block of terms is Ridge with a scale of its own, which may be exactly zero.

    w_b ~ Normal(0, sigma·s_b), on terms that are scaled so that the block's variances sum to 1
    s_b = 0 with probability 1 - share, and otherwise log s_b ~ Logistic(log typical, 1/2)
    share ~ Beta(1, 1 + the kind's blocks over a tenth of the rows), and log typical ~ Normal(log 0.2, 1)

Each kind of block has its own share and typical scale. The slab is the hyper-g prior of Liang and others (2008), and
the blocks are selected as in Scheipl, Fahrmeir and Kneib (2012).
"""

import math

import numpy as np

from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import PenalisedPrior, Prior
from priorlens.errors import InputError
from priorlens.numerics.arrays import Array
from priorlens.numerics.jit import compiled

KINDS = ("line", "curve", "levels", "labels", "trend", "season", "pair")
TYPICAL_SCALE, TYPICAL_SPREAD = 0.2, 0.5
ROWS_A_BLOCK = 10
# No scale is larger: with a sigma, where rounding would decide; and without, so that separable classes have a
# posterior.
LARGEST_SCALE, LARGEST_WITHOUT_SIGMA = 1e5, 20.0


def largest_scale(likelihood: Likelihood) -> float:
    return LARGEST_SCALE if likelihood.width_parameter else LARGEST_WITHOUT_SIGMA


def absent_blocks(kind: str, blocks: float, rows: float) -> float:
    """The second parameter of the share's Beta prior: the more blocks there are for the rows, the fewer are expected.

    Of the kinds that are only offered on the chance, about two blocks are expected however many there are.
    """
    return 1 + blocks * (ROWS_A_BLOCK / rows + (0.5 if kind in ("curve", "labels", "pair") else 0.0))


@compiled
def log_slab(scale: float, typical: float) -> float:
    """The log density of log(scale), less a constant."""
    square = (scale / typical) ** 2
    return math.log(square / (1 + square) ** 2)


@compiled
def log_typical_prior(typical: float) -> float:
    """The log density of log(typical), less a constant."""
    return -((math.log(typical / TYPICAL_SCALE) / TYPICAL_SPREAD) ** 2) / 2


class Additive(Prior):
    name = "additive"
    family = "additive"
    colour = "#117733"
    statement = "Normal(0, {sigma}·s[b]) in block b, whose terms are scaled to a total variance of 1"
    sparse = True
    has_blocks = True

    @property
    def has_mode(self) -> bool:
        return True

    def penalised(self) -> PenalisedPrior:
        raise InputError("The additive prior has no one alpha: each block of terms has a strength of its own.")

    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        """`width` is sigma·s, for each term."""
        return width * rng.standard_normal(width.shape)

    def variable(self, name: str, width: object, centred: bool = True, **shape: object) -> object:
        raise InputError("The additive prior is written in PyMC together with its blocks: use fit.pymc_model().")
