"""`Fit`: a result with the methods that users call. Each hands its work down."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorlens.api.progress import progress_display
from priorlens.background import SERIAL
from priorlens.data.frames import as_vector, place_in, require_aligned
from priorlens.data.from_python import warn_of
from priorlens.data.names import Names
from priorlens.data.new_rows import NewRows, new_rows, sentences_of, with_roles
from priorlens.data.rows import Rows
from priorlens.errors import InputError, PriorlensWarning
from priorlens.evaluation.sensitivity import sensitivity
from priorlens.fitting import export, marginal
from priorlens.fitting.prediction import Predictor, predict_rows
from priorlens.fitting.result import Result
from priorlens.fitting.time_estimate import study_seconds
from priorlens.fitting.training import Trained, Training
from priorlens.fitting.verify import verify, with_check
from priorlens.mode.verdict import Verification
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.threads import serial_blas
from priorlens.options import checked_level
from priorlens.wording import share
from priorlens.writing import write_file

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """A posterior and its mode, from `fit`, `from_sklearn` or `load`. Everything is in the units of the user's data.

    Attributes:
        notes: What the fit warned of.
        left_out: Why each column that is not used was left out, by its name.
        origin: For a fit from `from_sklearn`, what the model's alpha means and how well it was solved. Otherwise None.
    """

    training: Training | None = None
    # The steps of a scikit-learn pipeline that cannot be stored as data.
    preprocessor: Callable[[Any], pd.DataFrame] | None = None

    @property
    def sigma(self) -> float:
        """The noise's standard deviation: its posterior median, or the value given. NaN if the likelihood has none."""
        return self.point.parameters.get("sigma", np.nan)

    @property
    def event(self) -> str | None:
        """Of a target with two values, the one whose probability is modelled."""
        return getattr(self.settings.likelihood, "event", None)

    def predict(
        self,
        X: Any,
        level: float = 0.9,
        *,
        precisions: Any = None,
        offset: Any = None,
        group: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """Predict new rows, on y's own scale.

        The rows of an `ordered` fit are taken to follow its last row, one step apart. A level or a group never seen, an
        imputed value and a value far outside its training range each give a warning.

        Args:
            X: The new rows. Columns are matched by name if both sides have names, and otherwise by position.
            level: The probability inside each interval.
            precisions: Each row's, in the terms of those in training. By default each is as precise as the average one.
            offset, group, trials: As in `fit`. By default they are read from X's columns of the same names.

        Returns:
            A frame of `map`, the mode's prediction, and the posterior's `mean`, `lower` and `upper`. The interval is
            for a new observation or, under the logistic likelihood, for the event's probability. Given `trials`, all
            four columns are of the successes in so many.

        Example:
            >>> fit.predict(X[:1]).round(-1)
                 map   mean  lower  upper
            0  200.0  200.0  110.0  290.0
        """
        index, rows, own = self._new_rows(X, precisions, offset, group, trials)
        table, remarks = predict_rows(self, rows, checked_level(level), own)
        for sentence in sentences_of(remarks):
            warnings.warn(sentence, PriorlensWarning, stacklevel=2)
        return table.set_axis(index)

    def _new_rows(
        self, X: Any, precisions: Any, offset: Any, group: Any, trials: Any
    ) -> tuple[pd.Index, NewRows, Vector | None]:
        frame = self.encoding.align(X) if self.preprocessor is None else self.preprocessor(X)
        require_aligned({"X": X, "The offset": offset, "The group": group, "trials": trials})
        if trials is not None and self.event is None:
            raise InputError(f"trials are for the logistic likelihood, and this fit is {self.likelihood}.")
        encoding, frame = with_roles(self.encoding, frame, offset, group, trials)
        if encoding.group is not None and encoding.group.name not in frame:
            absent = f'The rows have no "{encoding.group.name}", so each is predicted as from a new group.'
            warnings.warn(absent, PriorlensWarning, stacklevel=3)
        rows, own = new_rows(encoding, frame, highest_offset=self.training_range.highest_offset), None
        if rows.error:
            raise rows.error
        if precisions is not None:
            if self.settings.likelihood.width_parameter is None and self.settings.likelihood.target_rule.integers:
                raise InputError(f"precisions scale the noise, and the {self.likelihood} likelihood has none.")
            require_aligned({"X": X, "The precision": precisions})
            if not np.all((own := as_vector(precisions, "The precision", frame)) > 0):
                raise InputError(f"The precision in {place_in(frame)(int(own.argmin()))} must be positive.")
        for sentence in sentences_of(rows.remarks):
            warnings.warn(sentence, PriorlensWarning, stacklevel=3)
        return frame.index, rows, own

    def partial_dependence(
        self, column: str, values: Sequence[Any] | None = None, level: float = 0.9, *, X: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """Give the expected y with one column set to each of some values, averaged over the rows.

        Args:
            column: Its name.
            values: By default its levels; its values, if it has at most 30; or 30 from its 1st to its 99th percentile.
            level: The probability inside each interval.
            X: The rows to average over. By default the training rows, which a loaded fit does not have.
                Rows that are given count alike.
            offset: For X, as in `predict`.

        Returns:
            A frame indexed by value or level, of `mean`, `lower` and `upper`. For two classes y is the probability.

        Example:
            >>> fit.partial_dependence("bmi", [20, 30])["mean"].round(-1).tolist()
            [120.0, 170.0]
        """
        with serial_blas():
            return marginal.partial_dependence(self._intervention(column, X, offset), values, checked_level(level))

    def difference(
        self,
        column: str,
        first: Any,
        second: Any,
        level: float = 0.9,
        *,
        ratio: bool = False,
        draws: bool = False,
        X: Any = None,
        offset: Any = None,
    ) -> pd.Series | Vector:
        """Give the expected y with a column at `second`, less that with it at `first`, averaged over the rows.

        Args:
            column: Its name.
            first, second: Two of its levels or values.
            level: The probability inside the interval.
            ratio: Whether to divide, and not subtract.
            draws: Whether to give the posterior's draws, and not their summary.
            X, offset: As in `partial_dependence`.

        Returns:
            A Series of `mean`, `lower`, `upper` and `p_positive`, the probability that y is greater at `second`.

        Example:
            >>> print(fit.difference("bmi", 20, 30)["mean"].round(-1))
            60.0
        """
        changed, tail = self._intervention(column, X, offset), (1 - checked_level(level)) / 2
        with serial_blas():
            found = marginal.difference_draws(self, changed, first, second, ratio)
        if draws:
            return found
        lower, upper = np.quantile(found, [tail, 1 - tail])
        summary = {"mean": found.mean(), "lower": lower, "upper": upper, "p_positive": np.mean(found > int(ratio))}
        return pd.Series(summary, name=changed.name)

    def _intervention(self, column: str, X: Any, offset: Any) -> marginal.Intervention:
        if self.preprocessor is None:
            return marginal.on_column(self, self._rows_to_average(X, offset), column)
        # One column may feed several terms, so it is set before the pipeline's steps and not after them.
        if not isinstance(X, pd.DataFrame):
            raise InputError(
                "This fit's pipeline transforms its columns, so give the rows to average over as a frame, X=."
            )
        name = X.columns[list(map(str, X.columns)).index(Names(list(map(str, X.columns))).require(str(column)))]
        seen = X[name].dropna()
        usual = marginal.grid_of(seen.to_numpy(float)).tolist() if seen.dtype.kind in "iuf" else sorted(seen.unique())

        def expected(values: Sequence[Any], rough: bool) -> Matrix:
            changed, found = X.copy(), []
            for value in values:
                changed[name] = value
                found.append(
                    marginal.expected(self, Predictor.of(self), self._rows_to_average(changed, offset), [None], rough)
                )
            return np.vstack(found)

        return marginal.Intervention(str(name), usual, expected)

    def _rows_to_average(self, X: Any, offset: Any) -> Rows:
        if X is None:
            if offset is not None:
                raise InputError("The training rows keep their own offset. Give offset together with X.")
            if self.training is None:
                raise InputError("A saved fit holds no rows to average over. Give some as X=.")
            return self.training.data.sample(self.training.seed)
        new = self._new_rows(X, None, offset, None, None)[1]
        if len(new.x) == 0:
            raise InputError("X has no rows to average over.")
        rows = Rows.plain(new.x, np.zeros(len(new.x)))
        return rows._replace(offset=new.offset, group=new.group, precisions=np.full(len(new.x), self.precision))

    def sensitivity(self, quantities: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Measure what each effect owes to the prior, by power-scaling (Kallioinen and others 2024).

        Args:
            quantities: Draws by name, such as those of `difference` with `draws=True`. By default, the `effects`.

        Returns:
            A frame of each one's sensitivity to the `prior` and to the `likelihood`, and a `diagnosis`. Where the
            first is 0.05 or more, that is "the prior decides" or, if both are, "prior and data may conflict".

        Example:
            >>> fit.sensitivity().loc["bmi", "diagnosis"]
            ''
        """
        if quantities is None:
            quantities = dict(zip(self.terms, self.effect_draws(np.arange(len(self.terms))).T, strict=True))
        elif not isinstance(quantities, Mapping):
            raise InputError('Give the draws by name, as in {"ratio": draws}.')
        with serial_blas():
            return sensitivity(self.trained("sensitivity"), quantities)

    def verify(self) -> Verification:
        """Run `find_MAP` on the PyMC model, and check that its mode is the solver's penalised fit.

        Returns:
            A record of whether it `agrees`, the `max_error` between the two answers, the `duality_gap`, whether the
            solution is `unique`, and the answers themselves, `pymc` and `solver`.

        Example:
            >>> fit.verify().agrees
            True
        """
        return self.check or self._verification

    def verified(self) -> "Fit":
        """Attach the result of `verify`, so that it is saved with the fit.

        Returns:
            A copy whose `map` is PyMC's estimate, if that agrees. A fit that has no mode is returned as it is.

        Example:
            >>> priorlens.load(fit.verified().save("fit.nc")).verify().agrees
            True
        """
        return with_check(self, self.verify()) if self.has_mode else self

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws for ArviZ: coef (by term), intercept, scale, and any sigma, nu, theta, group_sd and rho."""
        return export.draws_tree(self)

    def to_arviz(self, draws: int | None = None) -> "xr.DataTree":
        """Gather all that ArviZ needs for leave-one-out scores, predictive checks and power-scaling.

        Args:
            draws: How many draws to keep of each chain. By default all, which is refused past 50 million rows × draws.

        Returns:
            `idata` with the PyMC model's free variables, and with `observed_data`, `log_likelihood`,
            `posterior_predictive` and `prior_predictive`, each of "y". In `prior`, what has a flat prior is held at
            its posterior draws. `log_prior` has the priors at the top of the model: tau's if it is learned.

        Example:
            >>> fit.to_arviz(draws=100)["log_likelihood"]["y"].shape
            (4, 100, 442)
        """
        return export.whole_tree(self.trained("to_arviz"), draws)

    def pymc_data(
        self, X: Any, *, precisions: Any = None, offset: Any = None, group: Any = None, trials: Any = None
    ) -> dict[str, Any]:
        """Encode new rows for the model that `pymc_model` gives.

        Args:
            X, precisions, offset, group, trials: As in `predict`.

        Returns:
            Arrays by name, as `pm.set_data` takes them.

        Example:
            >>> import pymc as pm
            >>> pm.set_data(fit.pymc_data(X[:5]), model=fit.pymc_model())
        """
        _, rows, own = self._new_rows(X, precisions, offset, group, trials)
        return export.pymc_data(self, rows, own, set(self.pymc_model().named_vars))

    def pymc_model(self) -> Any:
        """Write this posterior in PyMC, to inspect, sample or extend.

        Returns:
            A new `pm.Model` on the training rows. For a Dask table it is on the reduced rows, with `w` on the fitted
            scale.

        Example:
            >>> fit.pymc_model().observed_RVs
            [y]
        """
        return export.pymc_model(self.trained("pymc_model"))

    def report(self, path: str | Path = "report.html") -> Path:
        """Verify the mode, measure what it throws away, and write one self-contained page.

        Args:
            path: The HTML file to write or replace.

        Returns:
            That path.

        Example:
            >>> fit.report().name
            'report.html'
        """
        from priorlens.findings.analysis import analyse
        from priorlens.report.page import report_page

        trained = self.trained("A report")
        with progress_display(study_seconds(trained.training.data, [self.settings])) as job:
            analysis = analyse([trained], job=job)
        return write_file(path, report_page(analysis).encode())

    def save(self, path: str | Path) -> Path:
        """Write the draws and the column encoding, but no training rows and no code, for `priorlens.load`.

        Args:
            path: The netCDF file to write or replace.

        Returns:
            That path.

        Example:
            >>> fit.save("fit.nc").exists()
            True
        """
        from priorlens.fitting.storage import save

        if self.preprocessor is not None:
            raise InputError(
                "This fit predicts through your scikit-learn pipeline, which is code, and a saved fit holds only data. "
                "Each column must become one term, or one indicator for each level. Fit the transformed columns."
            )
        return save(self, path)

    def trained(self, purpose: str) -> Trained:
        """This fit with its training rows. `purpose` names what needs them, for the error if there are none.

        :meta private:
        """
        if self._trained is None:
            raise InputError(f"{purpose} needs the training rows, and a saved fit holds none. Fit the data again.")
        return self._trained

    @cached_property
    def _trained(self) -> Trained | None:
        return None if self.training is None else Trained(**self.record(), training=self.training)

    @cached_property
    def _verification(self) -> Verification:
        return verify(self.trained("verify"))

    def __repr__(self) -> str:
        shown = {
            "prior": repr(self.prior),
            "rows": f"{self.count:.12g}",
            "terms": len(self.terms),
            "alpha": f"{self.alpha:.4g}",
        }
        if self.basis is not None:
            del shown["alpha"]
        if 0 < self.l1_ratio < 1:
            shown["l1_ratio"] = share(self.l1_ratio)
        if self.likelihood != "normal":
            shown["likelihood"] = repr(self.likelihood)
        shown |= {name: repr(value) for name in ("event", "group", "ordered") if (value := getattr(self, name))}
        shown |= {name: f"{value:.4g}" for name, value in self.point.parameters.items()} | {"converged": self.converged}
        text = f"Fit({', '.join(f'{name}={value}' for name, value in shown.items())})"
        return text if self.origin is None else f"{text}\n{self.origin}"

    def _repr_html_(self) -> str:
        return self._notebook_view

    @cached_property
    def _notebook_view(self) -> str:
        from priorlens.findings.analysis import begin_check, checked, conclude, drivers_of
        from priorlens.report.page import notebook_screen, notebook_table

        if (fit := self._trained) is None:
            return notebook_table(self)
        with progress_display(study_seconds(fit.training.data, [self.settings])) as job:
            found = conclude(fit, None, drivers_of(fit), [], 0.9, job(fit.settings.prior.label), every_column=False)
        return notebook_screen(found, [checked(fit, begin_check(fit, SERIAL))], 0.9)


def announced(fit: Trained, more: Sequence[str] = (), preprocessor: Callable[[Any], pd.DataFrame] | None = None) -> Fit:
    """The public form of a new fit, once its caller has been warned of what they must know."""
    messages = [*fit.notes, *more]
    if not fit.converged:
        messages.insert(0, f"Sampling did not converge: {fit.posterior.problems}. Do not rely on the intervals.")
    warn_of(fit.training.data, messages, depth=4)
    return Fit(**fit.record(), training=fit.training, preprocessor=preprocessor)
