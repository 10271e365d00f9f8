"""Tables as rows of text, for the page and the terminal alike."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from priorlens.distributions.registry import dependence_of
from priorlens.evaluation.comparison import Comparison
from priorlens.evaluation.discarded import by_importance
from priorlens.evaluation.held_out import HeldOut
from priorlens.findings.records import Review
from priorlens.fitting.result import Result
from priorlens.wording import level_name, number, percent, share, to_precision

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
    """The first column names the row. `groups` head equal runs of the others. `strong` cells are emphasised.

    The rows in `beneath` belong to the one above.
    """

    head: list[str]
    rows: list[list[str]]
    groups: Sequence[str] = ()
    strong: frozenset[tuple[int, int]] = frozenset()
    beneath: frozenset[int] = frozenset()


def leading_terms(fits: Sequence[Result], most: int) -> list[int]:
    """All terms in the table's own order if they are few, or else the largest effects under any prior."""
    if len(fits[0].terms) <= most:
        return list(range(len(fits[0].terms)))
    in_turn = np.column_stack([by_importance(fit)[:most] for fit in fits]).ravel().tolist()
    return list(dict.fromkeys(in_turn))[:most]


def coefficient_table(fits: Sequence[Result], terms: Sequence[int], level: float) -> TextTable:
    """These terms, with the fits side by side. A level is measured from the average row."""
    rows, strong = [[fits[0].terms[term]] for term in terms], set()
    for fit in fits:
        for index, term in enumerate(fit.effects(level).iloc[list(terms)].itertuples()):
            if fit.converged and (term.lower > 0 or term.upper < 0):
                strong.add((index, len(rows[index]) + 1))
            mode, lower, upper = (to_precision(each, term.sd) for each in (term.map, term.lower, term.upper))
            rows[index] += [mode, f"{lower} to {upper}"]
    groups = [fit.settings.prior.label + ("" if fit.converged else " (not converged)") for fit in fits]
    return TextTable(["term", *["MAP", _interval_name(level)] * len(fits)], rows, groups, frozenset(strong))


def _interval_name(level: float) -> str:
    return f"{level_name(level)} interval"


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


def _noisy(value: float, se: float) -> str:
    return f"{to_precision(value, se)} ± {number(se, 2)}"


def check_table(fits: Sequence[Result]) -> TextTable:
    return _by_prior(fits, _check_cells)


def two_runs_table(reviews: Sequence[Review]) -> TextTable:
    """How far from the solver each of the check's runs of `find_MAP` ends."""
    from priorlens.report.plot_check import unaided_error

    rows = [["Run 1: plain find_MAP"], ["Run 2: find_MAP, corners split"], ["Run 2, after its Newton steps"]]
    for review in reviews:
        assert review.fit.check is not None and review.unaided_map is not None
        check = review.fit.check
        for row, error in zip(
            rows,
            (unaided_error(review.fit, check, review.unaided_map), check.find_map_error, check.max_error),
            strict=True,
        ):
            row.append(number(error, 1))
    return TextTable(["distance from the solver", *(review.fit.settings.prior.label for review in reviews)], rows)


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
        "difference after find_MAP, corners split": number(check.find_map_error, 2),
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
