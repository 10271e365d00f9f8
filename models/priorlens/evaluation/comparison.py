"""`compare`: which fit predicts new rows best, and is the difference more than noise?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from priorlens.data.folds import joined_groups
from priorlens.data.rows import Rows
from priorlens.errors import InputError
from priorlens.evaluation.baseline import baseline
from priorlens.evaluation.bayes_factors import bayes_factor_table
from priorlens.evaluation.held_out import any_held_out
from priorlens.evaluation.leverage import left_out_eta
from priorlens.evaluation.psis import leave_one_out, pareto_limit_of
from priorlens.fitting.training import Trained
from priorlens.numerics.measured import Measured, weighted_mean
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.wording import counted, listed, number

# Below this difference in summed log density, its standard error is itself unreliable (Sivula and others 2020).
SMALLEST_DIFFERENCE = 4.0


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
    _require_comparable(fits)
    fits = _split_alike(fits)
    first, likelihoods = next(iter(fits.values())), [fit.settings.likelihood for fit in fits.values()]
    seed, notes, sound, clusters = first.training.seed, [], True, None
    if discretised := len({each.discrete for each in likelihoods}) > 1:
        notes.append("Each fit is scored by the probability that it gives to the recorded whole number.")
    progress("leaving out each row", 0.0)
    with serial_blas():
        samples = {name: fit.training.data.sample(seed) for name, fit in fits.items()}
        scores = {
            name: leave_one_out(fit, samples[name], discretised)
            for name, fit in fits.items()
            if fit.training.model.dependence is None
        }
        largest_k = {name: found["pareto_k"].max() for name, found in scores.items()}
        high = [
            np.sum(found["pareto_k"] > pareto_limit_of(fits[name].posterior, len(found)))
            for name, found in scores.items()
        ]
        is_one_model = len({(fit.likelihood, fit.group, fit.ordered) for fit in fits.values()}) == 1
        owners = {
            f"{fit.prior if is_one_model else name}, cross-validated point": name
            for name, fit in reversed(list(fits.items()))
            if fit.has_mode
        }
        # Left out alone, a row would be predicted from its own copies, its group, or the rows that follow it.
        together, forward = (
            any(fit.training.data.together is not None for fit in fits.values()),
            first.training.data.forward,
        )
        if by_folds := together or forward or any(high):
            refits = {name: any_held_out(fit, progress, seed, discretised) for name, fit in fits.items()}
            scores = {name: found.scores["posterior"] for name, found in refits.items()}
            scores |= {label: [*refits[name].scores.values()][-1] for label, name in owners.items()}
            weights, sound = next(iter(refits.values())).weights, all(found.converged for found in refits.values())
            clusters = next(iter(refits.values())).clusters
            reason = f"Pareto k is too high for up to {counted(max(high, default=0), 'row')}"
            if together:
                reason = "Rows that are repeated or grouped must be left out together"
            notes.append(
                "The rows are in time order, so each of five runs of them was predicted from the rows before "
                "it. Far ahead, "
                "AR(1) noise is of little help: these scores do not say whether it is needed."
                if forward
                else f"{reason}, so each fit was refitted without each of five folds instead."
            )
        else:
            scores |= {label: _baseline(fits[name], samples[name], seed, discretised) for label, name in owners.items()}
            sample = next(iter(samples.values()))
            weights, relative = sample.weights, sample.precisions / first.precision
            for name, each in scores.items():
                likelihood = fits[owners.get(name, name)].settings.likelihood
                each["squared_error"] = likelihood.squared_error(sample.y, each["residual"], relative)
        count = first.training.data.factor.count
        if weights.sum() < count * (1 - 1e-9):
            notes.append(
                f"{len(weights):,} {'later' if forward else 'random'} rows were scored, and the totals scaled up."
            )
        error = max(each.error for each in likelihoods)  # the Brier score only if all have it
        table = _ranked(scores, list(fits), partial(weighted_mean, weights=weights, clusters=clusters), count, error)
        table["pareto_k"] = pd.Series(largest_k, dtype=float)
        table.insert(0, "prior", [fits[owners.get(name, name)].prior for name in table.index])
        if bayes_factors:
            table = table.join(bayes_factor_table(fits, seed, notes, progress))
    best, verdict = _verdict(table) if sound else (None, "A refit did not converge, so there is no verdict.")
    return Comparison(table, best, verdict, "folds" if by_folds else "psis-loo", tuple(notes))


def _require_comparable(fits: Mapping[str, Trained]) -> None:
    (first_name, first), *_ = fits.items()
    ours = first.training.data.rows
    for name, fit in fits.items():
        theirs = fit.training.data.rows
        fit.training.data.require_no_leak()
        _, here, there = np.intersect1d(first.terms, fit.terms, return_indices=True)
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
    """If any fit keeps groups whole or scores later rows, all of them must."""
    datasets = [fit.training.data for fit in fits.values()]
    forward, grouped = (
        any(each.forward for each in datasets),
        [each.groups for each in datasets if each.groups is not None],
    )
    if not (forward or grouped or len({each.classes for each in datasets}) > 1):
        return fits
    if (forward and grouped) or not all(each.in_memory for each in datasets):
        raise InputError("These fits cannot be scored on the same folds: compare grouped, ordered and Dask fits apart.")
    groups, classes = (
        reduce(joined_groups, grouped) if grouped else None,
        max(each.classes or () for each in datasets) or None,
    )

    if groups is not None and np.ptp(groups) == 0:
        raise InputError("These fits' groups cross, so no fold can keep both whole. Compare them apart.")

    def alike(fit: Trained) -> Trained:
        data = fit.training.data
        if (data.forward, data.classes) == (forward, classes) and np.array_equal(data.groups, groups):  # type: ignore[arg-type]
            return fit
        return fit.held_out_by(groups=groups, forward=forward, classes=classes)

    return {name: alike(fit) for name, fit in fits.items()}


def _baseline(fit: Trained, rows: Rows, seed: int, discretised: bool) -> pd.DataFrame:
    """The cross-validated fit without each row. Its alpha, and any noise sd, come from outside the row's fold."""
    model, likelihood = fit.training.model, fit.settings.likelihood
    scores, left_out = np.empty((len(rows.y), 2)), fit.training.data.observation_weights(rows)
    for k, fold in enumerate(model.folds(fit.training.data, seed)):
        own, (prior, alpha, _, plug_in_parameters, _) = rows.take(fold.sampled), baseline(fit.training, seed, k, fold)
        mode = model.modes(prior, [alpha], exact=False)
        eta = left_out_eta(model, own, left_out[fold.sampled], prior.penalty(alpha, model.weight), mode)
        given = (eta, [*plug_in_parameters.values()][-1], own.precisions)
        log_score = (likelihood.log_mass if discretised else likelihood.log_density)(own.y, *given)
        scores[fold.sampled] = np.column_stack([log_score, own.y - fit.mean_of_y(*given, own.offset)])
    return pd.DataFrame(scores, columns=["log_score", "residual"])


