"""The few rows that decide a coefficient.

Under a flat prior the fit is least squares on the whitened rows Z, and deleting a set S of them is
exact:
an effect cᵀw falls by b(I - H)⁻¹e, and its variance rises by sigma²·b(I - H)⁻¹bᵀ, where b = cᵀ(ZᵀZ)⁻¹Z_Sᵀ, H is the hat
matrix among those rows, and e their residuals (Belsley, Kuh and Welsch 1980). Rows can mask each other, so sets are
tried:
those that the design alone gives most weight, and those that push hardest each way.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import comb, stdtr

from priorlens.data.rows import Rows
from priorlens.evaluation.dependence_checks import SURPRISE
from priorlens.evaluation.discarded import by_importance
from priorlens.evaluation.held_out import quick_estimate
from priorlens.fitting.cross_validation import Split
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import blocks

MOST_ROWS, MOST_TERMS, CANDIDATES = 10, 400, 5000
# An effect that is clear only with this many rows, which hold most of what is known of it, rests on them.
HANDFUL = 4


class Decided(NamedTuple):
    """The positions, among the training rows, of those that decide this term. Either they `contradict` the others, or
    they are nearly all that is known of it.
    """

    term: int
    rows: Indices
    contradict: bool


def deciding_rows(fit: Trained) -> list[Decided]:
    """Those that contradict come first, and then the largest effects. A Dask table is not searched."""
    data, model, mean = fit.training.data, fit.training.model, fit.posterior.mean
    used = by_importance(fit)[: min(MOST_TERMS, max(len(data.rows.y) // 3, 1))]
    if not data.in_memory or len(data.rows.y) < 10:
        return []
    design, working = model.quadratic(mean), model.working(data.rows, mean)
    root, scales = design.root[:, used], design.scales[used]
    lengths = np.maximum(np.linalg.norm(root, axis=0), 1e-300)
    _, s, vt = np.linalg.svd(root / lengths, full_matrices=False)
    vt, s = vt[s > 1e-7], s[s > 1e-7]
    basis = vt.T / s / lengths[:, None]  # times which the columns are orthonormal
    left = design.root[:, -1] - design.root[:, :-1] @ (mean.coef[0] * np.nan_to_num(design.scales, posinf=0.0))
    coef = mean.coef[0].copy()
    coef[used] += (step := basis @ (left @ root @ basis)) / scales
    rss, dof = float(np.sum((left - root @ step) ** 2)), design.factor.distinct - len(s) - 1

    centre = design.factor.mean * fit.layout.intercept
    residuals = working.y - centre[-1] - working.x @ coef + centre[:-1] @ coef
    chosen = (
        _candidates(working, residuals, used, centre[used], scales)
        if model.dependence is None
        else np.arange(len(residuals))
    )
    working = working.take(chosen)
    level = np.full(len(chosen), fit.layout.intercept / np.sqrt(design.factor.weight))
    columns = np.column_stack([level, (working.x[:, used] - centre[used]) / scales, residuals[chosen]])
    if model.dependence is None:
        columns *= np.sqrt(working.weights * working.precisions)[:, None]
    else:
        columns = type(model.dependence)(working).whiten(columns, model.parameters)
    columns[working.weights > data.observation_weights(working) * (1 + 1e-9)] = 0.0  # not a few observations
    level, z, residuals = columns[:, 0], columns[:, 1:-1] @ basis, columns[:, -1]

    units = np.zeros((len(used), len(fit.terms)))
    units[np.arange(len(used)), used] = 1 / scales
    contrasts, effects = fit.as_effects(units)[:, used].T, fit.as_effects(coef)[used]
    variances, pulls = np.sum((contrasts @ basis) ** 2, axis=1), contrasts @ basis @ z.T
    is_known = np.linalg.norm(contrasts / lengths @ vt.T, axis=1) > (1 - 1e-6) * np.linalg.norm(
        contrasts / lengths, axis=1
    )
    most = int(min(MOST_ROWS, max(len(data.rows.y) // 10, 1), dof - 2, len(chosen) - 1))
    if most < 1 or len(s) == 0:
        return []
    sizes, table = np.arange(1, most + 1), fit.effects().iloc[used]
    is_clear = ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()[:, None]
    least_noise = 0.0 if model.likelihood.width_parameter else 1.0
    se = np.sqrt(variances * max(rss / dof, least_noise))[:, None]
    found: dict[tuple[bool, int], Indices] = {}
    for by_design, score in ((True, np.abs(pulls)), (False, pulls * residuals), (False, -pulls * residuals)):
        sets = _largest(score, most)
        hat = z[sets] @ z[sets].mT + level[sets, None] * level[sets, None].mT
        lower = np.linalg.cholesky(np.eye(most) * (1 + 1e-12 / s[-1]) - hat)
        b, e = (
            np.linalg.solve(lower, each[..., None])[..., 0]
            for each in (np.take_along_axis(pulls, sets, 1), residuals[sets])
        )
        shift, added = np.cumsum(b * e, axis=1), np.cumsum(b * b, axis=1) + 1e-300
        noise = np.maximum((rss - np.cumsum(e * e, axis=1)) / (dof - sizes), max(least_noise, 1e-20 * rss))
        without, se_without = effects[:, None] - shift, np.sqrt((variances[:, None] + added) * noise)
        tried = 3 * most * len(used) * (1 if by_design else comb(len(data.rows.y), sizes))
        surprising = 2 * stdtr(dof - sizes, -np.abs(shift) / np.sqrt(added * noise)) * tried < 5 * SURPRISE
        was_clear, stays_clear = np.abs(effects[:, None]) > 2 * se, np.abs(without) > 2 * se_without
        size = np.maximum(np.abs(effects[:, None]), np.abs(without))
        large = np.abs(shift) > np.maximum(size / 2, 2.5 * np.minimum(se, se_without))
        contradict = surprising & large & (was_clear | stays_clear)
        rests = by_design & is_clear & was_clear & ~stays_clear & (added > 9 * variances[:, None]) & (sizes <= HANDFUL)
        for is_contradicted, holds in ((True, contradict), (False, rests)):
            for k in np.flatnonzero(holds.any(axis=1) & is_known).tolist():
                # The set that stands out most; or the smallest, of those that the effect rests on.
                strength = np.abs(shift[k]) / np.sqrt(added[k] * noise[k]) / (1 if by_design else np.sqrt(sizes))
                count = int(np.argmax(holds[k] * (strength if is_contradicted else 1))) + 1
                found.setdefault((not is_contradicted, k), np.sort(chosen[sets[k, :count]]))
    first = {
        int(used[k]): Decided(int(used[k]), rows, not rests) for (rests, k), rows in sorted(found.items(), reverse=True)
    }
    # Deleting a whitened row is not quite deleting a row, so a refit must bear it out.
    first = {
        term: each
        for term, each in first.items()
        if model.dependence is None or not each.contradict or _borne_out(fit, each)
    }
    return sorted(first.values(), key=lambda each: (not each.contradict, used.tolist().index(each.term)))


def _borne_out(fit: Trained, decided: Decided) -> bool:
    model, data = fit.training.model, fit.training.data
    fewer = model.part(data, np.delete(np.arange(len(data.rows.y)), decided.rows)).at(model.parameters)
    weak = [Penalty(0.0, 1e-6)]
    whole, without = (
        fit.as_effects(each.minimisers(weak, exact=False).coef[0])[decided.term] for each in (model, fewer)
    )
    return bool(abs(whole - without) > max(abs(whole), abs(without)) / 2)


def effect_without(fit: Trained, decided: Decided) -> float:
    """The posterior mean, from a refit."""
    data, model = fit.training.data, fit.training.model
    kept = np.delete(np.arange(len(data.rows.y)), decided.rows)

    def splits() -> list[Split]:
        pairs = data.splitting.splits(len(data.rows.y), fit.training.seed)
        return [Split(*(model.part(data, np.intersect1d(part, kept)) for part in pair)) for pair in pairs]

    mean = quick_estimate(fit, model.part(data, kept), splits, data.rows.x[kept[:10]]).posterior.mean
    return float(fit.as_effects(mean.coef[0])[decided.term])


def _candidates(rows: Rows, residuals: Vector, used: Indices, centre: Vector, scales: Vector) -> Indices:
    """Of a tall table, the rows that are farthest out in the terms, and those that are in the terms and the target."""
    if len(residuals) <= 2 * CANDIDATES:
        return np.arange(len(residuals))
    parts = blocks(len(residuals), 20_000)
    far = np.concatenate([np.abs((rows.x[part][:, used] - centre) / scales).max(axis=1) for part in parts])
    far *= np.sqrt(rows.precisions)
    return np.unique(_largest(np.array([far, far * np.abs(residuals) * np.sqrt(rows.precisions)]), CANDIDATES))


def _largest(scores: Matrix, count: int) -> Indices:
    """In each row, largest first."""
    top = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1), axis=1)
