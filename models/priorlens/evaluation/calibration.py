"""Calibration: held-out probabilities against what happened."""

import numpy as np
import pandas as pd

from priorlens.evaluation.held_out import HeldOut

# A prediction is confident if it gives one class this probability or more.
CONFIDENT = 0.95
BINS = 10


def confident_calibration(found: HeldOut) -> pd.DataFrame:
    """By method: the rows that it is CONFIDENT of, the errors that it expected there, and those that it made."""
    y, weights, table = found.rows.y, found.weights, {}
    for method, scores in found.scores.items():
        p = scores["mean"].to_numpy()
        doubt, wrong = np.minimum(p, 1 - p), np.where(p > 0.5, 1 - y, y)
        sure = weights * (doubt <= 1 - CONFIDENT)
        table[method] = [sure.sum(), sure @ doubt, sure @ wrong]
    return pd.DataFrame.from_dict(table, orient="index", columns=["rows", "expected", "wrong"])


def calibration(found: HeldOut, method: str) -> pd.DataFrame:
    """In bins of equally many rows: the mean probability, the share of events, and its se if calibrated."""
    p, y, weights = found.scores[method]["mean"].to_numpy(), found.rows.y, found.weights
    lines, variances = [], p * (1 - p) / found.rows.trials
    for rows in np.array_split(np.argsort(p, kind="stable"), int(np.clip(len(p) // 15, 3, BINS))):
        share = weights[rows] / weights[rows].sum()
        lines.append([share @ p[rows], share @ y[rows], np.sqrt(share**2 @ variances[rows])])
    return pd.DataFrame(lines, columns=["predicted", "observed", "se"])
