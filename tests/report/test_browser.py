"""The report in Chromium, if there is one."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import priorlens

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]
NAMES = ["<b>bold</b>", "</script><img src=x>", '<a href="x">$a$', "a_long_name_" * 8, *(f"c{k}" for k in range(30))]
CLIPPED = """() => [...document.querySelectorAll("table, td, th, dl")].filter(each => each.offsetParent).filter(each =>
    each.getBoundingClientRect().right > document.documentElement.clientWidth + 1 || each.scrollWidth > each.clientWidth
    + 1
).map(each => each.textContent.slice(0, 60))"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(150, len(NAMES))), columns=NAMES)
    x[NAMES[1]] += 2 * x[NAMES[0]]
    y = pd.Series(1e6 * (x.iloc[:, :4] @ [2, -1.5, 1, 1] + rng.normal(size=150)), name="<i>price</i>")
    path = priorlens.study(x, y).report(tmp_path_factory.mktemp("page") / "report.html")
    assert path.stat().st_size < 8e6
    with sync_playwright() as driver:
        page, events = driver.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("console", lambda message: message.type == "error" and events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on(
            "request", lambda request: request.url.startswith(("data:", path.as_uri())) or events.append(request.url)
        )
        yield page, path.as_uri(), events


@pytest.fixture
def page(opened):
    page, address, events = opened
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(address)
    page.wait_for_selector("#explorer .slider-grip-rect")
    yield page
    assert events == []


def test_the_slider_moves_a_mark_in_every_panel(page):
    def drawn():
        return [panel.inner_html() for panel in page.locator("#explorer .scatterlayer").all()]

    before, rail = drawn(), page.locator("#explorer .slider-rail-touch-rect")
    label = page.locator("#explorer .slider-label").first.text_content()
    rail.scroll_into_view_if_needed()
    box = rail.bounding_box()
    page.mouse.click(box["x"] + 0.8 * box["width"], box["y"] + box["height"] / 2)
    page.wait_for_function("() => document.getElementById('explorer').layout.sliders[0].active > 25")
    page.wait_for_timeout(500)
    assert len(before) == 8 and all(old != new for old, new in zip(before, drawn(), strict=True))
    assert page.locator("#explorer .slider-label").first.text_content() != label


def test_names_stay_text(page):
    assert page.locator("h1").inner_text().startswith("<i>price</i>")
    assert "<b>bold</b>" in page.locator("#explorer").text_content()
    assert page.locator("img, #explorer a").count() == 0


@pytest.mark.parametrize(("width", "media"), [(400, "screen"), (700, "screen"), (1920, "screen"), (672, "print")])
def test_no_table_is_clipped(page, width, media):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 900})
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate(CLIPPED) == []


def test_the_explorer_fits_the_paper_and_then_the_window_again(page):
    def width():
        return page.locator("#explorer .main-svg").first.bounding_box()["width"]

    on_screen = width()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert width() <= 672 < on_screen  # A4, inside its margins
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert width() == on_screen


def test_the_first_screen_has_the_findings_the_effects_and_the_verdict(page):
    for part in (".front li:last-child", ".front svg", ".verdict:last-child"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] < 768


def test_a_long_table_sorts_by_number_and_filters(page):
    table = page.locator("#numbers ~ .long").nth(1)
    table.get_by_role("button", name="effect").click()
    texts = table.locator("tbody td:nth-of-type(1)").all_inner_texts()
    values = [float(text.replace("−", "-").replace(",", "")) for text in texts]
    assert values == sorted(values) and values[0] < -1e5
    table.get_by_role("searchbox").fill("BOLD")
    assert table.locator("tbody th:visible").all_inner_texts() == ["<b>bold</b>"]
