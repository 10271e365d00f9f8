"""Checking the numbers that callers pass."""

import math
import secrets
from numbers import Integral, Real

from priorlens.base.errors import InputError
from priorlens.base.limits import LARGEST_VALUE


def checked_seed(seed: object) -> int:
    return secrets.randbits(32) if seed is None else whole("seed", seed, 0)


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
        raise InputError(f"{name} must be {'zero or ' * or_zero}a positive, finite number, not {value!r}.")
    if not 1 / LARGEST_VALUE <= number <= LARGEST_VALUE:
        raise InputError(f"{name} must be between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}, not {number:g}.")
    return number


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)
