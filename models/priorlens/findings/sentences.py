"""All the sentences of a report, by part. Each is worded from this run's numbers."""

from collections.abc import Sequence

import numpy as np

from priorlens.evaluation.calibration import CONFIDENT, confident_calibration
from priorlens.evaluation.discarded import by_importance
from priorlens.evaluation.elpd import is_clear
from priorlens.evaluation.held_out import HeldOut
from priorlens.findings import conclusions
from priorlens.findings.first_screen import first_screen
from priorlens.findings.records import Analysis, Finding, Review
from priorlens.mode.verdict import LOCAL
from priorlens.wording import counted, level_name, listed, number, percent


def findings(study: Analysis) -> list[Finding]:
    """Failures come first, and nothing is concluded from a fit that did not converge."""
    first, sound = (
        first_screen(study, study.every_fit, study.level),
        [each for each in study.reviews if each.fit.converged],
    )
    noisy = [found for found in sound if found.fit.unit > 0]
    scored = {_name(found): found.held_out for found in noisy if found.held_out and found.held_out.converged}
    parts = {
        "front": first.texts,
        "columns": [
            conclusions.withheld(study),
            conclusions.credible_sets(study) if study.sizes.leading else "",
            conclusions.relations(study) if study.leader.converged else "",
            conclusions.doubt(study),
        ],
        "model": [conclusions.choice(study), *(study.model_check.problems.values() if study.model_check else ())],
        "check": [_check([found for found in sound if found.fit.check and found.fit.check.agrees])],
        "origin": [sentence for found in sound if found.fit.origin for sentence in found.fit.origin.sentences],
        "plain": [
            *(
                f"{_name(found)} has no MAP estimate to check: {found.fit.settings.prior.no_mode}."
                for found in sound
                if not found.fit.has_mode
            ),
            *map(_zeros, noisy),
            _penalties(noisy),
            "" if conclusions.is_flattered(study) else _coverage(conclusions.scored_rows(study.fits[0]), scored),
        ],
        "more": [*(_outside(found) for found in noisy if found.fit.has_alpha), _winner(study), _projection(study)],
    }
    return [
        *map(Finding, first.alarms),
        *(Finding(text, part=part) for part, texts in parts.items() for text in texts if text),
    ]


def _name(found: Review) -> str:
    return found.fit.settings.prior.label


def _check(reviews: Sequence[Review]) -> str:
    """What qualifies the checks that passed."""
    checks, text = {_name(found): found.fit.check for found in reviews if found.fit.check}, ""
    if any(check.local for check in checks.values()):
        text += f" {LOCAL}"
    for caution in dict.fromkeys(check.caution for check in checks.values()):
        text = f"{text} {caution}".strip()
    for name, check in checks.items():
        if not check.unique:
            text += (
                f" {name} has many solutions, which share out {listed(check.undetermined, 3)} differently; the most "
                f"even is shown."
            )
    return text.strip()


def _projection(study: Analysis) -> str:
    if study.projection is None or not study.projection.enough:
        return ""
    terms = study.projection.terms
    return (
        f"By projection-predictive selection, {counted(len(terms), 'term')} can predict as well as the whole "
        f"{study.projected.settings.prior.label} posterior{': ' if terms else ''}{listed(terms, 12)}. The "
        f"cross-validated Lasso keeps {len(study.projection.lasso_terms):,}."
    )


def _zeros(found: Review) -> str:
    if found.zeros is None or found.zeros.table.empty:
        return ""
    zeros, count = found.zeros, len(found.zeros.table)
    text = f"{_name(found)} sets {count:,} of {counted(len(found.fit.terms), 'coefficient')} to exactly zero."
    if zeros.named("not judged"):
        return f"{text} They are not judged: no sound posterior with a learned strength could be had."
    if zeros.refitted:
        text += (
            " They are judged with the strength learned on standardised columns, not under the alpha that made them."
        )
    contradicted, unsettled = zeros.named("contradicted"), zeros.named("unsettled")
    if contradicted:
        text += f" The posterior contradicts that for {listed(contradicted, 3)}, where its interval excludes zero."
    if unsettled:
        text += f" The posterior leaves room for an effect that matters in {listed(unsettled, 3)}."
    if not (contradicted or unsettled):
        text += " The posterior agrees that each, on its own, is negligible."
    if zeros.share > 0.25 and count > 1:
        text += f" Together these terms carry {percent(zeros.share)} of the posterior's total absolute effect."
    return text


def _outside(found: Review) -> str:
    table = found.fit.summary(found.level).iloc[by_importance(found.fit)]
    outside = table[(table["map"].abs() > 0) & ~table["map"].between(table["lower"], table["upper"])]
    if outside.empty:
        return ""
    terms = listed(list(outside.index), 5)
    return f"{_name(found)}'s MAP lies outside the {level_name(found.level)} interval for {terms}."


