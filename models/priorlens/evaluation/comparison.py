"""`compare`: which fit predicts new rows best, and is the difference more than noise?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from priorlens.data.folds import joined_groups
from priorlens.errors import InputError
from priorlens.evaluation.baseline import left_out_baseline
from priorlens.evaluation.bayes_factors import BayesFactors, bayes_factors_of
from priorlens.evaluation.elpd import PointwiseElpd, pointwise_elpd
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Array
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.wording import counted, listed, number


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`table` has the fits, best first, and then the cross-validated point estimates. See docs/priors.md.

    `best` names the fit that is clearly ahead of every other, or is None. `method` is "psis-loo" or "folds".
    """

    table: pd.DataFrame
    best: str | None
    verdict: str
    method: str
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format="{:.3f}".format), "", self.verdict, *self.notes])


def compare(fits: Mapping[str, Trained], *, bayes_factors: bool = True, progress: Progress = silent) -> Comparison:
    """Rank the fits by elpd, and after them the cross-validated point estimate of each kind of fit that has a mode."""
    _require_comparable(fits)
    fits = _split_alike(fits)
    first, likelihoods = next(iter(fits.values())), [fit.settings.likelihood for fit in fits.values()]
    seed, notes = first.training.seed, []
    discretised = len({each.discrete for each in likelihoods}) > 1
    if discretised:
        notes.append("Each fit is scored by the probability that it gives to the recorded whole number.")
    progress("leaving out each row", 0.0)
    with serial_blas():
        elpd = pointwise_elpd(fits, discretised, progress=progress)
        elpd = replace(elpd, count=first.training.data.factor.count)
        notes += _notes_on_method(fits, elpd)

        # Each line of the table, with the name of the fit that it comes from.
        owners = {name: name for name in fits}
        is_one_model = len({(fit.likelihood, fit.group, fit.ordered) for fit in fits.values()}) == 1
        for name, fit in reversed(list(fits.items())):
            if fit.has_alpha:
                owners[f"{fit.prior if is_one_model else name}, cross-validated point"] = name

        sample, log_density, squared_errors = first.training.data.sample(seed), elpd.log_density.copy(), {}
        for label, name in owners.items():
            if elpd.folds:
                refitted = elpd.folds[name]
                scores = refitted.scores["posterior" if label in fits else refitted.fairest_point]
                scores = scores.set_axis(refitted.sampled).loc[log_density.index]
                squared_errors[label] = scores["squared_error"]
            else:
                scores = elpd.psis[name] if label in fits else left_out_baseline(fits[name], seed, discretised)
                squared_errors[label] = fits[name].settings.likelihood.squared_error(
                    sample.y, scores["residual"], sample.precisions / first.precision
                )
            log_density[label] = scores["log_score"]
        elpd = replace(elpd, log_density=log_density)

        error = max(each.error for each in likelihoods)  # the Brier score only if all have it
        table = _ranked(elpd, fits, owners, squared_errors, error)
    if all(each.converged for each in elpd.folds.values()):
        best, verdict = _verdict(table, elpd)
    else:
        best, verdict = None, "A refit did not converge, so there is no verdict."
    found = Comparison(table, best, verdict, "folds" if elpd.folds else "psis-loo", tuple(notes))
    return with_bayes_factors(found, bayes_factors_of(fits, progress)) if bayes_factors else found


def with_bayes_factors(found: Comparison, factors: BayesFactors) -> Comparison:
    return replace(found, table=found.table.join(factors.table), notes=(*found.notes, *factors.notes))


def _require_comparable(fits: Mapping[str, Trained]) -> None:
    """Refuse fits of different rows, and those that have not converged or have no noise."""
    (first_name, first), *_ = fits.items()
    ours = first.training.data.rows
    for name, fit in fits.items():
        theirs = fit.training.data.rows
        fit.training.data.require_no_leak()
        _, here, there = np.intersect1d(first.encoding.terms, fit.encoding.terms, return_indices=True)
        same = fit.count == first.count and np.array_equal(ours.y, theirs.y)
        # Weights that are not counts have a total that depends on the likelihood.
        same = same and np.allclose(ours.weights / ours.weights.sum(), theirs.weights / theirs.weights.sum(), atol=0)
        if same and ours.x is not theirs.x:
            same = all(np.array_equal(ours.x[:, i], theirs.x[:, j]) for i, j in zip(here, there, strict=True))
        if not same:
            raise InputError(f'"{first_name}" and "{name}" were fitted to different data, so they cannot be compared.')
        if not fit.converged:
            raise InputError(f'Sampling did not converge for "{name}", so it cannot be compared.')
        if fit.unit == 0:
            raise InputError("The target is fitted exactly, so there are no predictive densities to compare.")


