"""`compare`: which fit predicts new rows best, and is the difference more than noise?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.analysis.baseline import baseline, noise_sd
from priorlens.analysis.held_out import any_held_out, weighted_mean
from priorlens.analysis.leverage import left_out_residuals
from priorlens.analysis.paths import modes
from priorlens.analysis.prediction import normal_log_density
from priorlens.analysis.result import Fit
from priorlens.base.arrays import Vector
from priorlens.base.errors import InputError, counted, listed
from priorlens.base.formats import number
from priorlens.base.threads import Progress, serial_blas, silent
from priorlens.comparison.psis import leave_one_out, pareto_limit
from priorlens.complexity.marginal_likelihood import require_estimable
from priorlens.data.design import build_design
from priorlens.data.factor import merge
from priorlens.data.rows import Rows
from priorlens.inference.gibbs import sweep_cost
from priorlens.inference.hyper import Hyper
from priorlens.inference.marginal import Measured, log_evidence

# Below this difference in summed log density, its standard error is itself unreliable (Sivula and others 2020).
SMALLEST_DIFFERENCE = 4.0
LARGEST_EVIDENCE_ERROR = 0.5
DEAREST_SWEEP = 1e8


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


def compare(fits: Mapping[str, Fit], *, bayes_factors: bool = True, progress: Progress = silent) -> Comparison:
    """Rank fits of the same data by out-of-sample log predictive density.

    That comes from PSIS-LOO if every Pareto k is small enough, and otherwise from refits without each of five
    folds. Bayes factors have each prior's scale integrated out, however the fit set it.
    """
    _require_comparable(fits)
    first = next(iter(fits.values()))
    seed = first.trained("compare").seed
    progress("leaving out each row", 0.0)
    with serial_blas():
        samples = {name: fit.trained("compare").data.sample(seed) for name, fit in fits.items()}
        scores = {name: leave_one_out(fit.posterior, samples[name]) for name, fit in fits.items()}
        largest_k = {name: found["pareto_k"].max() for name, found in scores.items()}
        high = {
            name: np.sum(scores[name]["pareto_k"] > pareto_limit(fit.posterior.sigma.size))
            for name, fit in fits.items()
        }
        owners = {
            f"{fit.prior}, cross-validated point": name for name, fit in reversed(list(fits.items())) if fit.has_mode
        }
        notes, sound = [], True
        # Left out alone, a row would be predicted from its own copies, or from the rest of its group.
        together = any(fit.trained("compare").data.together is not None for fit in fits.values())
        by_folds = together or any(high.values())
        if by_folds:
            refits = {name: any_held_out(fit, progress, seed) for name, fit in fits.items()}
            scores = {name: found.scores["posterior"] for name, found in refits.items()}
            scores |= {label: refits[name].scores["cv_error"] for label, name in owners.items()}
            weights, sound = next(iter(refits.values())).weights, all(found.converged for found in refits.values())
            reason = f"Pareto k is too high for up to {counted(max(high.values()), 'row')}"
            if together:
                reason = "Rows that are repeated or grouped must be left out together"
            notes.append(f"{reason}, so each fit was refitted without each of five folds instead.")
        else:
            scores |= {label: _baseline(fits[name], samples[name], seed) for label, name in owners.items()}
            sample = next(iter(samples.values()))
            weights, relative = sample.weights, sample.precisions / first.precision
            scores = {
                name: each.assign(squared_error=relative * each["residual"] ** 2) for name, each in scores.items()
            }
        if weights.sum() < first.count * (1 - 1e-9):
            notes.append(f"{len(weights):,} random rows were scored, and the totals scaled up.")
        table = _ranked(scores, list(fits), weights, first.count).assign(pareto_k=pd.Series(largest_k))
        table.insert(0, "prior", [fits[owners.get(name, name)].prior for name in table.index])
        if bayes_factors:
            progress("estimating Bayes factors", 0.0)
            table = table.join(_bayes_factors(fits, seed, notes))
    best, verdict = _verdict(table) if sound else (None, "A refit did not converge, so there is no verdict.")
    return Comparison(table, best, verdict, "folds" if by_folds else "psis-loo", tuple(notes))


def _require_comparable(fits: Mapping[str, Fit]) -> None:
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('compare needs two or more fits by name, such as {"ridge": a, "lasso": b}.')
    (first_name, first), *_ = fits.items()
    ours = first.trained("compare").data.rows
    for name, fit in fits.items():
        theirs = fit.trained("compare").data.rows
        fit.trained("compare").data.require_no_leak()
        _, here, there = np.intersect1d(first.terms, fit.terms, return_indices=True)
        same = fit.count == first.count and all(map(np.array_equal, ours[1:3], theirs[1:3]))
        if not (
            same
            and (
                ours.x is theirs.x
                or all(np.array_equal(ours.x[:, i], theirs.x[:, j]) for i, j in zip(here, there, strict=True))
            )
        ):
            raise InputError(f'"{first_name}" and "{name}" were fitted to different data, so they cannot be compared.')
        if not fit.converged:
            raise InputError(f'Sampling did not converge for "{name}", so it cannot be compared.')
        if fit.sigma == 0:
            raise InputError("The target is fitted exactly, so there are no predictive densities to compare.")


def _baseline(fit: Fit, rows: Rows, seed: int) -> pd.DataFrame:
    """A Normal around the cross-validated fit without each row. Alpha and the sd come from outside the row's fold."""
    training = fit.trained("compare")
    design, residuals, sd = training.design, np.empty(len(rows.y)), np.empty(len(rows.y))
    for fold in training.data.folds(seed):
        without, own = build_design(merge(fold.others), fit.layout), rows.take(fold.sampled)
        prior, alpha, error = baseline(fit, without, fold)
        w = modes(design, prior, np.array([alpha]))[0]
        residuals[fold.sampled] = left_out_residuals(own, design, prior.penalty(alpha, design.problem.weight), w)
        sd[fold.sampled] = noise_sd(without, error, own.precisions)
    return pd.DataFrame({"log_score": normal_log_density(residuals, sd), "residual": residuals})


