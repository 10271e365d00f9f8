"""Each likelihood's mathematics in one place. Other code asks what a likelihood can do, never which one it is."""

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

__all__ = ["LIKELIHOODS", "Likelihood", "RowWiseLikelihood", "likelihood_for", "requested"]

LIKELIHOODS: dict[str, type[Likelihood]] = {
    kind.name: kind for kind in (Normal, LogNormal, StudentT, Logistic, Poisson, NegativeBinomial)
}


def requested(name: str, options: Options) -> tuple[Likelihood, TargetRule]:
    """The likelihood, and how it reads the target. "auto" is the Normal, unless the target has two values."""
    if str(name).strip().lower() != "auto":
        likelihood = made("likelihood", name, LIKELIHOODS, options)
    elif not own_options(options, LIKELIHOODS):
        return Normal(), TargetRule("either")
    else:
        likelihood = made("likelihood", "normal" if options.get("event") is None else "logistic", LIKELIHOODS, options)
    return likelihood, likelihood.target_rule


def likelihood_for(asked: Likelihood, classes: tuple[str, str] | None) -> Likelihood:
    """Once the target is read. `classes` are the labels that became 0 and 1, if it was read so."""
    return asked if classes is None else Logistic(event=classes[1], other=classes[0])
