"""The expected y with one column set to a value in every row, averaged over the rows (Friedman 2001)."""

import math
from collections.abc import Callable, Sequence
from itertools import batched, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.basis import Basis, Feature
from priorlens.data.cells import Notation
from priorlens.data.dates import dates_at, days_in
from priorlens.data.names import Names
from priorlens.data.new_rows import known_levels
from priorlens.data.numbers import is_symbol, read_number
from priorlens.data.rows import Rows
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood_normal import Normal
from priorlens.errors import InputError
from priorlens.fitting.extrapolation import EtaLimits
from priorlens.fitting.prediction import BLOCK_VALUES, Predictor
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.block_matrix import BlockMatrix
from priorlens.numerics.threads import blocks, in_threads
from priorlens.wording import quoted

GRID = 30
# The work is split at least so many ways, for the cores: by rows, and if those are few, by settings too.
PIECES = 4
# Unless y is linear in the terms, a curve is averaged over so many of the rows and draws.
CURVE_ROWS, CURVE_DRAWS = 1000, 1000

type Setting = tuple[int, Any]
"""A column's position among the encoding's, and one of its values or levels."""


def column_named(fit: Result, name: Any) -> int:
    names = [column.name for column in fit.encoding.columns]
    if str(name) in fit.left_out:
        raise InputError(f'"{name}" is not in the model: {fit.left_out[str(name)]}.')
    if name == fit.group:
        raise InputError(f'"{name}" is the group. Its intercepts are in group_effects().')
    return names.index(Names(names).require(str(name)))


class Intervention(NamedTuple):
    """A column's name, and the values that it is usually shown at.

    `expected` gives the draws of the averaged y, with a row for each of some values; or if asked, a rough answer.
    """

    name: str
    usual: Sequence[Any]
    expected: Callable[[Sequence[Any], bool], Matrix]


def on_column(fit: Result, rows: Rows, name: Any) -> Intervention:
    index = column_named(fit, name)
    usual: Sequence[Any] = fit.own_terms[index][0].levels
    if not usual:
        grid = grid_of(observed(fit, rows, index))
        usual = dates_at(grid) if fit.encoding.columns[index].dates else grid.tolist()

    def at(values: Sequence[Any], rough: bool) -> Matrix:
        return expected(fit, Predictor.of(fit), rows, [(index, value) for value in values], rough)

    return Intervention(fit.encoding.columns[index].name, usual, at)


def observed(fit: Result, rows: Rows, index: int) -> Vector:
    """A numeric column's values, without any that were imputed."""
    start = fit.encoding.spans[index].start
    return rows.x[rows.x[:, start + 1] == 0, start] if fit.encoding.columns[index].flagged else rows.x[:, start]


def grid_of(values: Vector) -> Vector:
    """Each value if there are few, and otherwise a grid from the 1st to the 99th percentile."""
    distinct = np.unique(values)
    if len(distinct) <= GRID:
        return distinct
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    return np.linspace(low, high, GRID) if low < high else np.linspace(distinct[0], distinct[-1], GRID)


def partial_dependence(column: Intervention, values: Sequence[Any] | None, level: float) -> pd.DataFrame:
    values = column.usual if values is None else values
    if len(values) == 0:
        raise InputError("Give at least one value.")
    draws = column.expected(values, True)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
    return pd.DataFrame(
        {"mean": draws.mean(axis=1), "lower": lower, "upper": upper}, pd.Index(values, name=column.name)
    )


def difference_draws(fit: Result, column: Intervention, first: Any, second: Any, ratio: bool) -> Vector:
    before, after = column.expected([first, second], False)
    if ratio and not (np.all(before > 0) or np.all(before < 0)):
        raise InputError(f"The expected {fit.target} at {first} may be zero, so there is no ratio to it.")
    return np.asarray(after / before if ratio else after - before)


def expected(fit: Result, predictor: Predictor, rows: Rows, settings: Sequence[Setting | None], rough: bool) -> Matrix:
    """By setting and draw, the mean over the rows. Those keep their own offset and group; and at None, every column."""
    if rough and not _is_linear(predictor):
        count = len(predictor.points.coef)
        predictor = predictor.take(np.arange(0, count, math.ceil(count / CURVE_DRAWS)))
        rows = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:CURVE_ROWS])
    shares, changes = rows.weights / rows.weights.sum(), [each and _Change.of(fit, *each) for each in settings]
    of_block = _linear_sums if _is_linear(predictor) else _sums
    parts = blocks(
        len(rows.y), BLOCK_VALUES // (len(fit.terms) if _is_linear(predictor) else len(predictor.points.coef))
    )
    batches = blocks(len(changes), math.ceil(len(changes) * len(parts) / PIECES))

    def of_piece(piece: tuple[slice, slice]) -> Matrix:
        batch, part = piece
        return of_block(predictor, rows.take(part), shares[part], changes[batch])

    sums = in_threads(of_piece, list(product(batches, parts)))
    return np.vstack([np.sum(each, axis=0) for each in batched(sums, len(parts))])


def on_link_scale(predictor: Predictor) -> Predictor:
    """One whose expected y is eta itself."""
    return predictor._replace(likelihood=Normal(), limits=EtaLimits())