def _ranked(
    scores: dict[str, pd.DataFrame], fits: list[str], mean: Callable[[ArrayLike], Measured], count: float, error: str
) -> pd.DataFrame:
    totals = {name: mean(count * found["log_score"]) for name, found in scores.items()}
    order = sorted(scores, key=lambda name: (name not in fits, -totals[name].value))
    rows = [
        [
            "posterior" if name in fits else "point",
            *totals[name],
            *mean(count * (scores[name]["log_score"] - scores[order[0]]["log_score"])),
            mean(scores[name]["squared_error"]).value ** (0.5 if error == "rmse" else 1),
        ]
        for name in order
    ]
    return pd.DataFrame(rows, order, ["kind", "elpd", "elpd_se", "difference", "difference_se", error])


def _verdict(table: pd.DataFrame) -> tuple[str | None, str]:
    size = table["difference"].abs()
    clear = (size > 2 * table["difference_se"]) & (size > SMALLEST_DIFFERENCE)
    posterior = table["kind"] == "posterior"

    def gap(name: str) -> str:
        return f"{number(size[name], 2)} ± {number(table['difference_se'][name], 2)}"

    leader, *others = table.index[posterior]
    level, behind = [name for name in others if not clear[name]], [name for name in others if clear[name]]
    if level:
        text = f"There is no clear difference between {listed([leader, *level])} in predicting new rows"
        text += f"; {listed(behind)} {'is' if len(behind) == 1 else 'are'} clearly worse." if behind else "."
    else:
        text = f"The {leader} fit predicts new rows best, by {gap(others[0])} in log density over {others[0]}."
    for name in table.index[~posterior & clear & (table["difference"] > 0)]:
        text += f" The point estimate wins: {name}, is ahead of every posterior, by {gap(name)}."
    return None if level else leader, text