def _split_alike(fits: Mapping[str, Trained]) -> Mapping[str, Trained]:
    """Give all the fits the same folds: if any keeps groups whole or scores later rows, all of them must."""
    datasets = [fit.training.data for fit in fits.values()]
    forward = any(each.forward for each in datasets)
    grouped = [each.groups for each in datasets if each.groups is not None]
    if not (forward or grouped or len({each.classes for each in datasets}) > 1):
        return fits
    if (forward and grouped) or not all(each.in_memory for each in datasets):
        raise InputError("These fits cannot be scored on the same folds: compare grouped, ordered and Dask fits apart.")
    groups = reduce(joined_groups, grouped) if grouped else None
    if groups is not None and np.ptp(groups) == 0:
        raise InputError("These fits' groups cross, so no fold can keep both whole. Compare them apart.")
    classes = max(each.classes or () for each in datasets) or None
    return {name: fit.held_out_by(groups=groups, forward=forward, classes=classes) for name, fit in fits.items()}


def _notes_on_method(fits: Mapping[str, Trained], elpd: PointwiseElpd) -> Iterator[str]:
    """Say why folds were used, and whether only some of the rows were scored."""
    datasets = [fit.training.data for fit in fits.values()]
    forward = datasets[0].forward
    if forward:
        yield (
            "The rows are in time order, so each of five runs of them was predicted from the rows before it. Far "
            "ahead, AR(1) noise is of little help: these scores do not say whether it is needed."
        )
    elif elpd.folds:
        if any(each.together is not None for each in datasets):
            reason = "Rows that are repeated or grouped must be left out together"
        else:
            most = max(each["unreliable"].sum() for each in elpd.psis.values())
            reason = f"Pareto k is too high for up to {counted(most, 'row')}"
        yield f"{reason}, so each fit was refitted without each of five folds instead."
    if elpd.weights.sum() < elpd.count * (1 - 1e-9):
        yield f"{len(elpd.weights):,} {'later' if forward else 'random'} rows were scored, and the totals scaled up."


def _ranked(
    elpd: PointwiseElpd,
    fits: Mapping[str, Trained],
    owners: dict[str, str],
    squared_errors: dict[str, Array],
    error: str,
) -> pd.DataFrame:
    """The table of a `Comparison`, without its Bayes factors."""
    totals = {label: elpd.total(elpd.log_density[label]) for label in owners}
    order = sorted(owners, key=lambda label: (label not in fits, -totals[label].value))
    lines = []
    for label in order:
        mean_square = np.average(squared_errors[label], weights=elpd.weights)
        lines.append(
            [
                fits[owners[label]].prior,
                "posterior" if label in fits else "point",
                *totals[label],
                *elpd.difference(label, order[0]),
                np.sqrt(mean_square) if error == "rmse" else mean_square,
                elpd.psis[label]["pareto_k"].max() if label in elpd.psis else np.nan,
            ]
        )
    columns = ["prior", "kind", "elpd", "elpd_se", "difference", "difference_se", error, "pareto_k"]
    return pd.DataFrame(lines, order, columns)


def _verdict(table: pd.DataFrame, elpd: PointwiseElpd) -> tuple[str | None, str]:
    """The fit that is clearly ahead of all the others, if there is one, and a sentence or two that say so."""

    def margin(name: str) -> str:
        return f"{number(abs(table['difference'][name]), 2)} ± {number(table['difference_se'][name], 2)}"

    leader, *others = table.index[table["kind"] == "posterior"]
    behind = [name for name in others if elpd.is_ahead(leader, name)]
    level = [name for name in others if name not in behind]
    if level:
        text = f"There is no clear difference between {listed([leader, *level])} in predicting new rows"
        text += f"; {listed(behind)} {'is' if len(behind) == 1 else 'are'} clearly worse." if behind else "."
    else:
        text = f"The {leader} fit predicts new rows best, by {margin(others[0])} in log density over {others[0]}."
    for name in table.index[table["kind"] == "point"]:
        if elpd.is_ahead(name, leader):
            text += f" The point estimate wins: {name}, is ahead of every posterior, by {margin(name)}."
    return None if level else leader, text
