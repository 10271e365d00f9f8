import inspect

from priorlens import BayesianClassifier, BayesianRegressor
from priorlens.distributions.registry import LIKELIHOODS, PRIORS
from priorlens.options import OPTIONS, options_of


def test_every_option_has_an_owner_and_reaches_the_command_and_the_estimators(run):
    of_priors = set().union(*map(options_of, PRIORS.values()))
    assert of_priors.union(*map(options_of, LIKELIHOODS.values())) == set(OPTIONS)
    assert all(f"--{name.replace('_', '-')}" in run("fit", "--help")[1] for name in OPTIONS)
    assert all(of_priors <= set(inspect.signature(kind).parameters) for kind in (BayesianRegressor, BayesianClassifier))
