"""Rank-normalised split R-hat and effective sample size (Vehtari and others 2021), for thousands of terms.

They are tested against ArviZ's, and are about 30 times as fast.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, vectorised
from priorlens.numerics.threads import blocks, in_threads


class Diagnostics(NamedTuple):
    """A value for each quantity. All three are NaN for one that is constant, or not finite throughout."""

    r_hat: Vector
    ess: Vector
    ess_tail: Vector


def diagnose(draws: Array, cores: int | None = None) -> Diagnostics:
    """Diagnose `draws`, indexed by chain, draw and quantity. One chain is enough: each is split in two."""
    chains, length, size = draws.shape
    half = length // 2
    scores = _normal_scores(2 * chains * half)
    result, mask = np.empty((size, 3)), 2 ** (2 * chains * half).bit_length() - 1

    def of_block(part: slice) -> None:
        halves = np.empty((part.stop - part.start, chains, 2, half))
        halves[:, :, 0] = draws[:, :half, part].transpose(2, 0, 1)
        halves[:, :, 1] = draws[:, length - half :, part].transpose(2, 0, 1)
        values = halves.reshape(len(halves), -1)
        with np.errstate(invalid="ignore"):
            values -= values[:, :1].copy()
        # Each draw carries its position in its last bits, since sorting is three times as fast as argsort.
        bits = values.view(np.int64)
        bits &= ~mask
        bits |= np.arange(values.shape[1])
        values.sort(axis=1)
        _diagnose(values, bits, mask, scores, half, result[part])

    in_threads(of_block, blocks(size, 32), cores)
    return Diagnostics(*result.T)


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> Vector:
    """For the ranks 1, 1½, 2 and so on: equal draws share the average of their ranks."""
    return np.asarray(ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)))


@compiled
def _diagnose(values: Matrix, bits: Indices, mask: int, scores: Vector, length: int, result: Matrix) -> None:
    """Each row of `values` is sorted, and its `bits` under `mask` say where each draw stood."""
    count = values.shape[1]
    flat, distances = np.empty(count), np.empty(count)
    order, by_distance = np.empty(count, np.intp), np.empty(count, np.intp)
    series = flat.reshape(count // length, length)
    tail = int(0.05 * (count - 1)) + 1
    for quantity in range(len(values)):
        x, packed = values[quantity], bits[quantity]
        if not 1e-300 < x[-1] - x[0] < np.inf:
            result[quantity].fill(np.nan)
            continue
        for rank in range(count):
            order[rank] = packed[rank] & mask
            packed[rank] &= ~mask
        _place_scores(x, order, scores, flat)
        r_hat, ess = _r_hat_and_ess(series, True)

        # Ranks of the distance from the median come from merging the two halves of the order.
        median = (x[count // 2 - 1] + x[count // 2]) / 2
        low, high = 0, count - 1
        for rank in range(count - 1, -1, -1):
            below = int(median - x[low] > x[high] - median)
            farthest = high + below * (low - high)
            distances[rank], by_distance[rank] = abs(x[farthest] - median), order[farthest]
            low, high = low + below, high + below - 1
        if distances[0] < distances[-1]:
            _place_scores(distances, by_distance, scores, flat)
            r_hat = max(r_hat, _r_hat_and_ess(series, False)[0])

        ess_tail = np.inf
        for edge in (tail, count - tail):
            while edge < count and x[edge] == x[edge - 1]:
                edge += 1
            if edge < count:
                flat.fill(0.0)
                for draw in order[:edge] if 2 * edge < count else order[edge:]:
                    flat[draw] = 1.0
                ess_tail = min(ess_tail, _r_hat_and_ess(series, True)[1])
        result[quantity, 0], result[quantity, 1] = r_hat, ess
        result[quantity, 2] = ess_tail if ess_tail < np.inf else ess


@compiled
def _place_scores(ordered: Vector, places: Indices, scores: Vector, out: Vector) -> None:
    first = 0
    for last in range(len(ordered)):
        if last + 1 == len(ordered) or ordered[last + 1] != ordered[last]:
            for rank in range(first, last + 1):
                out[places[rank]] = scores[first + last]
            first = last + 1


@vectorised
def _r_hat_and_ess(series: Matrix, want_ess: bool) -> tuple[float, float]:
    """Centres each row of `series` in place. Autocorrelations are summed by Geyer's initial monotone rule."""
    chains, length = series.shape
    means = np.empty(chains)
    for chain in range(chains):
        total = 0.0
        for i in range(length):
            total += series[chain, i]
        means[chain] = total / length
        for i in range(length):
            series[chain, i] -= total / length
    within = _autocovariance(series, 0) * length / (length - 1)
    pooled, middle = within * (length - 1) / length, means.sum() / chains
    for mean in means:
        pooled += (mean - middle) ** 2 / (chains - 1)
    r_hat = math.sqrt(pooled / within)
    if not want_ess:
        return r_hat, np.nan
    time, ceiling, even = -1.0, np.inf, 1.0
    for lag in range(0, length - 1, 2):
        if lag > 0:
            even = 1 - (within - _autocovariance(series, lag)) / pooled
        pair = even + 1 - (within - _autocovariance(series, lag + 1)) / pooled
        if pair <= 0 or lag >= length - 4:
            break
        ceiling = min(ceiling, pair)
        time += 2 * ceiling
    return r_hat, series.size / max(time + max(even, 0.0), 1 / math.log10(series.size))


@vectorised
def _autocovariance(series: Matrix, lag: int) -> float:
    total = 0.0
    for chain in range(len(series)):
        for i in range(series.shape[1] - lag):
            total += series[chain, i] * series[chain, np.uintp(i + lag)]  # unsigned, so it needs no check of its sign
    return total / series.size
