"""A whole report

What does an analyst get from one command, and can it be sent as it is?

This is the report of `priorlens fit` on the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004). Its first
screen is for whoever receives it. Its second part is for whoever fitted a Ridge or a Lasso. The rest is folded away.
"""

import shutil

from playwright.sync_api import sync_playwright
from sklearn.datasets import load_diabetes

import priorlens
from page import Page

MOST_WORDS = 1200
# The meanings that scikit-learn gives to its column names.
NAMES = {
    "bmi": "body mass index",
    "bp": "blood pressure",
    "s1": "total cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s4": "cholesterol / HDL",
    "s5": "log triglycerides",
    "s6": "blood sugar",
}

page = Page(__file__, __doc__)
x, y = load_diabetes(scaled=False, return_X_y=True, as_frame=True)
study = priorlens.study(x.rename(columns=NAMES), y.rename("Progression"), **({"best": "lasso"} if page.quick else {}))
path = study.report(page.folder / "report.html")
with sync_playwright() as driver:
    tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(
        viewport={"width": 1040, "height": 768}
    )
    tab.goto(path.resolve().as_uri())
    box = tab.locator("header").bounding_box() or {"y": 0, "height": 0}
    height = box["y"] + box["height"]
    tab.screenshot(path=page.folder / "first_screen.png", clip={"x": 0, "y": 0, "width": 1040, "height": height + 16})
    tab.locator("figure").evaluate_all("all => all.forEach(each => each.remove())")
    words = len(tab.locator("body").inner_text().split())

page.text(f"![{study.findings[0]}](first_screen.png)")
page.text("Download [the whole report](report.html) and open it in a browser. It is one file, and needs no network.")
page.claim(height < 768, f"The first screen, with its pictures, is {height:.0f} pixels high.")
page.claim(words < MOST_WORDS, f"With its folds closed the page has {words} words outside its figures.")
page.finish()
