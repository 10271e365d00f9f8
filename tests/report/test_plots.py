from html import escape

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LassoLars, Ridge

import priorlens
from priorlens.report.plot_style import tame_range
from support import AWKWARD_NAMES, point_fit, simulate

FIGURES = ["coefficients", "pair", "penalty", "held_out", "typicality"]


@pytest.fixture(scope="module")
def fit():
    x, y = simulate(40, len(AWKWARD_NAMES))
    return priorlens.fit(pd.DataFrame(x, columns=AWKWARD_NAMES[::-1]), pd.Series(y, name=r"$\frac{$"), seed=0)


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_draws_alone_and_leaves_matplotlib_as_it_was(fit, name, tmp_path):
    before = mpl.rcParams["font.size"], mpl.rcParams["svg.fonttype"]
    figure = getattr(priorlens.plots, name)(fit)
    figure.savefig(tmp_path / "figure.png", dpi=40)
    assert figure.get_suptitle().startswith("Lasso: ")
    assert (mpl.rcParams["font.size"], mpl.rcParams["svg.fonttype"]) == before


def test_names_are_drawn_as_typed(fit):
    svg = priorlens.plots.coefficients(fit)._repr_svg_()
    assert all(f">{escape(name)}<" in svg for name in AWKWARD_NAMES)
    assert ">_[bold]x<" in priorlens.plots.penalty(fit)._repr_svg_()


def test_an_unconverged_fit_gets_no_finding():
    figure = priorlens.plots.coefficients(point_fit(*simulate(40, 3), "lasso"))
    assert "did not converge" in figure.get_suptitle()


def test_the_explorers_points_are_scikit_learns_at_each_alpha(standardised):
    x, y = standardised
    figure = priorlens.plots.explorer(priorlens.fit(x, y, "lasso", seed=0))
    for step in figure.layout.sliders[0].steps[::10]:
        xs, ys = (step.args[0][axis] for axis in "xy")
        for kind, (point, zero) in ((Ridge, (3, 4)), (LassoLars, (13, 14))):
            shown = [(x, y) for k in (point, zero) for x, y in zip(xs[k], ys[k], strict=True) if x is not None]
            expected = kind(alpha=shown[0][0]).fit(*standardised).coef_
            assert len(shown) == 8 and all(np.abs(expected - value).min() < 0.03 for _, value in shown)


def test_the_checks_title_counts_the_zeros_that_an_unaided_find_map_misses(standardised):
    fit = priorlens.fit(*standardised, "lasso", alpha=2.0, seed=0)
    zeros = np.sum(LassoLars(alpha=2.0).fit(*standardised).coef_ == 0)
    assert f"Zeros: {zeros}; by plain find_MAP: none" in priorlens.plots.check(fit).get_suptitle()


def test_one_wild_score_does_not_set_the_range():
    assert tame_range(np.array([1.0, 1.2, -5e4]), np.array([0.1, 0.1, 4e4]), 10) == pytest.approx((0.9, 1.3))
