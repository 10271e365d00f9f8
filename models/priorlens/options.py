"""The options of priors and likelihoods, as every interface offers them. Each is a dataclass field of its owner.

They are described here, and not beside those fields, so that the command can show its help without loading NumPy.
"""

import math
import secrets
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import NamedTuple

from priorlens.errors import InputError
from priorlens.limits import LARGEST_VALUE
from priorlens.wording import suggestion

type Options = Mapping[str, float | str | None]
"""By name. One that is None was not given."""


class Option(NamedTuple):
    kind: type
    help: str


OPTIONS = {
    "l1_ratio": Option(float, "The elastic net's share of L1. Default: 0.5."),
    "relevant": Option(float, "For the horseshoe, a guess at how many terms matter."),
    "sigma": Option(float, "Fix the noise's standard deviation."),
    "nu": Option(float, "Fix the Student-t likelihood's degrees of freedom."),
    "theta": Option(float, "Fix the negative binomial's theta."),
    "event": Option(str, "Of a target with two values, the one whose probability is modelled."),
}


def options_of(owner: type) -> set[str]:
    return {field.name for field in fields(owner)} & OPTIONS.keys()


def own_options(options: Options, owners: Mapping[str, type]) -> dict[str, float | str]:
    """The options that were given, and that belong to one of `owners`. A name that is no option is refused."""
    if unknown := sorted(options.keys() - OPTIONS.keys()):
        name = unknown[0]
        raise InputError(f'There is no argument "{name}". {suggestion(name, list(OPTIONS))}')
    known = set[str]().union(*map(options_of, owners.values()))
    return {name: value for name, value in options.items() if value is not None and name in known}


def kind_named[T](what: str, name: str, kinds: Mapping[str, type[T]]) -> type[T]:
    kind = kinds.get(str(name).strip().lower().replace("_", "-"))
    if kind is None:
        raise InputError(f'There is no {what} "{name}". {suggestion(str(name), list(kinds))}')
    return kind


def made[T](what: str, name: str, kinds: Mapping[str, type[T]], options: Options) -> T:
    """The prior or likelihood of this name. An option of another of its kind is refused."""
    kind, given = kind_named(what, name, kinds), own_options(options, kinds)
    for option in given.keys() - options_of(kind):
        owner = next(known for known, other in kinds.items() if option in options_of(other))
        raise InputError(f'{option} belongs to the {what} "{owner}", not to "{name}".')
    return kind(**given)


def checked_seed(seed: object) -> int:
    return secrets.randbits(32) if seed is None else integer("seed", seed, 0)


def checked_level(level: object) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
    return float(level)


def positive(name: str, value: object, or_zero: bool = False) -> float:
    # A float is a Real too, but is much quicker to recognise, and a path checks a hundred of them.
    number = float(value) if isinstance(value, (float, Real)) and not isinstance(value, bool) else math.nan
    if or_zero and number == 0:
        return 0.0
    if not 0 < number < math.inf:
        raise InputError(f"{name} must be {'zero or ' if or_zero else ''}a positive, finite number, not {value!r}.")
    if not 1 / LARGEST_VALUE <= number <= LARGEST_VALUE:
        raise InputError(f"{name} must be between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}, not {number:g}.")
    return number


def integer(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
