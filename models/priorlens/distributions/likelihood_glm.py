"""What a likelihood must also do if its rows do not reduce to a factor, and the predictions that follow from that."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize.elementwise import bracket_root, find_root
from scipy.special import ndtri

from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Likelihood, Parameters, Query
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.elementary import log_mean_exp
from priorlens.numerics.jit import dispatched

# Quantiles are solved on this many of a row's draws: the fewer if they all predict nearly the same,
# which makes predicting 5,000 counts four times as fast.
FEW_NODES, NODES = 32, 256


class Observed(NamedTuple):
    y: Vector
    weights: Vector
    precisions: Vector

    @staticmethod
    def of(rows: Rows) -> "Observed":
        return Observed(rows.y, rows.weights, rows.precisions)


class CompiledLikelihood(Protocol):
    """A likelihood as compiled samplers call it: a NamedTuple whose methods numba can compile.

    `aux_params` starts with its parameters, in their order.
    """

    def log_likelihood(self, rows: Observed, eta: Vector, aux_params: Vector) -> float:
        """The log likelihood of all the rows, up to a constant."""

    def derivatives(self, y: float, eta: float, precision: float, aux_params: Vector) -> tuple[float, float]:
        """The first derivative in eta of one row's -loss/2, and minus the second."""

    def log_prior(self, aux_params: Vector) -> float:
        """The prior's log density for the parameters' logarithms."""


log_likelihood = dispatched(CompiledLikelihood.log_likelihood)
derivatives = dispatched(CompiledLikelihood.derivatives)
log_prior = dispatched(CompiledLikelihood.log_prior)


@dataclass(frozen=True)
class GLMLikelihood(Likelihood):
    total_loss = "deviance"
    mean_loss = "mean deviance"

    @abstractmethod
    def compiled(self, rows: Observed) -> CompiledLikelihood: ...

    @abstractmethod
    def curvature(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """The second derivative of loss/2 in eta or, where that is not positive, a little more than zero."""

    def guess(self, rows: Observed, eta: Vector, freedom: float) -> dict[str, float]:
        """Roughly its parameters, at a fit that has left this share of the rows' degrees of freedom."""
        return {}

    def dual_gap(self, y: Vector, eta: Vector, slope: Vector, parameters: Parameters, precisions: Vector) -> Vector:
        """If `convex`, each row's Fenchel-Young gap between eta and a dual `slope`. It is zero at eta's own slope."""
        return np.full(len(y), np.nan)

    def recession(self, y: Vector) -> Vector:
        """For each row, the sign of the direction in which its density rises for ever, or 0 if there is none."""
        return np.zeros(len(y))


@dataclass(frozen=True)
class Observable(GLMLikelihood):
    """One that predicts a new observation. It gives its distribution function, and the rest follows."""

    @abstractmethod
    def cdf(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """If `discrete`, it rises smoothly between the whole numbers, from 0 at -1."""

    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, extra_variance: Matrix | None, query: Query
    ) -> dict[str, Vector]:
        result = {} if self.log_link else {"mean": eta.mean(axis=1)}
        eta = with_extra_variance(eta, extra_variance)
        aux_params = {name: np.broadcast_to(parameters[name], eta.shape[1]) for name in self.parameters}
        if query.y is not None:
            density = self.log_mass if query.discretised else self.log_density
            logs = density(query.y[:, None], eta, aux_params, precisions[:, None])
            result["log_density"] = log_mean_exp(logs)
        if query.level is None:
            return result
        noise = self.noise(eta.mean(axis=1), {name: draws.mean() for name, draws in aux_params.items()}, precisions)
        alike = (eta.std(axis=1) < noise / 10) & all(np.log(draws).std() < 0.1 for draws in [*aux_params.values()][:1])
        for rows, size in ((np.flatnonzero(alike), FEW_NODES), (np.flatnonzero(~alike), NODES)):
            size = min(size, eta.shape[1])
            picked = np.argsort(eta[rows], axis=1)[:, ((np.arange(size) + 0.5) * eta.shape[1] / size).astype(np.intp)]
            nodes = np.take_along_axis(eta[rows], picked, axis=1)
            mixture = _Mixture(
                self, nodes, {name: draws[picked] for name, draws in aux_params.items()}, precisions[rows]
            )
            found = {"lower": mixture.quantile((1 - query.level) / 2, noise[rows])}
            found["upper"] = mixture.quantile((1 + query.level) / 2, noise[rows])
            if query.y is not None:
                found["pit"] = mixture.cdf(query.y[rows], np.arange(len(rows)))
                if self.discrete:
                    found["pit_below"] = mixture.cdf(query.y[rows] - 1, np.arange(len(rows)))
            for name, values in found.items():
                result.setdefault(name, np.empty(len(eta)))[rows] = values
        return result


def with_extra_variance(eta: Matrix, extra_variance: Matrix | None) -> Matrix:
    """With Normal noise of that variance added, as evenly spaced quantiles. A single draw becomes many."""
    if extra_variance is None or not extra_variance.any():
        return eta
    draws = eta.shape[1] if eta.shape[1] > 1 else NODES
    return np.asarray(
        eta + np.sqrt(extra_variance) * np.random.default_rng(0).permutation(ndtri((np.arange(draws) + 0.5) / draws))
    )


class _Mixture(NamedTuple):
    """For each row, an even mixture of the likelihood at some etas, each with its parameters."""

    likelihood: Observable
    eta: Matrix
    parameters: dict[str, Matrix]
    precisions: Vector

    def cdf(self, y: Vector, rows: Indices) -> Vector:
        aux_params = {name: values[rows] for name, values in self.parameters.items()}
        return np.asarray(
            self.likelihood.cdf(y[:, None], self.eta[rows], aux_params, self.precisions[rows, None]).mean(axis=1)
        )

    def quantile(self, share: float, noise: Vector) -> Vector:
        """It is sought in units of the spread, on the scale of y or, for a count, of log(y + 1)."""
        centre, spread = np.median(self.eta, axis=1), np.hypot(self.eta.std(axis=1), noise)
        if discrete := self.likelihood.discrete:
            centre, spread = np.log1p(self.likelihood.mean(centre)), np.minimum(spread, 1.0)

        def at(t: Vector, rows: Indices) -> Vector:
            place = centre[rows] + spread[rows] * t
            return np.asarray(self.likelihood.mean(place) - 1 if discrete else place)

        def excess(t: Vector, rows: Indices) -> Vector:
            return self.cdf(at(t, rows), rows) - share

        rows, guess = np.arange(len(centre)), np.full(len(centre), ndtri(share))
        if len(rows) == 0:
            return centre
        ends = bracket_root(excess, guess - 0.4, guess + 0.4, args=(rows,), maxiter=200).bracket
        roots = find_root(excess, ends, args=(rows,), tolerances={"xatol": 1e-7}).x
        y = at(roots, rows)
        return np.maximum(np.ceil(y), 0.0) + 0.0 if discrete else y
