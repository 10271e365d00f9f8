"""A pipeline of imputers, scalers and one-hot encoders as an `Encoding`, which is data and can be saved.

Such steps treat each column by itself. So one row is passed through them with one cell changed at a time, which shows
what becomes of each column; and the result must then reproduce the pipeline on every training row.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import preprocessing as pre
from sklearn.impute import MissingIndicator, SimpleImputer

from priorlens.adapters.pipelines import SCALERS, leaves_of, line_through
from priorlens.data.encoding import Column, Encoding
from priorlens.data.labels import EMPTY
from priorlens.data.names import label
from priorlens.data.new_rows import new_rows
from priorlens.errors import InputError
from priorlens.numerics.arrays import Indices, Matrix, Vector

_BY_COLUMN = (*SCALERS, SimpleImputer, MissingIndicator, pre.OneHotEncoder)
MOST_LEVELS = 1000


class PipelineEncoding(NamedTuple):
    """The model's input number `outputs[j]` is `slope[j]` times term j of `x`, plus a constant."""

    encoding: Encoding
    x: Matrix
    outputs: Indices
    slope: Vector


def as_encoding(
    steps: list[Any], frame: pd.DataFrame, through: Callable[[pd.DataFrame], Matrix], named: bool, intercept: bool
) -> PipelineEncoding | None:
    leaves = [leaf for step in steps for leaf in leaves_of(step)]
    if not all(type(leaf) in _BY_COLUMN and not getattr(leaf, "clip", False) for leaf in leaves):
        return None
    if not all(pd.isna(getattr(leaf, "missing_values", None)) for leaf in leaves):  # such as -999
        return None
    seen = through(frame)
    varies = np.ptp(seen, axis=0) > 0
    every_value = any(isinstance(part, pre.OneHotEncoder) for part in leaves)
    columns, outputs = [], []
    for name in frame.columns:
        cells = frame[name]
        firsts = cells.reset_index(drop=True).drop_duplicates()
        if cells.dtype.kind in "biuf" and (len(firsts) > MOST_LEVELS or not every_value):
            firsts = firsts.sort_values().iloc[sorted({0, firsts.count() // 2, firsts.count() - 1, len(firsts) - 1})]
        if len(firsts) <= MOST_LEVELS:
            values, made = _probed(frame, name, firsts, through)
            own = np.flatnonzero(varies & (np.ptp(made[: len(firsts)], axis=0) > 0))
            # Any two values lie on a line, so only one between them tells a number from a category.
            is_coded = every_value and firsts.count() == 2 and not _takes_the_middle(frame, name, firsts, through)
            found = None if is_coded or not len(own) else _numeric(name, values, made[:, own])
            if found := found or (_categorical(cells, values, made[:, own], len(firsts)) if len(own) else None):
                columns.append(found[0])
                outputs += own[found[1]].tolist()
    if sorted(outputs) != np.flatnonzero(varies).tolist() or not outputs or (not intercept and seen[0, ~varies].any()):
        return None
    encoding = Encoding(tuple(columns), tuple(frame.columns), named)
    x = new_rows(encoding, frame).x
    lines = [line_through(x[:, j], seen[:, output]) for j, output in enumerate(outputs)]
    if (
        np.isnan(x).any()
        or len(set(encoding.terms)) < len(outputs)
        or not all(line and (intercept or abs(line[1]) < 1e-12) for line in lines)
    ):
        return None
    return PipelineEncoding(encoding, x, np.array(outputs), np.array([line[0] for line in lines if line]))


def _probed(
    frame: pd.DataFrame, name: str, values: pd.Series, through: Callable[[pd.DataFrame], Matrix]
) -> tuple[pd.Series, Matrix]:
    """The pipeline's output for the first row with each of these values in one cell; and with NaN, if it takes that."""

    def changed(values: pd.Series) -> tuple[pd.Series, Matrix]:
        rows = frame.iloc[np.zeros(len(values), dtype=int)].reset_index(drop=True)
        rows[name] = values = values.reset_index(drop=True)
        return values, through(rows)

    try:
        return changed(values if values.hasnans else values.reindex([*values.index, -1]))
    except InputError:
        return changed(values)


def _takes_the_middle(
    frame: pd.DataFrame, name: str, values: pd.Series, through: Callable[[pd.DataFrame], Matrix]
) -> bool:
    try:
        ends = values.dropna().astype(float)
        with warnings.catch_warnings(action="ignore"):  # of an unknown category
            made = _probed(frame, name, pd.Series([*ends, ends.mean()]), through)[1]
    except ValueError:
        return False
    return bool(np.allclose(made[2], made[:2].mean(axis=0)))


def _numeric(name: str, values: pd.Series, made: Matrix) -> tuple[Column, list[int]] | None:
    """One output follows the value, and another may mark the missing values."""
    if values.dtype.kind not in "biuf":
        return None
    x = values.to_numpy(float, na_value=np.nan)
    present = ~np.isnan(x)
    follows = np.ptp(made[present], axis=0) > 0
    if follows.sum() != 1 or len(follows) > 2 or not (line := line_through(x, made[:, follows.argmax()])):
        return None
    fills = (made[~present, follows.argmax()] - line[1]) / line[0]
    fill = float(fills[0]) if np.isfinite(fills).any() else None
    return Column(name, flagged=len(follows) == 2, fill=fill), np.argsort(~follows).tolist()


def _categorical(cells: pd.Series, values: pd.Series, made: Matrix, trained: int) -> tuple[Column, list[int]] | None:
    """Each output marks one level, and labels that the pipeline treats alike are one. The first `trained` were seen."""
    labels = [EMPTY if pd.isna(value) else label(value) for value in values]
    counts = Counter(
        {EMPTY if pd.isna(value) else label(value): n for value, n in cells.value_counts(dropna=False).items()}
    )
    marked = made > np.nanmin(made, axis=0)
    if marked[:trained].sum(axis=1).max() > 1:
        return None
    groups: dict[int, list[str]] = {}
    for k, text in enumerate(labels):
        if k < trained or marked[k].sum() == 1:
            groups.setdefault(int(marked[k].argmax()) if marked[k].any() else -1, []).append(text)
    names = {output: _name_of(texts) for output, texts in groups.items()}
    order = sorted(groups, key=names.__getitem__)
    shares = tuple(sum(counts[text] for text in groups[output]) / len(cells) for output in order)
    aliases = {text: names[output] for output in order for text in groups[output] if text != names[output]}
    column = Column(str(cells.name), tuple(names[output] for output in order), shares, names.get(-1), aliases)
    return column, [output for output in order if output >= 0]


def _name_of(labels: list[str]) -> str:
    own = [text for text in labels if text != EMPTY] or labels
    return own[0] if len(own) == 1 else "(infrequent)"
