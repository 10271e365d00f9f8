"""A first lesson, to type

Can I see for myself, in thirty lines of plain PyMC and NumPy, that Ridge and the Lasso are the peaks of two posteriors?

Nothing here uses priorlens. The same cells are in [a notebook](lesson.ipynb).
"""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from page import Page

page = Page(__file__, __doc__)
plt.switch_backend("agg")
_, *parts = re.split(r"^# %%( \[markdown\]|)\n", Path(__file__).with_name("lesson.py").read_text("utf-8"), flags=re.M)
cells: list[dict] = [{"cell_type": "markdown", "source": "# Ridge and the Lasso are the peaks of two posteriors"}]
lesson: dict = {}
for is_prose, source in zip(parts[::2], map(str.strip, parts[1::2]), strict=True):
    if is_prose:
        cells.append({"cell_type": "markdown", "source": re.sub(r"^# ", "", source, flags=re.M)})
        page.text(cells[-1]["source"])
    else:
        cells.append({"cell_type": "code", "source": source, "outputs": [], "execution_count": None})
        page.text(f"```python\n{source}\n```")
        exec(source, lesson)
notebook = {
    "cells": [{"id": f"cell-{k}", "metadata": {}, **cell} for k, cell in enumerate(cells)],
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
    "nbformat": 4,
    "nbformat_minor": 5,
}
(page.folder / "lesson.ipynb").write_text(json.dumps(notebook, indent=1) + "\n", encoding="utf-8")

lesson["forest"].add_legend("model")
for name, title, size in (
    ("forest", "Each coefficient's posterior under the two priors", (8, 5.5)),
    ("densities", "Three posteriors under the Laplace prior", (8, 2.8)),
):
    figure = lesson[name].viz["figure"].item()
    figure.set_size_inches(size)
    figure.suptitle(title)
    figure.set_layout_engine("constrained")
    page.show(name, figure)
    plt.close(figure)

modes, ridge, lasso = lesson["modes"], lesson["ridge"], lesson["lasso"]
columns = {"Normal, find_MAP": modes["Normal"], "Ridge": ridge, "Laplace, find_MAP": modes["Laplace"], "Lasso": lasso}
page.table(pd.DataFrame(columns, lesson["names"]) + 0.0, "{:.3f}")
gaps = [np.abs(modes[name] - w).max() / np.abs(w).max() for name, w in (("Normal", ridge), ("Laplace", lasso))]
page.claim(gaps[0] < 1e-3, f"Under the Normal prior `find_MAP` is Ridge, to {gaps[0]:.0e} of the largest coefficient.")
zeros, found = int(np.sum(lasso == 0)), int(np.sum(modes["Laplace"] == 0))
page.claim(
    gaps[1] < 0.2 and zeros > found,
    f"Under the Laplace prior it is the Lasso only to {gaps[1]:.0e}, with {found} of its {zeros} exact zeros: "
    f"an optimiser "
    "for smooth functions cannot rest on a corner. `priorlens.find_map` can.",
)
sds = lesson["draws"]["Laplace"].posterior["w"].std(("chain", "draw")).values[lasso == 0]
page.claim(
    sds.min() > 1,
    f"Where the Lasso says exactly 0, the posterior has a standard deviation of {sds.min():.1f} to {sds.max():.1f}.",
)
page.finish()
