"""exp, log and the Normal distribution function to within a few roundings, written out so that a loop over rows can use
the vector units.

A call into the C library keeps a loop scalar, and makes a logistic fit or a prediction three times as slow.
"""

import math

import numpy as np
from scipy.special import erfcx

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import in_order, vectorised

# log 2 in two parts, of which the first has an exact product with any exponent.
LOG_2, LOG_2_REST = 0.693147180369123816490, 1.90821492927058770002e-10
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))
# exp(x²)·erfc(x)·(1 + x), for x ≥ 0, is smooth in t = (x - 3)/(x + 3).
_TAIL_FIT = np.polynomial.Chebyshev.interpolate(lambda t: erfcx(3 * (1 + t) / (1 - t)) * (4 + 2 * t) / (1 - t), 20)
_TAIL_SERIES = tuple(_TAIL_FIT.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())
_TAIL_EVEN, _TAIL_ODD = _TAIL_SERIES[::2], _TAIL_SERIES[1::2]
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@in_order
def exp(x: float) -> float:
    """As 2^k·exp(r), with r small. It is infinite above 709, and stops falling at 1e-304. NaN stays NaN."""
    if x < -700:
        x = -700.0
    if x > 709:
        x = 709.7
    shifted = x * (1 / math.log(2)) + 1.5 * 2.0**52  # whose last bits are k
    k = shifted - 1.5 * 2.0**52
    r, series = x - k * LOG_2 - k * LOG_2_REST, 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return float(series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64))


@in_order
def log1p(x: float) -> float:
    """For a finite x > -1. With 1 + x = 2^k·m and m near 1, it is k·log 2 + 2·atanh((m - 1)/(m + 1))."""
    bits = np.float64(1 + x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    excess = x if k == 0 else np.int64(bits - (k << 52)).view(np.float64) - 1
    z, series = excess / (2 + excess), 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (z * z) + coefficient
    return float(np.int32(k) * math.log(2) + z * series + (x - x))  # the last is NaN unless x is finite


@in_order
def normal_cdf(z: float) -> float:
    """Φ(z) to twelve digits, in the lower tail too."""
    x = (1e3 if abs(z) > 1e3 else abs(z)) / math.sqrt(2)
    t, odd, even = (x - 3) / (x + 3), 0.0, 0.0
    for coefficient in _TAIL_ODD:  # in two loops, since the compiler would not unroll one of their joint length
        odd = odd * (t * t) + coefficient
    for coefficient in _TAIL_EVEN:
        even = even * (t * t) + coefficient
    tail = (even + t * odd) * exp(-x * x) / (2 + 2 * x)
    return tail if z <= 0 else 1 - tail


@vectorised
def log_mean_exp(logs: Matrix) -> Vector:
    """log(mean(exp(row))) for each row, without overflow."""
    result = np.empty(len(logs))
    for i in range(len(logs)):
        row, top, total = logs[i], -np.inf, 0.0
        for value in row:
            top = max(top, value)
        for k in range(len(row)):
            total += exp(row[k] - top)
        result[i] = top + math.log(total / len(row)) if abs(top) < np.inf else top
    return result
