"""Tables as rows of text, for the page and the terminal alike."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.distributions.registry import dependence_of
from priorlens.evaluation.comparison import Comparison
from priorlens.evaluation.discarded import NEGLIGIBLE_EFFECT, Zeros, by_importance
from priorlens.evaluation.held_out import HeldOut
from priorlens.evaluation.projection import Projection
from priorlens.findings.records import Analysis
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Vector
from priorlens.report.account import SAMPLERS
from priorlens.wording import counted, level_name, number, percent, probability, share, to_precision

ERRORS = {"rmse": ("RMSE", "MSE"), "brier": ("Brier score", "Brier")}


class Table(NamedTuple):
    """The first column names the row. `groups` head equal runs of the others. `strong` cells are emphasised."""

    head: list[str]
    rows: list[list[str]]
    groups: Sequence[str] = ()
    strong: frozenset[tuple[int, int]] = frozenset()


def leading_terms(fits: Sequence[Result], most: int) -> list[int]:
    """All terms in the table's own order if they are few, or else the largest effects under any prior."""
    if len(fits[0].terms) <= most:
        return list(range(len(fits[0].terms)))
    in_turn = np.column_stack([by_importance(fit)[:most] for fit in fits]).ravel().tolist()
    return list(dict.fromkeys(in_turn))[:most]


def coefficient_table(fits: Sequence[Result], terms: Sequence[int], level: float, brief: bool = False) -> Table:
    """These terms and the intercept, with the fits side by side."""
    positions = [*terms, *[len(fits[0].terms)] * fits[0].layout.intercept]
    return _side_by_side("term", fits, [fit.summary(level).iloc[positions] for fit in fits], level, brief)


def contrast_table(fits: Sequence[Result], most: int, level: float, brief: bool = False) -> Table:
    """The levels of each category against the average row: all of them, or the `most` that are clearest."""
    contrasts = [fit.contrasts(level) for fit in fits]
    clearest = np.sort(np.argsort(-(contrasts[0]["mean"] / contrasts[0]["sd"]).abs().to_numpy())[:most])
    names = contrasts[0].index[clearest]
    if "rows" in contrasts[0]:
        names = [f"{name} ({counted(rows, 'row')})" for name, rows in contrasts[0]["rows"].iloc[clearest].items()]
    return _side_by_side(
        "level − average row", fits, [each.iloc[clearest].set_axis(names) for each in contrasts], level, brief
    )


def _side_by_side(
    title: str, fits: Sequence[Result], summaries: Sequence[pd.DataFrame], level: float, brief: bool
) -> Table:
    rows, strong = [[name] for name in summaries[0].index], set()
    for fit, summary in zip(fits, summaries, strict=True):
        for index, term in enumerate(summary.itertuples()):
            mode, mean, lower, upper = (to_precision(v, term.sd) for v in (term.map, term.mean, term.lower, term.upper))
            if fit.converged and (term.lower > 0 or term.upper < 0):
                strong.add((index, len(rows[index]) + 2 - brief))
            interval = f"{lower} to {upper}"
            rows[index] += [mode, interval] if brief else [mode, mean, interval, probability(term.p_positive)]
    interval = f"{level_name(level)} interval"
    head = ["MAP", interval] if brief else ["MAP", "mean", interval, "P(> 0)"]
    groups = [fit.settings.prior.label + " (not converged)" * (not fit.converged) for fit in fits]
    return Table([title, *head * len(fits)], rows, groups, frozenset(strong))


def hyper_table(fits: Sequence[Result], level: float) -> Table:
    def described(point: float, draws: np.ndarray) -> str:
        if draws.max() <= draws.min() + 1e-9 * abs(draws.min()):
            return f"{number(point)} (fixed)" if point else "0"
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
        return f"{number(point)} ({number(lower)} to {number(upper)})"

    def penalty(fit: Result) -> str:
        if not fit.has_mode:
            return "none"
        alpha = described(fit.alpha, fit.alpha_draws)
        return f"{alpha} at l1_ratio {share(fit.l1_ratio)}" if 0 < fit.l1_ratio < 1 else alpha

    own = {name: each.meaning for name, each in fits[0].settings.likelihood.parameters.items()}
    if kind := dependence_of(fits[0].encoding):
        own[kind.parameter] = kind.meaning
    rows = [
        [
            fit.settings.prior.label,
            *(described(fit.point.parameters[name], fit.posterior.parameters[name]) for name in own),
            penalty(fit),
        ]
        for fit in fits
    ]
    return Table(
        ["", *(f"{own[name]}, {name}" for name in own), "penalty, alpha"],
        rows,
        [f"median ({level_name(level)} interval)"],
    )


def _steps(fit: Result, terms: Sequence[int]) -> Vector:
    """The change in each term that a ratio is quoted for. Where one unit is absurd, a power of ten stands in."""
    powers = np.rint(np.log10(np.maximum(fit.term_sd[terms], 1e-300)))
    return np.where(
        np.isin(terms, fit.encoding.numeric_terms) & (np.abs(powers) > 1) & bool(fit.settings.likelihood.ratio),
        10.0**powers,
        1.0,
    )