def _penalties(reviews: Sequence[Review]) -> str:
    parts = []
    for found in reviews:
        if (spread := found.penalty) is not None and not spread.fixed:
            curve, (fewest, most) = spread.curve, spread.kept
            choice = f"is best at {curve.limit}" if curve.limit else f"picks {number(curve.best, 2)}"
            kept = f", which keeps {fewest:,} to {most:,} terms" if fewest < most else ""
            parts.append(
                f"{number(spread.lower, 2)} to {number(spread.upper, 2)} for {_name(found)}{kept} "
                f"(cross-validation {choice})"
            )
    if not parts:
        return ""
    return f"The penalty is itself uncertain: alpha's {level_name(reviews[0].level)} interval is {listed(parts)}."


def _coverage(rows: str, scored: dict[str, HeldOut]) -> str:
    def span(method: str) -> str:
        shares = [scores.table["coverage"][method] for scores in scored.values() if method in scores.scores]
        return " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares)))))

    if not scored:
        return ""
    if not next(iter(scored.values())).likelihood.predicts_observations:
        return _probabilities(*max(scored.items(), key=lambda item: item[1].table["log_score"]["posterior"]))
    level = level_name(next(iter(scored.values())).level)
    text = f"On {rows}, the {level} prediction intervals of {listed(list(scored))} cover {span('posterior')}."
    if methods := max((scores.scores for scores in scored.values()), key=len).keys() - {"posterior"}:
        text += f" Intervals around the MAP cover {span('map')}; around the cross-validated fit, {span('cv')}"
        text += (
            f" with its residual sd and {span('cv_error')} with its cross-validated error."
            if "cv_error" in methods
            else "."
        )
    return text


def _probabilities(name: str, scores: HeldOut) -> str:
    table, sure = scores.table, confident_calibration(scores)
    width = float(
        np.average(scores.scores["posterior"]["upper"] - scores.scores["posterior"]["lower"], weights=scores.weights)
    )
    share = float(np.average(scores.rows.y, weights=scores.weights))
    text = (
        f"On held-out rows {name} has a Brier score of {number(table['brier']['posterior'])}, where giving every row "
        f"the share of events has {number(share * (1 - share))}. A row's probability has a "
        f"{level_name(scores.level)} interval {number(100 * width, 2)} points wide on average."
    )
    if "map" in sure.index and sure["rows"].max() > 0:
        unit = "row" if np.all(scores.rows.trials == 1) else "trial"
        calls = {
            method: f"{counted(line['rows'], unit)} and wrong on {line['wrong']:,.0f}"
            for method, line in sure.iterrows()
        }
        text += (
            f" The MAP is at least {percent(CONFIDENT)} sure of {calls['map']}; the posterior, of {calls['posterior']}."
        )
    return text


def _winner(study: Analysis) -> str:
    """The comparison's verdict, and any point estimate that beats its own posterior."""
    verdicts = [study.comparison.verdict] if study.comparison else []
    for found in study.reviews:
        if found.held_out and found.held_out.converged and found.fit.has_alpha:
            verdict = held_out_verdict(found.held_out)
            if len(study.reviews) == 1 or "than the posterior" in verdict:
                verdicts.append(f"For {_name(found)}, {verdict[0].lower()}{verdict[1:]}")
    return " ".join(verdicts)


def held_out_verdict(scores: HeldOut) -> str:
    """Who wins on each score. A difference counts if it is clear, and not minute."""
    verdicts, error = [], "Brier score" if scores.likelihood.error == "brier" else "error"
    posterior = scores.scores["posterior"]

    def is_better(first: str, second: str, score: str) -> bool:
        gains = scores.scores[first][score] - scores.scores[second][score]
        mean = scores.mean(gains)
        if score == "log_score":
            return mean.value > 0.01 and is_clear(gains, scores.weights, scores.weights.sum(), scores.clusters)
        return mean.clear and -mean.value > 0.01 * scores.mean(posterior[score]).value

    points = {"map": "the MAP", scores.fairest_point: "the cross-validated fit"}
    for score, merit in (("log_score", "a better log score"), ("squared_error", f"a smaller {error}")):
        beaten = [name for method, name in points.items() if is_better("posterior", method, score)]
        winners = [name for method, name in points.items() if is_better(method, "posterior", score)]
        if beaten:
            verdicts.append(f"the posterior has {merit} than {listed(beaten)}")
        if winners:
            verdicts.append(f"{listed(winners)} {'has' if len(winners) == 1 else 'have'} {merit} than the posterior")
    if not verdicts:
        return f"Neither the posterior nor a point estimate is clearly better in log score or {error}."
    text = "; ".join(verdicts)
    return f"{text[0].upper()}{text[1:]}."
