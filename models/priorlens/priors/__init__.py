"""Each prior's mathematics in one place. Other code asks what a prior can do, never which one it is."""

from priorlens.base.options import made
from priorlens.priors.base import PenalisedPrior, Prior
from priorlens.priors.elastic_net import ElasticNet
from priorlens.priors.horseshoe import Horseshoe
from priorlens.priors.laplace import Laplace
from priorlens.priors.normal import Normal
from priorlens.priors.spike_slab import SpikeSlab

__all__ = ["PRIORS", "PenalisedPrior", "Prior", "prior_named"]

PRIORS: dict[str, type[Prior]] = {
    "ridge": Normal,
    "normal": Normal,
    "lasso": Laplace,
    "laplace": Laplace,
    "elastic-net": ElasticNet,
    "horseshoe": Horseshoe,
    "spike-slab": SpikeSlab,
}


def prior_named(name: str, **options: float | str | None) -> Prior:
    return made("prior", name, PRIORS, options)