def _ratio(fit: Result, ratio: float, lower: float, upper: float) -> str:
    sd = min(ratio, (upper - lower) / 3)
    if fit.settings.likelihood.in_percent and math.isfinite(ratio):
        return "+" * bool(ratio > 1) + to_precision(100 * (ratio - 1), 100 * sd) + "%"
    return "1" if ratio == 1 else to_precision(ratio, sd)


def ratio_table(fits: Sequence[Result], terms: Sequence[int], level: float) -> Table:
    """exp of these terms' effects, with the fits side by side."""
    chosen, steps = list(terms), _steps(fits[0], terms)
    rows = [
        [fits[0].terms[term] + f", per {step:,g}" * (step != 1)]
        for term, step in zip(chosen, steps.tolist(), strict=True)
    ]
    strong = set()
    for fit in fits:
        effects = fit.effects(level)[["map", "median", "lower", "upper"]].to_numpy()[chosen] * steps[:, None]
        for index, (mode, median, lower, upper) in enumerate(np.exp(effects.clip(max=700))):
            if fit.converged and (lower > 1 or upper < 1):
                strong.add((index, len(rows[index]) + 2))
            cells = [_ratio(fit, value, lower, upper) for value in (mode, median, lower, upper)]
            rows[index] += [*cells[:2], f"{cells[2]} to {cells[3]}"]
    head = [fits[0].settings.likelihood.ratio, *["MAP", "median", f"{level_name(level)} interval"] * len(fits)]
    return Table(head, rows, [fit.settings.prior.label for fit in fits], frozenset(strong))


def best_table(study: Analysis, most: int) -> Table:
    """The leading model's effects, in their natural form: first those that the findings name, and then the largest."""
    fit, level, (named, _, withheld) = study.leader, study.reviews[0].level, study.effects
    places = {term: place for place, term in enumerate(fit.terms)}
    chosen = list(dict.fromkeys([*map(places.__getitem__, named), *by_importance(fit).tolist()]))[:most]
    effects, likelihood, sparse = fit.effects(level).iloc[chosen], fit.settings.likelihood, fit.settings.prior.sparse
    rows = []
    for term, step, line in zip(chosen, _steps(fit, chosen).tolist(), effects.itertuples(), strict=True):
        if likelihood.ratio:
            middle, lower, upper = np.exp(np.minimum(step * np.array([line.median, line.lower, line.upper]), 700))
            cells = [_ratio(fit, value, lower, upper) for value in (middle, lower, upper)]
        else:
            cells = [to_precision(value, line.sd) for value in (line.mean, line.lower, line.upper)]
        name = fit.terms[term]
        finding = named.get(name, "withheld" if name in withheld else "")
        matters = [probability(fit.posterior.inclusion[term])] * sparse
        rows.append([name + f", per {step:,g}" * (step != 1), cells[0], f"{cells[1]} to {cells[2]}", *matters, finding])
    head = ["term", likelihood.ratio or "effect", f"{level_name(level)} interval", *["P(not 0)"] * sparse, "finding"]
    return Table(
        head,
        rows,
        strong=frozenset((row, len(head) - 1) for row, cells in enumerate(rows) if cells[-1] in ("higher", "lower")),
    )


def column_table(fit: Result, most: int, level: float) -> Table:
    rows = [
        [str(line.Index), number(line.median), f"{number(line.lower)} to {number(line.upper)}"]
        for line in fit.column_effects(level).head(most).itertuples()
    ]
    return Table(["column", "size", f"{level_name(level)} interval"], rows)


