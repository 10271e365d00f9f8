"""What a user can ask of a fit, checked once."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from priorlens.base.checks import checked_seed, positive, whole
from priorlens.base.errors import InputError
from priorlens.inference.posterior import Sampling
from priorlens.priors import Prior

type Alpha = float | Literal["cv"] | None


@dataclass(frozen=True)
class Settings:
    """The prior, what sets its strength and sigma (None: the data), and how to sample."""

    prior: Prior
    alpha: Alpha
    scale: float | None
    sigma: float | None
    sampling: Sampling

    @property
    def learned(self) -> bool:
        return self.alpha is None and self.scale is None

    @property
    def scale_free(self) -> bool:
        """Whether no number was given whose meaning depends on the total of the precisions."""
        return self.learned and self.sigma is None

    def learning(self) -> "Settings":
        """The same model with its strength learned, and sampled in the usual way."""
        sampling = Sampling(seed=self.sampling.seed, cores=self.sampling.cores)
        return replace(self, prior=self.prior.learned(), alpha=None, scale=None, sampling=sampling)


def checked_settings(prior: Prior, alpha: Any, scale: Any, sigma: Any, sampling: Sampling) -> Settings:
    if alpha is not None and scale is not None:
        raise InputError("Give alpha or scale, not both: each sets the prior's strength.")
    if alpha is not None:
        prior.penalised()
    if isinstance(alpha, str):
        if alpha != "cv":
            raise InputError(f'alpha must be a number or "cv", not "{alpha}".')
    elif alpha is not None:
        alpha = positive("alpha", alpha, or_zero=True)
    return Settings(
        prior.learned() if alpha is None and scale is None else prior,
        alpha,
        None if scale is None else positive("scale", scale),
        None if sigma is None else positive("sigma", sigma),
        sampling,
    )


def checked_sampling(sampler: Any, draws: Any, chains: Any, seed: Any, max_thin: Any, cores: Any) -> Sampling:
    if sampler not in (None, "auto", "nuts"):
        raise InputError(f'sampler must be "auto" or "nuts", not "{sampler}".')
    return Sampling(
        sampler or "auto",
        whole("draws", draws, 8),
        whole("chains", chains, 1),
        checked_seed(seed),
        whole("max_thin", max_thin, 1),
        None if cores is None else whole("cores", cores, 1),
    )
