from html import escape

import matplotlib as mpl
import pandas as pd
import pytest

import priorlens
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
