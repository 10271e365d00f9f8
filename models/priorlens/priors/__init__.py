"""Each prior's mathematics in one place. Other code asks what a prior can do, never which one it is."""

from priorlens.base.errors import InputError, suggestion
from priorlens.priors.base import Prior
from priorlens.priors.laplace import Laplace
from priorlens.priors.normal import Normal

__all__ = ["PRIORS", "Prior", "prior_named"]

PRIORS: dict[str, type[Prior]] = {"ridge": Normal, "normal": Normal, "lasso": Laplace, "laplace": Laplace}


def prior_named(name: str) -> Prior:
    kind = PRIORS.get(str(name).strip().lower())
    if kind is None:
        raise InputError(f'There is no prior "{name}". {suggestion(str(name), list(PRIORS))}')
    return kind()