def _ranked(scores: dict[str, pd.DataFrame], fits: list[str], weights: Vector, count: float) -> pd.DataFrame:
    totals = {name: weighted_mean(count * found["log_score"], weights) for name, found in scores.items()}
    order = sorted(scores, key=lambda name: (name not in fits, -totals[name].value))
    rows = [
        [
            "posterior" if name in fits else "point",
            *totals[name],
            *weighted_mean(count * (scores[name]["log_score"] - scores[order[0]]["log_score"]), weights),
            np.sqrt(weighted_mean(scores[name]["squared_error"], weights).value),
        ]
        for name in order
    ]
    return pd.DataFrame(rows, order, ["kind", "elpd", "elpd_se", "difference", "difference_se", "rmse"])


def _bayes_factors(fits: Mapping[str, Fit], seed: int, notes: list[str]) -> pd.DataFrame:
    """Each against the fit with the greatest evidence."""
    columns = ["log_evidence", "log_bayes_factor", "log_bayes_factor_se"]
    flat_parts = {
        (
            fit.settings.sigma is None,
            fit.layout.intercept,
            fit.trained("compare").design.problem.dof,
            *np.array(fit.terms)[~fit.layout.penalised],
            *fit.trained("compare").design.scales[~fit.layout.penalised],
        )
        for fit in fits.values()
    }
    if len(flat_parts) > 1:
        notes.append("There are no Bayes factors: the fits differ in which parameters have flat priors.")
        return pd.DataFrame(columns=columns, dtype=float)
    found: dict[str, Measured] = {}
    for name, fit in fits.items():
        try:
            found[name] = _integrated_evidence(fit, seed)
        except InputError as reason:
            notes.append(f"There is no Bayes factor for {name}. {reason}")
    if len(found) < 2:
        return pd.DataFrame(columns=columns, dtype=float)
    top = max(found.values())
    rows = {
        name: [one.value, one.value - top.value, np.hypot(one.se, top.se) * (one is not top)]
        for name, one in found.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def _integrated_evidence(fit: Fit, seed: int) -> Measured:
    design, prior = fit.trained("compare").design, fit.settings.prior.learned()
    if fit.alpha == 0:
        raise InputError("Its prior is flat.")
    require_estimable(design, prior)
    if prior.mixture is not None and sweep_cost(design.problem) > DEAREST_SWEEP:
        raise InputError("At this size it takes many minutes: call priorlens.evidence on a fit with a learned scale.")
    hyper = Hyper.learned(design, prior.cauchy_width(design), fit.settings.sigma)
    found = log_evidence(design, prior.mixture, hyper, seed)
    if not found.se <= LARGEST_EVIDENCE_ERROR:
        raise InputError(f"Its Monte Carlo error, {found.se:.2g} on the log scale, is too large.")
    return found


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
