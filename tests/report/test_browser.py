"""The report in Chromium, if there is one."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import priorlens
from support import simulate

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]
NAMES = [
    "<b>bold</b>",
    "</script><img src=x>'",
    '<a href="x">$a$',
    "나이",
    "a long name " * 12,
    *(f"c{k}" for k in range(9)),
]
CLIPPED = """() => [...document.querySelectorAll("table, td, th, dl, figure")].filter(each => each.checkVisibility())
    .filter(each => each.getBoundingClientRect().right > document.documentElement.clientWidth + 1
        || each.scrollWidth > each.clientWidth + 1).map(each => each.textContent.slice(0, 60))"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")].filter(each => each.checkVisibility())
    .map(each => parseFloat(getComputedStyle(each).fontSize) * each.ownerSVGElement.getScreenCTM().a))"""
OUTSIDE_THEIR_PANEL = """() => [...document.querySelectorAll("#explorer .point, #explorer .zero")].filter(each => {
    const mark = each.getBBox(), {x, y, width, height} = each.ownerSVGElement.querySelector("rect").getBBox();
    return mark.width && (mark.x + 5 < x || mark.x + mark.width - 5 > x + width
        || mark.y + 5 < y || mark.y + mark.height - 5 > y + height);
}).length"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Prices with awkward names, a large category and a coin flip; two classes; and a selection."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pages")
    x = pd.DataFrame(rng.normal(size=(400, len(NAMES))), columns=[name.strip() for name in NAMES])
    x[NAMES[1]] += 2 * x[NAMES[0]]
    signal, town = x.iloc[:, :6] @ [2, -1.5, 1, 1, 1, 0.5], rng.permutation(400) % 80
    x = x.assign(town=[f"t{k}" for k in town], arm=rng.choice(["A", "B"], 400))
    y = pd.Series(1e4 * (signal + rng.normal(size=80)[town] + rng.normal(size=400)), name="<i>price</i>")
    priorlens.study(x, y, likelihood="normal", unpenalized=["arm"]).report(folder / "prices.html")
    outcome = pd.Series(np.where(rng.logistic(size=400) < x["c0"] + 1.5 * (x["arm"] == "B"), "yes", "no"), name="ill")
    priorlens.fit(x[["c0", "c1", "arm"]], outcome).report(folder / "classes.html")
    priorlens.select(*simulate(60, 4)).report(folder / "selection.html")
    with sync_playwright() as driver:
        page, events = driver.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("console", lambda message: message.type == "error" and events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(("data:", folder.as_uri())) or events.append(sent.url))
        yield page, folder, events


@pytest.fixture
def visit(pages):
    page, folder, events = pages

    def opened(name="prices", width=1366, media=None, unfolded=False):
        page.emulate_media(media=media or "null")
        page.set_viewport_size({"width": width, "height": 768})
        page.goto((folder / f"{name}.html").as_uri())
        page.locator("details").evaluate_all(f"all => all.forEach(each => each.open = {unfolded:d})")
        return page

    yield opened
    assert events == []


def column_of(table, heading):
    place = [text.strip() for text in table.locator("thead th").all_inner_texts()].index(heading)
    return table.locator(f"tbody tr:visible > :nth-child({place + 1})").all_inner_texts()


def values_of(texts):
    return [float(text.replace("−", "-").replace(",", "")) for text in texts if text]


def test_the_first_screen_has_five_sizes_one_error_and_a_verdict_unlike_a_fault(visit):
    page = visit()
    lines = page.locator(".sizes li").all_inner_texts()
    assert len(lines) == 5 and all("00 more (90% interval" in line or "00 less (90% interval" in line for line in lines)
    assert page.locator("header").inner_text().count("RMSE") == 1 and page.locator(".pictures svg").count() == 5
    box = page.locator(".pictures").bounding_box()
    assert box["y"] + box["height"] < 768
    assert page.locator(".verdict").evaluate("each => getComputedStyle(each).borderLeftWidth") == "0px"
    page.locator("figure").evaluate_all("all => all.forEach(each => each.remove())")
    assert len(page.locator("body").inner_text().split()) < 1200


def test_classes_have_their_event_odds_ratios_and_auc_on_the_first_screen(visit):
    text = visit("classes").locator("header").inner_text()
    assert all(part in text for part in ("ill = yes", "points more likely", "Odds ratio", "against A (", "AUC is 0."))


