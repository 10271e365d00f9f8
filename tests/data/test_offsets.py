"""With the likelihood left open, an offset may imply one."""

import numpy as np
import pandas as pd
import pytest

from priorlens import InputError
from priorlens.data.folds import sampled_positions
from priorlens.data.from_python import prepare
from priorlens.data.rules import Rules, Weighting
from priorlens.data.target import TargetRule
from priorlens.distributions.registry import requested

OPEN = TargetRule("either", may_imply=True)


def exposures(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"risk": rng.normal(size=rows), "age": rng.normal(size=rows), "years": rng.uniform(1, 9, rows)}
    )
    return table, rng.poisson(table["years"] * np.exp(table["risk"] / 2)).astype(float)


@pytest.mark.parametrize(("added", "likelihood"), [(0.0, "poisson"), (0.5, "log-normal")])
def test_an_implied_likelihood_gives_the_rows_that_naming_it_does(added, likelihood):
    table, counts = exposures(200)
    table.loc[:40, "risk"] = np.nan  # imputation depends on the link
    implied, named = (
        prepare(table, counts + added, Weighting(offset="log(years)"), Rules("fill", target=rule))
        for rule in (OPEN, requested(likelihood, {})[1])
    )
    assert (implied.implied_likelihood, named.implied_likelihood) == (likelihood, None)
    np.testing.assert_equal(list(implied.rows), list(named.rows))


def test_a_plain_offset_on_measurements_implies_nothing():
    table, counts = exposures(200)
    assert prepare(table, counts + 0.5, Weighting(offset="years"), Rules(target=OPEN)).implied_likelihood is None


def test_a_row_outside_the_sample_must_suit_the_implied_likelihood():
    table, counts = exposures(25_000)
    row = np.setdiff1d(np.arange(len(counts)), sampled_positions(len(counts), 0))[0]
    counts[row] = 2.5
    with pytest.raises(InputError, match=rf"poisson likelihood needs counts.* 2\.5 in row {row}\."):
        prepare(table, counts, Weighting(offset="log(years)"), Rules(target=OPEN))
