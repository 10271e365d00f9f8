"""What a user can ask of a fit, checked once."""

import math
import secrets
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from priorlens.base.errors import InputError
from priorlens.base.limits import LARGEST_VALUE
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
        prior,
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


def checked_seed(seed: Any) -> int:
    return secrets.randbits(32) if seed is None else whole("seed", seed, 0)


def checked_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
    return float(level)


def positive(name: str, value: Any, or_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if or_zero and number == 0:
        return 0.0
    if not 0 < number < math.inf:
        raise InputError(f"{name} must be {'zero or ' * or_zero}a positive, finite number, not {value!r}.")
    if not 1 / LARGEST_VALUE <= number <= LARGEST_VALUE:
        raise InputError(f"{name} must be between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}, not {number:g}.")
    return number


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