def test_every_column_and_level_is_there_once_and_each_row_has_one_quantity(visit):
    page = visit(unfolded=True)
    table = page.locator("#columns .table")
    names = column_of(table, "column")
    assert len(names) == len(set(names)) == len(NAMES) + 2 + 80 == page.locator("#columns tbody tr").count()
    assert page.locator("table", has_text="town[t7]").count() == 1
    chances = dict(zip(names, column_of(table, "P(matters)"), strict=True))
    assert chances["town"] == ">0.99" and chances["town[t7]"] == chances["arm"] == ""
    assert "--unpenalized arm" in page.locator("#fit").inner_text()
    first = page.locator(".sizes li b").all_inner_texts()
    assert column_of(table, "change")[names.index(first[0])].lstrip("−") == first[1].split()[0]


def test_the_slider_takes_the_keyboard_moves_the_posterior_counts_zeros_and_resets(visit):
    page = visit()

    def drawn():
        return page.locator("#explorer .priors > div:last-child svg").evaluate_all(
            "all => all.map(each => each.innerHTML)"
        )

    fitted, posterior = drawn(), page.locator("#explorer .priors > div:last-child .area").first
    shape = posterior.get_attribute("d")
    page.locator("#reset").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    for _ in range(30):
        assert page.evaluate(OUTSIDE_THEIR_PANEL) == 0
        page.keyboard.press("ArrowRight")
    assert all(old != new for old, new in zip(fitted, drawn(), strict=True)) and posterior.get_attribute("d") != shape
    assert page.locator(".zeros").all_inner_texts() == [
        f"{count} of 94 coefficients exactly zero" for count in ("None", 94)
    ]
    assert page.locator("#explorer .priors > div:last-child .zero").first.get_attribute("d").count("M") == 8
    assert posterior.evaluate("each => each.getBBox().width") > 5
    page.get_by_role("button", name="Reset").click()
    assert drawn() == fitted and "as fitted" in page.locator("#alpha").get_attribute("aria-valuetext")


def test_the_checks_two_runs_stand_side_by_side(visit):
    assert [text[:5] for text in visit().locator("#check ~ .table tbody th").all_inner_texts()] == [
        "Run 1",
        "Run 2",
        "Run 2",
    ]


def test_tables_sort_by_value(visit):
    page = visit(unfolded=True)
    table = page.locator("#columns .table")
    table.get_by_role("button", name="change").click()
    values = values_of(column_of(table, "change"))
    assert values == sorted(values) and values[0] < -1e4
    table.locator("td", has_text=">0.99").first.evaluate("each => each.textContent = '0.99'")
    table.get_by_role("button", name="P(matters)").dblclick()
    chances = column_of(table, "P(matters)")
    assert chances[0] == ">0.99" and ">0.99" not in chances[chances.index("0.99") :]
    table = visit("selection").locator(".long").first
    table.get_by_role("button", name="alpha").click()
    values = values_of(column_of(table, "alpha"))
    assert values == sorted(values) and values[-1] > 1000


def test_a_filter_forgives_spaces_and_hyphens_and_its_count_is_printed(visit):
    page = visit(unfolded=True)
    table = page.locator("#columns .table")
    table.get_by_role("searchbox").fill("-1")
    assert column_of(table, "column")
    table.get_by_role("searchbox").fill("BOLD ")
    assert column_of(table, "column") == ["<b>bold</b>"]
    page.emulate_media(media="print")
    assert table.locator("output:visible").inner_text() == "1 of 96 rows match “BOLD”"


def test_names_stay_text(visit):
    page = visit()
    assert page.locator("h1").inner_text().startswith("<i>price</i>")
    assert all(name in page.locator("#explorer").text_content() for name in ("<b>bold</b>", "나이"))
    assert page.locator("img, main a").count() == 0


@pytest.mark.parametrize("name", ["prices", "classes", "selection"])
@pytest.mark.parametrize(("width", "media"), [(390, None), (800, None), (1920, None), (672, "print")])
def test_nothing_is_clipped_and_figures_can_be_read(visit, name, width, media):
    page = visit(name, width, media, unfolded=True)
    assert page.evaluate(CLIPPED) == [] and page.evaluate(SMALLEST_TEXT) > (7.5 if media else 9)


def test_a_long_tables_headings_are_on_each_printed_page(visit):
    texts = [each.extract_text() for each in PdfReader(io.BytesIO(visit(unfolded=True).pdf(format="A4"))).pages]
    with_levels = [text for text in texts if text.count("against t") > 5]
    assert len(with_levels) > 1 and all("compared" in text for text in with_levels)


def test_the_selection_page_spells_out_its_criteria(visit):
    text = visit("selection").locator("main").inner_text().lower()
    assert all(words in text for words in ("minimum description length", "structural risk", "vapnik-chervonenkis"))


@pytest.mark.parametrize("name", ["prices", "classes", "selection"])
def test_axe_finds_no_fault(visit, name):
    found = Axe().run(visit(name, unfolded=True))
    assert found.violations_count == 0, found.generate_report()
