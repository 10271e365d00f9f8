"""Tables as rows of text, for the page and the terminal alike."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.distributions.registry import dependence_of
from priorlens.evaluation.comparison import Comparison
from priorlens.evaluation.discarded import NEGLIGIBLE_EFFECT, Zeros, by_importance
from priorlens.evaluation.held_out import HeldOut
from priorlens.evaluation.projection import Projection
from priorlens.findings.conclusions import probability_by_term
from priorlens.findings.records import Analysis
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.wording import counted, level_name, number, percent, probability, share, to_precision

ERRORS = {"rmse": ("RMSE", "MSE"), "brier": ("Brier score", "Brier")}
SAMPLERS = {
    "exact": "exact, independent draws",
    "gibbs": "Gibbs",
    "split-hmc": "split Hamiltonian Monte Carlo",
    "subsets": "collapsed moves among subsets",
    "blocks": "collapsed moves of blocks, and joint draws",
    "importance": "a quadratic approximation, corrected by importance resampling",
    "nuts": "NUTS",
    "none": "none needed",
}


class TextTable(NamedTuple):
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


def coefficient_table(fits: Sequence[Result], terms: Sequence[int], level: float, brief: bool = False) -> TextTable:
    """These terms and any intercept, with the fits side by side."""
    positions = [*terms, len(fits[0].terms)] if fits[0].layout.intercept else list(terms)
    return _summaries("term", fits, [fit.summary(level).iloc[positions] for fit in fits], level, brief)


def contrast_table(fits: Sequence[Result], most: int, level: float, brief: bool = False) -> TextTable:
    """The levels of each category against the average row: all of them, or the `most` that are clearest."""
    contrasts = [fit.contrasts(level) for fit in fits]
    clearest = np.sort(np.argsort(-(contrasts[0]["mean"] / contrasts[0]["sd"]).abs().to_numpy())[:most])
    names = contrasts[0].index[clearest]
    if "rows" in contrasts[0]:
        names = [f"{name} ({counted(rows, 'row')})" for name, rows in contrasts[0]["rows"].iloc[clearest].items()]
    shown = [each.iloc[clearest].set_axis(names) for each in contrasts]
    return _summaries("level − average row", fits, shown, level, brief)


def _summaries(
    title: str, fits: Sequence[Result], summaries: Sequence[pd.DataFrame], level: float, brief: bool
) -> TextTable:
    """Rows of each fit's `summary`, side by side. An interval that excludes zero is emphasised."""
    rows, strong = [[name] for name in summaries[0].index], set()
    for fit, summary in zip(fits, summaries, strict=True):
        for index, term in enumerate(summary.itertuples()):
            mode = to_precision(term.map, term.sd)
            mean, interval = _estimate(term.mean, term.lower, term.upper, term.sd)
            if fit.converged and (term.lower > 0 or term.upper < 0):
                strong.add((index, len(rows[index]) + (1 if brief else 2)))
            rows[index] += [mode, interval] if brief else [mode, mean, interval, probability(term.p_positive)]
    head = ["MAP", _interval_name(level)] if brief else ["MAP", "mean", _interval_name(level), "P(> 0)"]
    groups = [fit.settings.prior.label + ("" if fit.converged else " (not converged)") for fit in fits]
    return TextTable([title, *head * len(fits)], rows, groups, frozenset(strong))


def _interval_name(level: float) -> str:
    return f"{level_name(level)} interval"


def _estimate(middle: float, lower: float, upper: float, sd: float) -> list[str]:
    """A cell for an estimate and one for its interval, rounded to suit its sd."""
    return [to_precision(middle, sd), f"{to_precision(lower, sd)} to {to_precision(upper, sd)}"]


def hyper_table(fits: Sequence[Result], level: float) -> TextTable:
    def described(point: float, draws: np.ndarray) -> str:
        if draws.max() <= draws.min() + 1e-9 * abs(draws.min()):
            return f"{number(point)} (fixed)" if point else "0"
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
        return f"{number(point)} ({number(lower)} to {number(upper)})"

    def penalty(fit: Result) -> str:
        if not fit.has_alpha:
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
    head = ["", *(f"{own[name]}, {name}" for name in own), "penalty, alpha"]
    return TextTable(head, rows, [f"median ({_interval_name(level)})"])


def _ratio_step(fit: Result, term: int) -> tuple[float, str]:
    """The change in a term that its ratio is quoted for, and the row's name, which says so if it is not one unit.

    Where one unit is absurd, the change is the power of ten nearest the term's sd.
    """
    power = round(math.log10(max(fit.term_sd[term], 1e-300)))
    if abs(power) > 1 and any(span.start == term and not column.levels for column, span in fit.own_terms):
        return 10.0**power, f"{fit.terms[term]}, per {10.0**power:,g}"
    return 1.0, fit.terms[term]


