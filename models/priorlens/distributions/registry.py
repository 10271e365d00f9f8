"""Priors and likelihoods by name. Other code asks what one can do, never which one it is."""

from priorlens.data.encoding import Encoding
from priorlens.data.target import TargetRule
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.likelihood_log_normal import LogNormal
from priorlens.distributions.likelihood_logistic import Logistic
from priorlens.distributions.likelihood_negative_binomial import NegativeBinomial
from priorlens.distributions.likelihood_normal import Normal
from priorlens.distributions.likelihood_poisson import Poisson
from priorlens.distributions.likelihood_student_t import StudentT
from priorlens.distributions.prior import Prior
from priorlens.distributions.prior_additive import Additive
from priorlens.distributions.prior_elastic_net import ElasticNet
from priorlens.distributions.prior_horseshoe import Horseshoe
from priorlens.distributions.prior_laplace import LaplacePrior
from priorlens.distributions.prior_normal import NormalPrior
from priorlens.distributions.prior_spike_slab import SpikeSlab
from priorlens.errors import InputError
from priorlens.options import Options, made, own_options

PRIORS: dict[str, type[Prior]] = {
    "ridge": NormalPrior,
    "normal": NormalPrior,
    "lasso": LaplacePrior,
    "laplace": LaplacePrior,
    "elastic-net": ElasticNet,
    "horseshoe": Horseshoe,
    "spike-slab": SpikeSlab,
    "additive": Additive,
}


def prior_named(name: str, **options: float | str | None) -> Prior:
    return made("prior", name, PRIORS, options)


LIKELIHOODS: dict[str, type[Likelihood]] = {
    kind.name: kind for kind in (Normal, LogNormal, StudentT, Logistic, Poisson, NegativeBinomial)
}


def requested(name: str, options: Options, has_trials: bool = False) -> tuple[Likelihood, TargetRule]:
    """The likelihood, and how it reads the target. "auto" is the Normal, unless the target has two values or trials."""
    if is_open(name, options) and not has_trials:
        return Normal(), TargetRule("either")
    if str(name).strip().lower() == "auto":
        name = "logistic" if has_trials or options.get("event") is not None else "normal"
    likelihood = made("likelihood", name, LIKELIHOODS, options)
    if has_trials:
        if not isinstance(likelihood, Logistic):
            raise InputError(f'trials are for the logistic likelihood, not for "{name}". An exposure is an offset.')
        if likelihood.event is not None:
            raise InputError("With trials the target counts the successes, so there is no event to name.")
        likelihood = Logistic(has_trials=True)
    return likelihood, likelihood.target_rule


def is_open(name: str, options: Options) -> bool:
    """Whether the user has left the likelihood to be chosen."""
    return str(name).strip().lower() == "auto" and not own_options(options, LIKELIHOODS)


def likelihood_for(asked: Likelihood, classes: tuple[str, str] | None) -> Likelihood:
    """Once the target is read. `classes` are the labels that became 0 and 1, if it was read so."""
    if classes is None:
        return asked
    return Logistic(event=classes[1], other=classes[0], has_trials=asked.target_rule.reads == "successes")


def dependence_of(encoding: Encoding) -> type[Dependence] | None:
    if encoding.group:
        return Groups
    return AR1 if encoding.ordered else None
