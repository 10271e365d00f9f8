"""What a user can ask of a fit, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.registry import PRIORS, prior_named
from priorlens.errors import InputError
from priorlens.options import Options, checked_seed, integer, kind_named, options_of, positive
from priorlens.samplers.posterior import Sampling

type Alpha = float | Literal["cv"] | None


@dataclass(frozen=True)
class Settings:
    """The prior and the likelihood, what sets the prior's strength (None: the data), and how to sample."""

    prior: Prior
    likelihood: Likelihood
    alpha: Alpha
    scale: float | None
    sampling: Sampling

    @property
    def learned(self) -> bool:
        return self.alpha is None and self.scale is None

    @property
    def scale_free(self) -> bool:
        """Whether no number was given whose meaning depends on the total of the precisions."""
        return self.learned and not self.likelihood.fixed

    def learning(self) -> "Settings":
        """The same model with its strength learned, and sampled in the usual way."""
        sampling = Sampling(seed=self.sampling.seed, cores=self.sampling.cores)
        return replace(self, prior=self.prior.learned(), alpha=None, scale=None, sampling=sampling)


def checked_settings(
    prior: Prior, likelihood: Likelihood, alpha: float | str | None, scale: float | None, sampling: Sampling
) -> Settings:
    if alpha is not None and scale is not None:
        raise InputError("Give alpha or scale, not both: each sets the prior's strength.")
    if alpha is not None or (scale is not None and prior.has_blocks):
        prior.penalised()
    if prior.sparse and sampling.sampler == "nuts":
        raise InputError(f"NUTS cannot sample the exact zeros of the {prior.name} prior. Use the default sampler.")
    checked: Alpha = None
    if isinstance(alpha, str):
        if alpha != "cv":
            raise InputError(f'alpha must be a number or "cv", not "{alpha}".')
        checked = "cv"
    elif alpha is not None:
        checked = positive("alpha", alpha, or_zero=True)
    return Settings(
        prior.learned() if alpha is None and scale is None else prior,
        likelihood,
        checked,
        None if scale is None else positive("scale", scale),
        sampling,
    )


def settings_for_each(
    priors: Sequence[str],
    likelihood: Likelihood,
    alpha: float | str | None,
    scale: float | None,
    sampling: Sampling,
    options: Options,
) -> list[Settings]:
    """Each option goes to the priors that have it. One that none has is left for `prior_named` to refuse."""
    if not priors:
        raise InputError("Name at least one prior.")
    options_by_prior = {name: options_of(kind_named("prior", name, PRIORS)) for name in priors}
    unclaimed = options.keys() - set[str]().union(*options_by_prior.values())
    chosen = [
        prior_named(name, **{key: options.get(key) for key in options_by_prior[name] | unclaimed}) for name in priors
    ]
    return [
        checked_settings(prior, likelihood, alpha, scale, sampling)
        for prior in {each.name: each for each in chosen}.values()
    ]


def checked_sampling(
    sampler: str | None, draws: int, chains: int, seed: int | None, max_thin: int, cores: int | None
) -> Sampling:
    if sampler not in (None, "auto", "nuts"):
        raise InputError(f'sampler must be "auto" or "nuts", not "{sampler}".')
    return Sampling(
        sampler or "auto",
        integer("draws", draws, 8),
        integer("chains", chains, 1),
        checked_seed(seed),
        integer("max_thin", max_thin, 1),
        None if cores is None else integer("cores", cores, 1),
    )