def inclusion_table(sparse: Result, fit: Result, most: int) -> Table:
    """What `fit`'s mode keeps, beside the probability that each term matters. Sharp disagreements are sure of a row."""
    inclusion = sparse.inclusion().reindex(fit.terms).to_numpy()
    kept = fit.point.coef != 0
    at_odds = np.where(kept, inclusion < 0.5, inclusion > 0.5)
    shown = np.flatnonzero(~np.isnan(inclusion))
    odd = np.flatnonzero(at_odds)
    odd = odd[np.argsort(-np.abs(inclusion[odd] - 0.5), kind="stable")][: most // 2]
    shown = shown[np.lexsort((-inclusion[shown], ~np.isin(shown, odd)))][:most]
    shown = shown[np.argsort(-inclusion[shown], kind="stable")]
    return Table(
        ["term", fit.settings.prior.label, "P(not 0)"],
        [[fit.terms[term], "kept" if kept[term] else "zero", probability(inclusion[term])] for term in shown],
        strong=frozenset((int(row), 1) for row in np.flatnonzero(at_odds[shown])),
    )


def zeros_table(zeros: Zeros, level: float, most: int = 10) -> Table:
    rows = []
    for name, term in zip(zeros.table.index[:most], zeros.table.itertuples(), strict=False):
        mean, lower, upper = (to_precision(value, term.sd) for value in (term.mean, term.lower, term.upper))
        rows.append([name, mean, f"{lower} to {upper}", probability(term.p_matters), term.verdict])
    head = [
        "zero in the MAP",
        "mean, strength learned" if zeros.refitted else "mean",
        f"{level_name(level)} interval",
        f"P(effect > {NEGLIGIBLE_EFFECT} sd)",
        "verdict",
    ]
    return Table(head, rows)


def held_out_table(scores: HeldOut) -> Table:
    def behind(method: str, score: str) -> str:
        gain = scores.advantage(method, score)
        return "" if method == "posterior" else _noisy(-gain.value, gain.se)

    error, squared = ERRORS[scores.likelihood.error]
    rows = []
    for method, line in scores.table.iterrows():
        cells = {"": scores.labels[str(method)]}
        if "coverage" in line:
            cells |= {
                "coverage": f"{percent(line['coverage'])} ± {100 * line['coverage_se']:.1f}",
                "width": number(line["width"]),
            }
        cells |= {
            "log score": _noisy(line["log_score"], line["log_score_se"]),
            "minus posterior's": behind(str(method), "log_score"),
        }
        cells[error] = _noisy(line[scores.likelihood.error], line[f"{scores.likelihood.error}_se"])
        cells[f"{squared} minus posterior's"] = behind(str(method), "squared_error")
        rows.append(list(cells.values()))
    return Table(list(cells), rows)


def comparison_table(found: Comparison) -> Table:
    rows, error = [], next(name for name in ERRORS if name in found.table)
    for name, line in found.table.iterrows():
        behind = _noisy(line["difference"], line["difference_se"]) if line["difference_se"] else "0"
        log_factor, factor = line.get("log_bayes_factor", np.nan), ""
        if np.isfinite(log_factor):
            factor = (
                f"{_noisy(log_factor, line['log_bayes_factor_se'])}"
                if line["log_bayes_factor_se"]
                else number(log_factor)
            )
        k = f"{line['pareto_k']:.2f}" if np.isfinite(line["pareto_k"]) else ""
        rows.append([str(name), _noisy(line["elpd"], line["elpd_se"]), behind, number(line[error], 4), k, factor])
    head = ["", "log density", "difference", ERRORS[error][0], "largest Pareto k", "log Bayes factor"]
    shown = [any(cells) for cells in zip(*rows, strict=True)]
    return Table(list(compress(head, shown)), [list(compress(row, shown)) for row in rows])


def projection_table(found: Projection, level: float) -> Table:
    rows = []
    for name, term in found.table.iterrows():
        mean, lower, upper = (to_precision(value, (term["upper"] - term["lower"]) / 3) for value in term)
        rows.append([str(name), mean, f"{lower} to {upper}", "kept" if name in found.lasso_terms else "zero"])
    return Table(["term", "projected mean", f"{level_name(level)} interval", "in the Lasso"], rows)


def _noisy(value: float, se: float) -> str:
    return f"{to_precision(value, se)} ± {number(se, 2)}"


def check_table(fits: Sequence[Result]) -> Table:
    columns = []
    for fit in fits:
        check = fit.check
        assert check is not None
        zeros = int((check.solver.iloc[: len(fit.terms)] == 0).sum())
        columns.append(
            {
                "alpha": number(fit.alpha, 6),
                "difference after find_MAP": number(check.find_map_error, 2),
                "find_MAP iterations": f"{check.find_map_iterations:,}",
                "Newton steps to finish": f"{check.newton_steps:,}",
                "final difference": number(check.max_error, 2),
                "exact zeros": f"{zeros:,}, the same"
                if check.same_zeros and zeros
                else "none"
                if check.same_zeros
                else "differ",
                "relative duality gap": "none: a local mode" if check.local else number(check.duality_gap, 2),
                "breach of optimality": number(check.violation, 2),
                "breach on the rows themselves": number(
                    np.nan if check.row_violation is None else check.row_violation, 2
                ),
                "solution": "unique" if check.unique else "not unique",
                "verdict": "agrees" if check.agrees else "FAILS",
            }
        )
    return _by_prior(fits, columns)


def diagnostics_table(fits: Sequence[Result]) -> Table:
    columns = []
    for fit in fits:
        posterior = fit.posterior
        chains, draws = posterior.scale.shape
        columns.append(
            {
                "sampler": SAMPLERS[posterior.method],
                "chains × draws": f"{chains} × {draws:,}",
                "sweeps for each draw": str(posterior.thin),
                "seed": str(fit.settings.sampling.seed),
                "largest R-hat": number(posterior.largest_r_hat, 4),
                "smallest effective sample size": number(posterior.smallest_ess),
                "divergences": str(posterior.divergences) if posterior.method == "nuts" else "not applicable",
                "verdict": "converged" if fit.converged else "NOT CONVERGED",
            }
        )
    return _by_prior(fits, columns)


def _by_prior(fits: Sequence[Result], columns: list[dict[str, str]]) -> Table:
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    verdicts = frozenset((len(rows) - 1, 1 + index) for index in range(len(fits)))
    return Table(["", *(fit.settings.prior.label for fit in fits)], rows, strong=verdicts)
