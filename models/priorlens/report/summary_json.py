"""summary.json: the report's numbers, for programs. See docs/files.md."""

import json
import math
from importlib.metadata import version
from typing import Any

import numpy as np

from priorlens.data.from_files import Source
from priorlens.findings.conclusions import options
from priorlens.findings.records import Analysis, Review
from priorlens.findings.sizes import Change


def summary_json(analysis: Analysis, source: Source, asked: dict[str, Any] | None) -> str:
    """`asked` is any difference that the user asked for."""
    reviews, comparison, projection, model_check = (
        analysis.reviews,
        analysis.comparison,
        analysis.projection,
        analysis.model_check,
    )
    first = reviews[0].fit
    record = {
        "version": version("priorlens"),
        "level": reviews[0].level,
        "findings": [finding.text for finding in analysis.findings],
        "drivers": analysis.drivers.named,
        "effects": analysis.drivers.effects,
        "withheld": analysis.drivers.withheld,
        "sizes": {change.column: _of_change(change) for change in analysis.sizes.leading},
        "sensitivity": analysis.sizes.sensitivity.to_dict("index"),
        "accuracy": analysis.accuracy and analysis.accuracy._asdict(),
        "difference": asked,
        "best": _of_best(analysis),
        "data": {
            "source": source.name,
            "target": first.target,
            "rows_read": source.account.rows_read,
            "rows_used": source.account.rows_used,
            "event": (first.training.data.classes or [None])[-1],
            "terms": first.terms,
            "categorical": {column.name: column.levels for column, _ in first.own_terms if column.levels},
            "missing": source.account.lost | source.account.missing,
            "filled": source.account.imputed,
            "left_out": first.left_out,
            "notes": source.account.notes,
        },
        "fits": {review.fit.prior: _of_fit(review) for review in reviews},
        "comparison": comparison
        and {
            "best": comparison.best,
            "verdict": comparison.verdict,
            "method": comparison.method,
            "notes": comparison.notes,
            "table": comparison.table.to_dict("index"),
        },
        "projection": projection
        and {
            "prior": analysis.projected.prior,
            "terms": projection.terms,
            "enough": projection.enough,
            "lasso_terms": projection.lasso_terms,
        },
        "model_check": model_check and model_check.problems,
    }
    return json.dumps(_finite(record), indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _of_change(change: Change) -> dict[str, Any]:
    first, second = (each if isinstance(each, float) else str(each) for each in (change.first, change.second))
    odds_ratio = change.odds_ratio and dict(zip(("median", "lower", "upper"), change.odds_ratio, strict=True))
    difference = dict(zip(("mean", "lower", "upper"), change.difference, strict=True))
    return {"from": first, "to": second, **difference, "odds_ratio": odds_ratio}


def _of_best(analysis: Analysis) -> dict[str, Any]:
    fit, level = analysis.leader, analysis.reviews[0].level
    is_sparse = fit.settings.prior.sparse
    return {
        "prior": fit.prior,
        **_of_fit(Review(fit, level, None, None, None, analysis.scores, None, None, None, {})),
        "options": options(fit),
        "reasons": analysis.choice and analysis.choice.reasons,
        "untried": analysis.choice and analysis.choice.untried,
        "inclusion": fit.inclusion().to_dict() if is_sparse else None,
        "credible_sets": fit.credible_sets() if is_sparse else None,
        "columns": fit.column_effects(level).to_dict("index"),
    }


def _of_fit(review: Review) -> dict[str, Any]:
    fit, check, posterior = review.fit, review.fit.check, review.fit.posterior
    zeros, pair, spread, scores, drops = review.zeros, review.pair, review.penalty, review.held_out, review.drops
    return {
        "likelihood": fit.likelihood,
        "group": fit.group,
        "ordered": fit.ordered,
        "alpha": fit.alpha,
        "l1_ratio": fit.l1_ratio,
        **fit.point.parameters,
        "scale": fit.scale,
        "converged": fit.converged,
        "notes": fit.notes,
        "check": check
        and {
            "agrees": check.agrees,
            "unique": check.unique,
            **{name: value for name, value in vars(check).items() if name not in ("pymc", "solver")},
        },
        "sampling": {
            "method": posterior.method,
            "chains": posterior.scale.shape[0],
            "draws": posterior.scale.shape[1],
            "thin": posterior.thin,
            "seed": fit.settings.sampling.seed,
            "largest_r_hat": posterior.largest_r_hat,
            "smallest_ess": posterior.smallest_ess,
            "divergences": posterior.divergences,
        },
        "zeros": zeros
        and {
            "count": len(zeros.table),
            "contradicted": zeros.named("contradicted"),
            "unsettled": zeros.named("unsettled"),
            "not_judged": zeros.named("not judged"),
            "share": zeros.share,
        },
        "pair": pair and {"terms": pair.terms, "correlation": pair.correlation},
        "penalty": spread
        and {
            "lower": spread.lower,
            "upper": spread.upper,
            "cv": spread.curve.best,
            "cv_at_limit": spread.curve.limit or None,
        },
        "held_out": scores
        and {"rows": len(scores.weights), "converged": scores.converged, **scores.table.to_dict("index")},
        "density_drop": None if drops is None else {"median": np.median(drops), "least": drops.min()},
        "terms": fit.summary(review.level).to_dict("index"),
        "ratios": fit.ratios(review.level).to_dict("index") if fit.settings.likelihood.ratio else None,
        "contrasts": fit.contrasts(review.level).to_dict("index"),
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
