"""The few rows that decide a coefficient.

Under a flat prior the fit is least squares on the whitened rows Z, and deleting a set S of them is exact: an effect cᵀw
falls by b(I - H)⁻¹e, and its variance rises by sigma²·b(I - H)⁻¹bᵀ. Here b = cᵀ(ZᵀZ)⁻¹Z_Sᵀ is the effect's sensitivity
to those rows, H is the hat matrix among them, and e their residuals (Belsley, Kuh and Welsch 1980). Rows can mask each
other, so sets are tried: those with the largest |b|, and those with the largest influence b·e in each direction.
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
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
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


class LeastSquares(NamedTuple):
    """The fit of some terms under a flat prior, as it bears on the candidate rows at `positions`.

    `z` has those whitened rows in an orthonormal basis, with the intercept's column first, and `sensitivity` has b by
    effect and row. `variances` are the effects', over sigma². An effect is `estimable` if the data determine it.
    `jitter` is the rounding error of the hat matrix.
    """

    positions: Indices
    z: Matrix
    residuals: Vector
    sensitivity: Matrix
    effects: Vector
    variances: Vector
    estimable: Mask
    rss: float
    dof: float
    jitter: float


def deciding_rows(fit: Trained) -> list[Decided]:
    """Find the rows that decide each term: first those that contradict the others, and then by the effect's size.

    A Dask table is not searched.
    """
    data, count = fit.training.data, len(fit.training.data.rows.y)
    if not data.in_memory or count < 10:
        return []
    terms = by_importance(fit)[: min(MOST_TERMS, count // 3)]
    flat = _least_squares(fit, terms)
    most = int(min(MOST_ROWS, count // 10, flat.dof - 2, len(flat.positions) - 1))
    if most < 1 or not flat.estimable.any():
        return []

    # These arrays have a row for each effect, and a column for each number of rows deleted.
    sizes, table = np.arange(1, most + 1), fit.effects().iloc[terms]
    effects, variances = flat.effects[:, None], flat.variances[:, None]
    least_noise = 0.0 if fit.training.model.likelihood.width_parameter else 1.0
    se = np.sqrt(variances * max(flat.rss / flat.dof, least_noise))
    was_clear = np.abs(effects) > 2 * se
    posterior_is_clear = ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()[:, None]

    influence = flat.sensitivity * flat.residuals
    contradicting: dict[int, Indices] = {}
    supporting: dict[int, Indices] = {}
    for by_design, score in ((True, np.abs(flat.sensitivity)), (False, influence), (False, -influence)):
        sets = _largest(score, most)
        shift, added, rss = _delete_in_turn(flat, sets)
        noise = np.maximum(rss / (flat.dof - sizes), max(least_noise, 1e-20 * flat.rss))
        without, se_without = effects - shift, np.sqrt((variances + added) * noise)
        stays_clear = np.abs(without) > 2 * se_without
        # Bonferroni's correction. Sets that were chosen by their residuals are the most extreme of all possible sets.
        t = np.abs(shift) / np.sqrt(added * noise)
        tried = 3 * most * len(terms) * (1 if by_design else comb(count, sizes))
        surprising = 2 * stdtr(flat.dof - sizes, -t) * tried < 5 * SURPRISE
        half_the_effect = np.maximum(np.abs(effects), np.abs(without)) / 2
        large = np.abs(shift) > np.maximum(half_the_effect, 2.5 * np.minimum(se, se_without))
        contradict = surprising & large & (was_clear | stays_clear)
        for k in np.flatnonzero(contradict.any(axis=1) & flat.estimable).tolist():
            last = np.argmax(contradict[k] * t[k] / (1 if by_design else np.sqrt(sizes)))  # it stands out most
            contradicting.setdefault(k, sets[k, : last + 1])
        if by_design:
            rests = posterior_is_clear & was_clear & ~stays_clear & (added > 9 * variances) & (sizes <= HANDFUL)
            for k in np.flatnonzero(rests.any(axis=1) & flat.estimable).tolist():
                supporting[k] = sets[k, : np.argmax(rests[k]) + 1]  # the smallest such set

    found = []
    for k, rows in sorted((supporting | contradicting).items()):
        decided = Decided(int(terms[k]), np.sort(flat.positions[rows]), k in contradicting)
        # Deleting a whitened row is not quite deleting a row, so a refit must bear it out.
        if fit.training.model.dependence is None or not decided.contradict or _borne_out(fit, decided):
            found.append(decided)
    return sorted(found, key=lambda each: not each.contradict)


def _least_squares(fit: Trained, terms: Indices) -> LeastSquares:
    """Refit these terms without their prior, in the quadratic model at the posterior mean. The others are held."""
    data, model, mean = fit.training.data, fit.training.model, fit.posterior.mean
    design, working = model.quadratic(mean), model.working(data.rows, mean)
    root, scales = design.root[:, terms], design.scales[terms]
    lengths = np.maximum(np.linalg.norm(root, axis=0), 1e-300)
    _, s, vt = np.linalg.svd(root / lengths, full_matrices=False)
    vt, s = vt[s > 1e-7], s[s > 1e-7]
    basis = vt.T / s / lengths[:, None]  # times which the columns are orthonormal
    left = design.root[:, -1] - design.root[:, :-1] @ (mean.coef[0] * np.nan_to_num(design.scales, posinf=0.0))
    step, coef = basis @ (left @ root @ basis), mean.coef[0].copy()
    coef[terms] += step / scales

    centre = design.factor.mean * fit.layout.intercept
    residuals = working.y - centre[-1] - working.x @ coef + centre[:-1] @ coef
    positions = np.arange(len(residuals))
    if model.dependence is None and len(residuals) > 2 * CANDIDATES:
        positions = _candidates(working, residuals, terms, centre[terms], scales)
    working = working.take(positions)
    constant = np.full(len(positions), fit.layout.intercept / np.sqrt(design.factor.weight))
    columns = np.column_stack([constant, (working.x[:, terms] - centre[terms]) / scales, residuals[positions]])
    if model.dependence is None:
        columns *= np.sqrt(working.weights * working.precisions)[:, None]
    else:
        columns = type(model.dependence)(working).whiten(columns, model.parameters)
    columns[working.weights > data.observation_weights(working) * (1 + 1e-9)] = 0.0  # not a few observations
    z = columns[:, 1:-1] @ basis

    units = np.zeros((len(terms), len(fit.terms)))
    units[np.arange(len(terms)), terms] = 1 / scales
    contrasts = fit.as_effects(units)[:, terms].T
    in_row_space = np.linalg.norm(contrasts / lengths @ vt.T, axis=1)
    return LeastSquares(
        positions=positions,
        z=np.column_stack([columns[:, 0], z]),
        residuals=columns[:, -1],
        sensitivity=contrasts @ basis @ z.T,
        effects=fit.as_effects(coef)[terms],
        variances=np.sum((contrasts @ basis) ** 2, axis=1),
        estimable=in_row_space > (1 - 1e-6) * np.linalg.norm(contrasts / lengths, axis=1),
        rss=float(np.sum((left - root @ step) ** 2)),
        dof=design.factor.distinct - len(s) - 1,
        jitter=1e-12 / s.min(initial=np.inf),
    )


def _delete_in_turn(flat: LeastSquares, sets: Indices) -> tuple[Matrix, Matrix, Matrix]:
    """Without the first 1, 2, ... rows of each effect's set: its fall, the rise in its variance, and the RSS.

    One Cholesky factor of I - H serves every size, since the factor of a leading block is its leading block.
    """
    lower = np.linalg.cholesky(np.eye(sets.shape[1]) * (1 + flat.jitter) - flat.z[sets] @ flat.z[sets].mT)
    b = np.linalg.solve(lower, np.take_along_axis(flat.sensitivity, sets, 1)[..., None])[..., 0]
    e = np.linalg.solve(lower, flat.residuals[sets, None])[..., 0]
    return np.cumsum(b * e, axis=1), np.cumsum(b * b, axis=1) + 1e-300, flat.rss - np.cumsum(e * e, axis=1)


def _borne_out(fit: Trained, decided: Decided) -> bool:
    """Whether the all but unpenalised effect changes by more than half when it is refitted without those rows."""
    model, data = fit.training.model, fit.training.data
    fewer = model.part(data, np.delete(np.arange(len(data.rows.y)), decided.rows)).at(model.parameters)
    weak = [Penalty(0.0, 1e-6)]
    whole, without = (
        fit.as_effects(each.minimisers(weak, exact=False).coef[0])[decided.term] for each in (model, fewer)
    )
    return bool(abs(whole - without) > max(abs(whole), abs(without)) / 2)


def effect_without(fit: Trained, decided: Decided) -> float:
    """The effect's posterior mean in a refit without those rows."""
    data, model = fit.training.data, fit.training.model
    kept = np.delete(np.arange(len(data.rows.y)), decided.rows)

    def splits() -> list[Split]:
        pairs = data.splitting.splits(len(data.rows.y), fit.training.seed)
        return [Split(*(model.part(data, np.intersect1d(part, kept)) for part in pair)) for pair in pairs]

    mean = quick_estimate(fit, model.part(data, kept), splits, data.rows.x[kept[:10]]).posterior.mean
    return float(fit.as_effects(mean.coef[0])[decided.term])


def _candidates(rows: Rows, residuals: Vector, terms: Indices, centre: Vector, scales: Vector) -> Indices:
    """Of a tall table, the rows that are farthest out in the terms, and those that are in the terms and the target."""
    parts = blocks(len(residuals), 20_000)
    far = np.concatenate([np.abs((rows.x[part][:, terms] - centre) / scales).max(axis=1) for part in parts])
    far *= np.sqrt(rows.precisions)
    return np.unique(_largest(np.array([far, far * np.abs(residuals) * np.sqrt(rows.precisions)]), CANDIDATES))


def _largest(scores: Matrix, count: int) -> Indices:
    """The positions of the largest scores in each row, largest first."""
    top = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1), axis=1)
