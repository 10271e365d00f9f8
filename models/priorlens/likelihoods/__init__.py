"""Each likelihood's mathematics in one place. Other code asks what a likelihood can do, never which one it is."""

from priorlens.base.errors import InputError
from priorlens.base.options import Options, made, own_options
from priorlens.likelihoods.base import Likelihood
from priorlens.likelihoods.log_normal import LogNormal
from priorlens.likelihoods.logistic import Logistic
from priorlens.likelihoods.negative_binomial import NegativeBinomial
from priorlens.likelihoods.normal import Normal
from priorlens.likelihoods.poisson import Poisson
from priorlens.likelihoods.row_wise import RowWiseLikelihood
from priorlens.likelihoods.student_t import StudentT
from priorlens.terms.target import TargetRule

__all__ = ["LIKELIHOODS", "Likelihood", "RowWiseLikelihood", "is_open", "likelihood_for", "requested"]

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