class _Change(NamedTuple):
    """The `inputs` that a column then has in its `span` of x; and the `terms` that change, with their own `basis`."""

    span: slice
    inputs: Vector
    terms: Indices
    basis: Basis | None

    @staticmethod
    def of(fit: Result, index: int, value: Any) -> "_Change":
        basis = fit.basis and fit.basis.of_column(index)
        return _Change(
            fit.encoding.spans[index], _encoded(fit, index, value), np.flatnonzero(fit.terms_of(index)), basis
        )

    def before(self, x: Matrix) -> BlockMatrix:
        """Those terms, in these rows as they are."""
        return self.basis.expand(x) if self.basis else BlockMatrix.of(x[:, self.span])

    def after(self, x: Matrix, known: dict[Feature, Matrix]) -> BlockMatrix:
        """Those terms, with the column set. x is left as it was. `known` gathers the features of the other columns."""
        if self.basis is None:
            return BlockMatrix.of(np.tile(self.inputs, (len(x), 1)))
        kept, x[:, self.span] = x[:, self.span].copy(), self.inputs
        factors = {factor for block in self.basis.blocks if not block.is_sparse for factor in block.factors}
        own = {each: each.values(x[:1]) for each in factors if self.span.start <= each.start < self.span.stop}
        known |= {each: np.broadcast_to(values, (len(x), values.shape[1])) for each, values in own.items()}
        found = self.basis.expand(x, known)
        x[:, self.span] = kept
        for each in own:
            del known[each]
        return found

    def is_within_range(self) -> bool:
        if self.basis is None or len(self.basis.inputs) == 0:
            return True
        return bool(np.all((self.basis.lowest <= self.inputs) & (self.inputs <= self.basis.highest)))


def _linear_sums(predictor: Predictor, rows: Rows, shares: Vector, changes: Sequence[_Change | None]) -> Matrix:
    (coef, intercept), x = predictor.points, rows.x.copy()
    terms = predictor.basis.expand(x) if predictor.basis else BlockMatrix.of(x)
    means, known = terms.transposed_times(shares), dict[Feature, Matrix]()
    total = coef @ means + shares.sum() * intercept + shares @ rows.offset
    if predictor.dependence is Groups and predictor.latent is not None:
        total += predictor.latent @ np.bincount(rows.group + 1, shares, predictor.latent.shape[1] + 1)[1:]
    sums = np.tile(total, (len(changes), 1))
    for each, change in zip(sums, changes, strict=True):
        if change:
            after = change.after(x, known).transposed_times(shares)
            each += coef[:, change.terms] @ (after - means[change.terms])
    return sums


def _sums(predictor: Predictor, rows: Rows, shares: Vector, changes: Sequence[_Change | None]) -> Matrix:
    """Within the columns' ranges, a setting changes eta only through its own terms, up to any plateau."""
    x, where, sums = rows.x.copy(), rows.group if predictor.dependence is Groups else None, []
    unlimited = predictor._replace(limits=EtaLimits())
    eta = unlimited.eta(rows, where)[0]
    plateau = predictor.limits.plateau + unlimited.beside_terms(rows, where)[0]
    span, coef, without, known = None, predictor.points.coef, eta, dict[Feature, Matrix]()
    is_within_range = predictor.basis is None or np.array_equal(predictor.basis.within_range(x), x)
    for change in changes:
        if change and is_within_range and change.is_within_range():
            if change.span != span:
                span, coef = change.span, predictor.points.coef[:, change.terms]
                without = eta - change.before(x).times(coef)
            changed = change.after(x, known).times(coef)
            changed += without
            np.minimum(changed, plateau, out=changed)
        else:
            whole = x.copy()
            if change:
                whole[:, change.span] = change.inputs
            changed = predictor.eta(rows._replace(x=whole), where)[0]
        sums.append(shares @ predictor.mean_of_y(changed, rows, where))
    return np.array(sums)


def _is_linear(predictor: Predictor) -> bool:
    return predictor.likelihood.width_parameter is not None and not predictor.likelihood.log_link


def _encoded(fit: Result, index: int, value: Any) -> Vector:
    """The column's inputs where it has this value."""
    column, own = fit.encoding.columns[index], fit.own_terms[index][0]
    if own.levels:
        if isinstance(value, str) and value in own.levels:
            code = own.levels.index(value)
        else:
            (code,) = own.codes(pd.Series(known_levels(own, pd.Series([value]), Notation())[0]))
        if code < 0:
            raise InputError(f'"{column.name}" has no level "{value}". It has {quoted(own.levels)}.')
        return np.array([code] if column.category else code == np.flatnonzero(own.indicated), dtype=float)
    if column.dates:
        number = days_in(pd.Series([value]), column.dates)[0]
    elif isinstance(value, str):
        number = _as_in_the_table(fit, column.name, value)
    else:
        number = (
            value if isinstance(value, float) else pd.to_numeric(pd.Series([value]), errors="coerce").astype(float)[0]
        )
    if not np.isfinite(number):
        raise InputError(f'"{column.name}" holds {"dates" if column.dates else "numbers"}, and {value!r} is not one.')
    return np.array([number, 0.0] if column.flagged else [number])


def _as_in_the_table(fit: Result, name: str, text: str) -> float:
    """The text as a cell of that column would be read, or NaN."""
    number, unit = read_number(text.strip()), fit.encoding.units.get(name, "")
    readings = [number.with_comma, number.with_point] if fit.encoding.decimal_comma else number[:1]
    value = next((each for each in readings if not math.isnan(each)), math.nan)
    if unit == "%" and not number.unit and abs(value) > 0:
        raise InputError(f'"{name}" holds percentages, so write "{text}" with its % sign.')
    is_in_unit = number.unit in ("", unit) or (not unit and is_symbol(number.unit))
    return value if is_in_unit else math.nan