def _ratio_cells(fit: Result, effect: Any, step: float) -> list[str]:
    """The MAP, median and interval of exp(step·effect), from a row of `effects`; for some likelihoods, in per cent."""
    logs = step * np.array([effect.map, effect.median, effect.lower, effect.upper])
    mode, median, lower, upper = np.exp(logs.clip(max=700))

    def shown(ratio: float) -> str:
        sd = min(ratio, (upper - lower) / 3)
        if fit.settings.likelihood.in_percent and math.isfinite(ratio):
            return f"{'+' if ratio > 1 else ''}{to_precision(100 * (ratio - 1), 100 * sd)}%"
        return "1" if ratio == 1 else to_precision(ratio, sd)

    return [shown(mode), shown(median), f"{shown(lower)} to {shown(upper)}"]


def ratio_table(fits: Sequence[Result], terms: Sequence[int], level: float) -> TextTable:
    """exp of these terms' effects, with the fits side by side."""
    steps = [_ratio_step(fits[0], term) for term in terms]
    rows, strong = [[name] for _, name in steps], set()
    for fit in fits:
        for index, effect in enumerate(fit.effects(level).iloc[list(terms)].itertuples()):
            if fit.converged and (effect.lower > 0 or effect.upper < 0):
                strong.add((index, len(rows[index]) + 2))
            rows[index] += _ratio_cells(fit, effect, steps[index][0])
    head = [fits[0].settings.likelihood.ratio, *["MAP", "median", _interval_name(level)] * len(fits)]
    return TextTable(head, rows, [fit.settings.prior.label for fit in fits], frozenset(strong))


def best_table(analysis: Analysis, most: int) -> TextTable:
    """The leader's lines and levels, in their natural form: first those that are named, and then the largest."""
    fit, level, named = analysis.leader, analysis.reviews[0].level, analysis.drivers.effects
    ratio, own = fit.settings.likelihood.ratio, {term for column, _ in fit.own_terms for term in column.terms}
    places = {term: place for place, term in enumerate(fit.terms)}
    largest = [term for term in by_importance(fit).tolist() if fit.terms[term] in own]
    chosen = list(dict.fromkeys([*(places[name] for name in named), *largest]))[:most]
    rows = []
    for term, effect in zip(chosen, fit.effects(level).iloc[chosen].itertuples(), strict=True):
        if ratio:
            step, label = _ratio_step(fit, term)
            row = [label, *_ratio_cells(fit, effect, step)[1:]]
        else:
            row = [fit.terms[term], *_estimate(effect.mean, effect.lower, effect.upper, effect.sd)]
        rows.append([*row, named.get(fit.terms[term], "")])
    strong = frozenset((index, 3) for index, row in enumerate(rows) if row[3])
    return TextTable(["term", ratio or "effect", _interval_name(level), "finding"], rows, strong=strong)


def column_table(analysis: Analysis, most: int) -> TextTable:
    """The leader's columns: first those that are named, and then the largest."""
    fit, level, drivers = analysis.leader, analysis.reviews[0].level, analysis.drivers
    sizes, rows = fit.column_effects(level), []
    exempt = {fit.encoding.columns[k].name for k in fit.encoding.column_of_term[~fit.layout.shared]}
    for name in list(dict.fromkeys([*drivers.named, *sizes.index]))[:most]:
        median, lower, upper = map(number, sizes.loc[name])
        row = [name, median, f"{lower} to {upper}"]
        if drivers.probability:
            row.append("" if name in exempt else probability(drivers.probability[name]))
        rows.append([*row, drivers.named.get(name, "withheld" if name in drivers.withheld else "")])
    head = ["column", "size", _interval_name(level), *(["P(matters)"] if drivers.probability else []), "finding"]
    strong = frozenset((index, len(head) - 1) for index, row in enumerate(rows) if row[0] in drivers.named)
    return TextTable(head, rows, strong=strong)


