"""A fitted model: its posterior, its mode, and what can be asked of them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorlens.analysis.estimation import Point
from priorlens.analysis.origin import Origin
from priorlens.analysis.prediction import doubt_of, predictive
from priorlens.analysis.settings import Settings
from priorlens.analysis.verification import Verification, verify
from priorlens.base.arrays import Matrix, Vector
from priorlens.base.checks import checked_level
from priorlens.base.errors import InputError, PriorlensWarning
from priorlens.base.formats import share
from priorlens.base.threads import blocks, in_threads
from priorlens.data.dataset import Dataset
from priorlens.data.design import Design, Layout
from priorlens.inference.hyper import Hyper
from priorlens.inference.posterior import Posterior
from priorlens.terms.encoding import Encoding
from priorlens.terms.frames import as_vector, place_in, require_aligned
from priorlens.terms.new_rows import NewRows, new_rows

if TYPE_CHECKING:
    import xarray as xr

_DESCRIBED = ["mean", "sd", "median", "lower", "upper", "p_positive"]


@dataclass
class Training:
    """What a fit knows of its rows, and the refits of them made so far. None of it is saved."""

    data: Dataset
    design: Design
    hyper: Hyper
    seed: int
    held_out: dict[tuple[int, float], Any] = field(default_factory=dict)
    baselines: dict[int, Any] = field(default_factory=dict)
    learned: "Fit | None" = None


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `priorlens.fit` or `priorlens.load`. Everything is in the units of the user's data.

    The user's precisions were divided by `precision_unit`, after which the average row has `precision`.
    A fit from `from_sklearn` has an `origin` and, if the model had a pipeline, that as its `front`.
    """

    settings: Settings
    layout: Layout
    encoding: Encoding
    target: str
    count: float
    precision: float
    precision_unit: float
    term_sd: Vector
    target_sd: float
    left_out: dict[str, str]
    point: Point
    posterior: Posterior
    notes: tuple[str, ...]
    training: Training | None = None
    check: Verification | None = None
    origin: Origin | None = None
    front: Callable[[Any], pd.DataFrame] | None = None
    _summaries: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def prior(self) -> str:
        return self.settings.prior.name

    @property
    def terms(self) -> list[str]:
        return self.encoding.terms

    @property
    def alpha(self) -> float:
        """The penalty that the mode solves, as scikit-learn defines it."""
        return self.point.alpha

    @property
    def l1_ratio(self) -> float:
        """The l1_ratio that the mode solves, with `alpha`: 0 for Ridge and 1 for the Lasso."""
        return self.settings.prior.penalised().penalty(1.0, 1.0).l1 if self.has_mode else np.nan

    @property
    def sigma(self) -> float:
        """The noise's standard deviation: its posterior median, or the value given."""
        return self.point.sigma

    @property
    def scale(self) -> float:
        """Tau: its posterior median, or the value given."""
        return self.point.scale

    @property
    def has_mode(self) -> bool:
        """False for the horseshoe, whose `map` and `alpha` are then NaN."""
        return self.settings.prior.has_mode

    @property
    def converged(self) -> bool:
        return not self.posterior.problems

    @property
    def coef_draws(self) -> Matrix:
        """A row for each draw of every chain, and a column for each term."""
        return self.posterior.coef.reshape(-1, len(self.terms))

    @property
    def alpha_draws(self) -> Vector:
        """The alpha that each draw of sigma and the scale amounts to."""
        prior, weight = self.settings.prior.penalised(), self.count * self.precision
        return prior.alpha(self.posterior.sigma, self.posterior.scale, weight).ravel()

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """A row for each term and the intercept. `lower` and `upper` bound an equal-tailed interval."""
        level = checked_level(level)
        if level not in self._summaries:
            parts = [self.coef_draws[:, part] for part in blocks(len(self.terms), 128)]
            parts.append(self.posterior.intercept.reshape(-1, 1))
            table = pd.DataFrame(
                np.vstack(in_threads(lambda draws: _describe(draws, level), parts)),
                index=pd.Index([*self.terms, self.encoding.intercept_label], name="term"),
                columns=_DESCRIBED,
            )
            table.insert(0, "map", np.append(self.point.coef, self.point.intercept) + 0.0)
            table["ess"], table["r_hat"] = self.posterior.mixing.ess[:-2], self.posterior.mixing.r_hat[:-2]
            self._summaries[level] = table if self.layout.intercept else table.iloc[:-1]
        return self._summaries[level].copy()

    def contrasts(self, level: float = 0.9) -> pd.DataFrame:
        """Each level against its column's average level, where every level has an indicator. Columns as in `summary`.

        The data cannot tell a shift in all of a column's indicators from one in the intercept, so their own
        intervals are mostly the prior's. These differences are what the data do determine.
        """
        level, parts = checked_level(level), []
        columns = ["map", *_DESCRIBED]
        for column, span in self.encoding.categories:
            draws, mode = column.by_level(self.coef_draws[:, span]), column.by_level(self.point.coef[span])
            described = _describe(draws - draws.mean(axis=1, keepdims=True), level)
            parts.append(np.column_stack([mode - mode.mean(), described]))
        names = [f"{column.name}[{name}]" for column, _ in self.encoding.categories for name in column.levels]
        return pd.DataFrame(np.vstack([np.empty((0, len(columns))), *parts]), pd.Index(names, name="term"), columns)

    def predict(self, X: Any, level: float = 0.9, *, precisions: Any = None) -> pd.DataFrame:
        """For a new observation at each row: the mode's prediction, and the posterior's mean and interval.

        `precisions` are in the terms of those in training. Without them, each row is as precise as the average one.
        A level never seen is taken as the average row's, and a gap is filled if the fit can. Both widen the interval.
        """
        frame = self.encoding.align(X) if self.front is None else self.front(X)
        rows, own = new_rows(self.encoding, frame), None
        if rows.error:
            raise rows.error
        if precisions is not None:
            require_aligned({"X": X, "The precision": precisions})
            if not np.all((own := as_vector(precisions, "The precision", frame)) > 0):
                raise InputError(f"The precision in {place_in(frame)(int(own.argmin()))} must be positive.")
        for sentence in rows.sentences():
            warnings.warn(sentence, PriorlensWarning, stacklevel=2)
        return self.predict_rows(rows, checked_level(level), own).set_axis(frame.index)

    def predict_rows(self, rows: NewRows, level: float, precisions: Vector | None) -> pd.DataFrame:
        """NaN for a row that has NaN terms. A precision of NaN is the average row's."""
        usable = ~np.isnan(rows.x).any(axis=1)
        x = rows.x if usable.all() else np.where(usable[:, None], rows.x, 0.0)
        own = np.full(len(x), np.nan) if precisions is None else precisions / self.precision_unit
        doubt = doubt_of(rows, self.encoding, self.coef_draws)
        found = predictive(self.posterior, x, np.nan_to_num(own, nan=self.precision), level, doubt=doubt)
        columns = {"map": x @ self.point.coef + self.point.intercept} | {
            k: found[k] for k in ("mean", "lower", "upper")
        }
        return pd.DataFrame({name: np.where(usable, values, np.nan) for name, values in columns.items()})

    def verify(self) -> Verification:
        """Run `find_MAP` on the PyMC model, and judge its answer and the solver's."""
        return self.check or self._verification

    @cached_property
    def _verification(self) -> Verification:
        training = self.trained("verify")
        return verify(training.data, training.design, self.settings.prior.penalised(), self.point)

    def verified(self) -> "Fit":
        """This fit with its check attached and, if that agrees, PyMC's estimate as its `map`."""
        if not self.has_mode:
            return self
        check, point = self.verify(), self.point
        if check.agrees:
            values = np.append(check.pymc.to_numpy(), 0.0)
            point = replace(point, coef=values[: len(self.terms)], intercept=float(values[len(self.terms)]))
        return replace(self, check=check, point=point)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws for ArviZ: coef (by term), intercept, sigma and scale."""
        import xarray as xr

        chains, draws = self.posterior.sigma.shape
        variables = {
            name: (("chain", "draw"), getattr(self.posterior, name)) for name in ("intercept", "sigma", "scale")
        }
        posterior = xr.Dataset(
            {"coef": (("chain", "draw", "term"), self.posterior.coef), **variables},
            coords={
                "chain": np.arange(chains),
                "draw": np.arange(draws),
                "term": np.array(self.terms, dtype=object),
            },
            attrs={"inference_library": "priorlens"},
        )
        return xr.DataTree.from_dict({"posterior": posterior})

    def pymc_model(self) -> Any:
        """A new `pm.Model` of this posterior on the training rows, to inspect, sample or extend.

        For a Dask table it is on the reduced rows, with `w` on the fitted scale.
        """
        from priorlens.inference.pymc_models import model_on_rows, reduced_model

        training = self.trained("pymc_model")
        if not training.data.whole:
            return reduced_model(training.design.problem, self.settings.prior, training.hyper, centred=True)
        return model_on_rows(training.data.rows, self.terms, training.design, self.settings.prior, training.hyper)

    def report(self, path: str | Path = "report.html") -> Path:
        """Verify the mode, measure what it throws away, and write one self-contained page."""
        from priorlens.report.page import write_report

        return write_report(self, path)

    def save(self, path: str | Path) -> Path:
        """Write the draws and the column encoding, but no training rows, as netCDF."""
        from priorlens.analysis.storage import save

        return save(self, path)

    def trained(self, purpose: str) -> Training:
        if self.training is None:
            raise InputError(f"{purpose} needs the training rows, and a saved fit holds none. Fit the data again.")
        return self.training

    def __repr__(self) -> str:
        mixing = f"l1_ratio={share(self.l1_ratio)}, " if 0 < self.l1_ratio < 1 else ""
        return (
            f"Fit(prior={self.prior!r}, rows={self.count:.12g}, terms={len(self.terms)}, alpha={self.alpha:.4g}, "
            f"{mixing}sigma={self.sigma:.4g}, converged={self.converged})"
        ) + ("" if self.origin is None else f"\n{self.origin}")

    def _repr_html_(self) -> str:
        from priorlens.report.page import notebook_view

        return notebook_view(self)


def _describe(draws: Matrix, level: float) -> Matrix:
    ordered = np.sort(np.ascontiguousarray(draws.T), axis=1)
    quantiles = np.quantile(ordered, [0.5, (1 - level) / 2, (1 + level) / 2], axis=1)
    spread = ordered - quantiles[0][:, None]  # so that constant draws have a mean and an sd without rounding
    mean, sd = quantiles[0] + spread.mean(axis=1), spread.std(axis=1, ddof=1)
    return np.column_stack([mean, sd, *quantiles, np.mean(ordered > 0, axis=1)])
