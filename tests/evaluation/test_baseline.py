import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import randhie

import priorlens
from priorlens.data.folds import assign_folds
from support import simulate


@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net"])
@pytest.mark.slow
def test_no_prediction_depends_on_the_targets_of_its_own_fold(prior):
    x, y = simulate(60, 6)
    moved = np.where(assign_folds(60, 0) == 0, 30 * y, y)
    first, second = (priorlens.held_out(priorlens.fit(x, target, prior)).refits[0].scores for target in (y, moved))
    for method in first:
        pd.testing.assert_frame_equal(first[method][["mean", "width"]], second[method][["mean", "width"]])


def test_on_skewed_counts_the_point_estimate_gains_nothing_from_knowing_the_spread():
    table = randhie.load_pandas().data
    x, y = table.drop(columns="mdvis"), table["mdvis"]
    found = priorlens.compare({prior: priorlens.fit(x, y, prior) for prior in ("ridge", "lasso")}, bayes_factors=False)
    assert "point estimate wins" not in found.verdict