def inclusion_table(analysis: Analysis, fit: Trained, most: int) -> TextTable:
    """What `fit`'s mode keeps, beside the probability that each term's column matters. Disagreements come first."""
    inclusion = probability_by_term(analysis, fit).to_numpy()
    kept = fit.point.coef != 0
    at_odds = np.where(kept, inclusion < 0.5, inclusion > 0.5)
    shown = np.flatnonzero(~np.isnan(inclusion))
    odd = np.flatnonzero(at_odds)
    odd = odd[np.argsort(-np.abs(inclusion[odd] - 0.5), kind="stable")][: most // 2]
    shown = shown[np.lexsort((-inclusion[shown], ~np.isin(shown, odd)))][:most]
    shown = shown[np.argsort(-inclusion[shown], kind="stable")]
    return TextTable(
        ["term", fit.settings.prior.label, "P(matters)"],
        [[fit.terms[term], "kept" if kept[term] else "zero", probability(inclusion[term])] for term in shown],
        strong=frozenset((int(row), 1) for row in np.flatnonzero(at_odds[shown])),
    )


def zeros_table(zeros: Zeros, level: float, most: int = 10) -> TextTable:
    rows = [
        [term.Index, *_estimate(term.mean, term.lower, term.upper, term.sd), probability(term.p_matters), term.verdict]
        for term in zeros.table.head(most).itertuples()
    ]
    mean = "mean, strength learned" if zeros.refitted else "mean"
    head = ["zero in the MAP", mean, _interval_name(level), f"P(effect > {NEGLIGIBLE_EFFECT} sd)", "verdict"]
    return TextTable(head, rows)


def held_out_table(scores: HeldOut) -> TextTable:
    def behind(method: str, score: str) -> str:
        gain = scores.advantage(method, score)
        return "" if method == "posterior" else _noisy(-gain.value, gain.se)

    error, squared = ERRORS[scores.likelihood.error]
    rows = []
    for method, line in scores.table.iterrows():
        cells = {"": scores.labels[method]}
        if "coverage" in line:
            cells["coverage"] = f"{percent(line['coverage'])} ± {100 * line['coverage_se']:.1f}"
            cells["width"] = number(line["width"])
        cells["log score"] = _noisy(line["log_score"], line["log_score_se"])
        cells["minus posterior's"] = behind(method, "log_score")
        cells[error] = _noisy(line[scores.likelihood.error], line[f"{scores.likelihood.error}_se"])
        cells[f"{squared} minus posterior's"] = behind(method, "squared_error")
        rows.append(list(cells.values()))
    return TextTable(list(cells), rows)


def comparison_table(found: Comparison) -> TextTable:
    rows, error = [], next(name for name in ERRORS if name in found.table)
    for name, line in found.table.iterrows():
        behind = _noisy(line["difference"], line["difference_se"]) if line["difference_se"] else "0"
        log_factor, factor = line.get("log_bayes_factor", np.nan), ""
        if np.isfinite(log_factor):
            se = line["log_bayes_factor_se"]
            factor = _noisy(log_factor, se) if se else number(log_factor)
        k = f"{line['pareto_k']:.2f}" if np.isfinite(line["pareto_k"]) else ""
        rows.append([str(name), _noisy(line["elpd"], line["elpd_se"]), behind, number(line[error], 4), k, factor])
    head = ["", "log density", "difference", ERRORS[error][0], "largest Pareto k", "log Bayes factor"]
    shown = [any(cells) for cells in zip(*rows, strict=True)]
    return TextTable(list(compress(head, shown)), [list(compress(row, shown)) for row in rows])


def projection_table(found: Projection, level: float) -> TextTable:
    rows = []
    for name, (mean, lower, upper) in found.table.iterrows():
        in_lasso = "kept" if name in found.lasso_terms else "zero"
        rows.append([name, *_estimate(mean, lower, upper, (upper - lower) / 3), in_lasso])
    return TextTable(["term", "projected mean", _interval_name(level), "in the Lasso"], rows)


def _noisy(value: float, se: float) -> str:
    return f"{to_precision(value, se)} ± {number(se, 2)}"


def check_table(fits: Sequence[Result]) -> TextTable:
    return _by_prior(fits, _check_cells)


def diagnostics_table(fits: Sequence[Result]) -> TextTable:
    return _by_prior(fits, _diagnostics_cells)


def _by_prior(fits: Sequence[Result], cells_of: Callable[[Result], dict[str, str]]) -> TextTable:
    """A column for each fit. The last row is the verdict, and is emphasised."""
    columns = [cells_of(fit) for fit in fits]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    verdicts = frozenset((len(rows) - 1, 1 + index) for index in range(len(fits)))
    return TextTable(["", *(fit.settings.prior.label for fit in fits)], rows, strong=verdicts)


def _check_cells(fit: Result) -> dict[str, str]:
    check = fit.check
    assert check is not None
    zeros = int((check.solver.iloc[: len(fit.terms)] == 0).sum())
    shared_zeros = f"{zeros:,}, the same" if zeros else "none"
    return {
        "alpha": number(fit.alpha, 6) if fit.has_alpha else "one for each block",
        "difference after find_MAP": number(check.find_map_error, 2),
        "find_MAP iterations": f"{check.find_map_iterations:,}",
        "Newton steps to finish": f"{check.newton_steps:,}",
        "final difference": number(check.max_error, 2),
        "exact zeros": shared_zeros if check.same_zeros else "differ",
        "relative duality gap": "none: a local mode" if check.local else number(check.duality_gap, 2),
        "breach of optimality": number(check.violation, 2),
        "breach on the rows themselves": number(np.nan if check.row_violation is None else check.row_violation, 2),
        "solution": "unique" if check.unique else "not unique",
        "verdict": "agrees" if check.agrees else "FAILS",
    }


def _diagnostics_cells(fit: Result) -> dict[str, str]:
    posterior = fit.posterior
    chains, draws = posterior.scale.shape
    return {
        "sampler": SAMPLERS[posterior.method],
        "chains × draws": f"{chains} × {draws:,}",
        "sweeps for each draw": str(posterior.thin),
        "seed": str(fit.settings.sampling.seed),
        "largest R-hat": number(posterior.largest_r_hat, 4),
        "smallest effective sample size": number(posterior.smallest_ess),
        "divergences": str(posterior.divergences) if posterior.method == "nuts" else "not applicable",
        "verdict": "converged" if fit.converged else "NOT CONVERGED",
    }
