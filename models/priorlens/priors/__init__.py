"""Each prior's mathematics in one place. Other code asks what a prior can do, never which one it is."""

from dataclasses import fields
from typing import Any

from priorlens.base.errors import InputError, suggestion
from priorlens.priors.base import PenalisedPrior, Prior
from priorlens.priors.elastic_net import ElasticNet
from priorlens.priors.horseshoe import Horseshoe
from priorlens.priors.laplace import Laplace
from priorlens.priors.normal import Normal

__all__ = ["PRIORS", "PenalisedPrior", "Prior", "options_of", "prior_named"]

PRIORS: dict[str, type[Prior]] = {
    "ridge": Normal,
    "normal": Normal,
    "lasso": Laplace,
    "laplace": Laplace,
    "elastic-net": ElasticNet,
    "horseshoe": Horseshoe,
}


def prior_named(name: str, **options: Any) -> Prior:
    """Options that are None were not given."""
    given = {option: value for option, value in options.items() if value is not None}
    for option in given.keys() - options_of(name):
        owner = next(known for known in PRIORS if option in options_of(known))
        raise InputError(f'{option} belongs to the prior "{owner}", not to "{name}".')
    return _kind(name)(**given)


def options_of(name: str) -> set[str]:
    return {field.name for field in fields(_kind(name))}


def _kind(name: str) -> type[Prior]:
    kind = PRIORS.get(str(name).strip().lower().replace("_", "-"))
    if kind is None:
        raise InputError(f'There is no prior "{name}". {suggestion(str(name), list(PRIORS))}')
    return kind
