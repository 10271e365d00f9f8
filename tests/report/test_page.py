import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import roc_auc_score

import priorlens
from priorlens.evaluation.held_out import held_out
from priorlens.evaluation.marginals import marginals
from priorlens.findings.accuracy import accuracy_of
from priorlens.findings.sentences import held_out_verdict
from support import AWKWARD_NAMES, point_fit, simulate, two_classes


def page_of(fit, tmp_path):
    return BeautifulSoup(fit.report(tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    x, y = simulate(40, len(AWKWARD_NAMES))
    fit = priorlens.fit(pd.DataFrame(x, columns=AWKWARD_NAMES), pd.Series(y, name='"><script>{{7*7}}'), seed=0)
    page = page_of(fit, tmp_path)
    assert not page.find_all("link")
    assert len(page.select("figure > svg[aria-label]")) > 10
    assert max(Counter(tag["id"] for tag in page.find_all(id=True)).values()) == 1
    links = [value for tag in page.find_all() for key, value in tag.attrs.items() if key.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert page.h1.text.startswith('"><script>{{7*7}}')
    assert {cell.text for cell in page.select("#columns tbody th")} == set(AWKWARD_NAMES)
    loaded = BeautifulSoup(priorlens.load(fit.save(tmp_path / "fit.nc"))._repr_html_(), "html.parser")
    assert [cell.text for cell in loaded.select("tbody th")] == AWKWARD_NAMES


def test_a_notebook_shows_the_first_screen_whose_numbers_are_the_fits_own(tmp_path):
    x, y = simulate(200, 3)
    fit = priorlens.fit(1000 * x, 1e4 * y, "ridge")
    first = page_of(fit, tmp_path).select_one(".first")
    assert BeautifulSoup(fit._repr_html_(), "html.parser").select_one(".first").text == first.text
    low, high, size = (
        float(each.replace(",", "")) for each in re.search(r"x0, from (\S+) to (\S+): (\S+) more", first.text).groups()
    )
    assert size == pytest.approx(fit.difference("x0", low, high)["mean"], abs=50)
    lasso = priorlens.held_out(priorlens.fit(1000 * x, 1e4 * y)).table["rmse"]["cv"]
    assert float(re.search(r"Lasso ([\d,]*\d)", first.text)[1].replace(",", "")) == pytest.approx(lasso, rel=0.005)


def test_the_auc_is_scikit_learns():
    fit = priorlens.fit(*two_classes(200, 3)).trained("test")
    scores = held_out(fit)
    by_fold = [roc_auc_score(each.rows.y, each.scores["posterior"]["mean"]) for each in scores.refits]
    assert accuracy_of(scores, [fit], 0.9).model == pytest.approx(np.mean(by_fold), abs=1e-3)


@pytest.mark.parametrize("shape", [(60, 6), (20, 40)])
def test_the_explorers_posterior_is_the_samplers(shape):
    fit = priorlens.fit(*simulate(*shape), alpha=0.15, sigma=1.0)
    model = fit.training.model
    penalty = fit.settings.prior.penalty(0.15, model.weight).by_term(model.design.problem)
    grid, density = marginals(model.design.problem, penalty, 1.0, None).densities(np.arange(6), 201)
    mass = density * np.gradient(grid, axis=1)
    mean, draws = np.average(grid, 1, mass), model.design.to_fitted(fit.coef_draws)[:, :6]
    assert np.abs((mean - draws.mean(axis=0)) / draws.std(axis=0)).max() < 0.08
    np.testing.assert_allclose(np.average((grid - mean[:, None]) ** 2, 1, mass) ** 0.5, draws.std(axis=0), rtol=0.08)


def test_a_failure_to_converge_comes_first_and_nothing_is_concluded(tmp_path):
    page = page_of(point_fit(*simulate(40, 3), "lasso"), tmp_path)
    assert page.select_one(".first > *").text.startswith("Sampling did not converge")
    assert not page.select(".sentence, .sizes, .findings, .first svg, #columns b")
    # Only the check needs no draws.
    assert {figure.find_previous("h3")["id"] for figure in page.find_all("figure")} == {"check"}


@pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning")
@pytest.mark.parametrize(
    ("shape", "noise", "keywords", "said"),
    [
        ((30, 1), 1, {}, "A pair needs two"),
        ((4, 2), 1, {}, "at least 15 rows"),
        ((30, 3), 0, {}, "no noise to infer"),
        ((30, 3), 1, {"alpha": 0}, "no penalty to be uncertain of"),
        ((30, 3), 1, {"alpha": 1e3, "intercept": False}, "sets 3 of 3 coefficients to exactly zero"),
        ((20, 45), 1, {"prior": "ridge"}, "12 of 45 terms"),
    ],
)
@pytest.mark.slow
def test_unusual_fits_get_a_report_that_says_what_is_different(tmp_path, shape, noise, keywords, said):
    text = page_of(priorlens.fit(*simulate(*shape, noise=noise), seed=0, **keywords), tmp_path).text
    assert said in text and "nan" not in text.split()


def test_the_verdict_says_so_when_the_point_estimate_wins():
    scores = priorlens.held_out(priorlens.fit(*simulate(200, 3), "ridge", seed=0))
    assert held_out_verdict(scores).startswith("Neither")
    better = scores.scores["map"].assign(squared_error=lambda rows: np.asarray(rows["squared_error"]) / 2)
    verdict = held_out_verdict(replace(scores, scores={**scores.scores, "map": better}))
    assert verdict == "The MAP has a smaller error than the posterior."
