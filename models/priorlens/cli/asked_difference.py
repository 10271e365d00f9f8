"""--difference: the expected target at one value of a column against another, as `Fit.difference` gives it."""

from typing import Any

import numpy as np

from priorlens.errors import InputError
from priorlens.evaluation.sensitivity import sensitivity
from priorlens.findings.first_screen import MARKS, amount, difference_cells, ratio_cells
from priorlens.findings.sizes import Interval
from priorlens.fitting.marginal import on_column
from priorlens.fitting.training import Trained
from priorlens.numerics.threads import serial_blas
from priorlens.wording import level_name, probability


def asked_difference(
    fit: Trained, asked: tuple[str, str, str], below: float | None, level: float
) -> tuple[list[str], dict[str, Any]]:
    """Its lines for the terminal, and its entry in summary.json."""
    column = on_column(fit, fit.training.data.sample(fit.training.seed), asked[0])
    with serial_blas():
        before, after = column.expected(asked[1:], False)
        draws = {"difference": after - before} | ({"ratio": after / before} if np.all(before > 0) else {})
        owed = sensitivity(fit, draws)
    if below is not None and "ratio" not in draws:
        raise InputError(f"The expected {fit.target} at {asked[1]} may be zero or less, so there is no ratio to it.")
    found = {name: Interval.of(each.mean(), each, level) for name, each in draws.items()}
    record: dict[str, Any] = {"column": column.name, "from": asked[1], "to": asked[2]}
    for name, each in found.items():
        record[name] = dict(zip(("mean", "lower", "upper"), each, strict=True)) | {
            "sensitivity": owed.loc[name].to_dict()
        }

    middle, lower, upper = difference_cells(fit, found["difference"])
    text = f"{column.name}, {asked[2]} against {asked[1]}: difference {amount(fit, middle)}"
    text += f" ({level_name(level)} interval {lower} to {upper})"
    if "ratio" in found:
        text += "; ratio {} ({})".format(*ratio_cells(found["ratio"]))
    if below is not None:
        record["ratio"] |= {"threshold": below, "p_below": float(np.mean(draws["ratio"] < below))}
        text += f"; P(ratio < {below:g}) {probability(record['ratio']['p_below'])}"
    prior, likelihood, diagnosis = owed.iloc[-1]
    of_data = "" if np.isnan(likelihood) else f", and {likelihood:.2f} to the likelihood"
    return [
        f"{text}.",
        f"Its sensitivity is {prior:.2f} to the prior{of_data}. {MARKS.get(diagnosis, '')}".strip(),
    ], record
