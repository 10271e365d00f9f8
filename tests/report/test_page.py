import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import priorlens
from priorlens.findings.sentences import held_out_verdict
from support import AWKWARD_NAMES, point_fit, simulate


def page_of(fit, tmp_path):
    return BeautifulSoup(fit.report(tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    x, y = simulate(40, len(AWKWARD_NAMES))
    fit = priorlens.fit(pd.DataFrame(x, columns=AWKWARD_NAMES), pd.Series(y, name='"><script>{{7*7}}'), seed=0)
    page = page_of(fit, tmp_path)
    assert not page.find_all("link")
    for heading in page.find_all("h3", string=re.compile("^(How|Predictions|Does the model)")):
        assert heading.find_next_sibling(["figure", "h2", "h3"]).svg["aria-label"], heading.text
    (plotly,) = [script.text for script in page.find_all("script") if "* plotly.js v" in script.text]
    assert "Permission is hereby granted, free of charge" in plotly[:2000] and "Copyright" in plotly[:2000]
    assert max(Counter(tag["id"] for tag in page.find_all(id=True)).values()) == 1
    links = [value for tag in page.find_all() for key, value in tag.attrs.items() if key.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert page.h1.text.startswith('"><script>{{7*7}}')
    for shown in (page, BeautifulSoup(fit._repr_html_(), "html.parser")):
        tables = [[cell.text for cell in table.select("tbody th")] for table in shown.find_all("table")]
        assert [*AWKWARD_NAMES, "(intercept)"] in tables


def test_a_failure_to_converge_comes_first_and_nothing_is_concluded(tmp_path):
    page = page_of(point_fit(*simulate(40, 3), "lasso"), tmp_path)
    (finding,) = page.select(".findings li")
    assert finding.text.startswith("Sampling did not converge")
    assert not page.select(".front svg") and not page.select("#numbers ~ .table")[0].find_all("b")
    # Only the check needs no draws.
    assert {figure.find_previous("h2").text for figure in page.find_all("figure")} == {"The check"}


@pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning")
@pytest.mark.parametrize(
    ("shape", "noise", "keywords", "said"),
    [
        ((30, 1), 1, {}, "A pair needs two"),
        ((4, 2), 1, {}, "at least 15 rows"),
        ((30, 3), 0, {}, "no noise to infer"),
        ((30, 3), 1, {"alpha": 0}, "no penalty to be uncertain of"),
        ((30, 3), 1, {"alpha": 1e3, "intercept": False}, "sets 3 of 3 coefficients to exactly zero"),
        ((20, 45), 1, {"prior": "ridge"}, "All 45 terms"),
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
