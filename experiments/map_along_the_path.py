r"""The MAP is Ridge and the Lasso, if it is found with care

Is the mode that PyMC finds really the penalised least-squares fit, at every penalty?

In theory it is. But the Laplace density has a corner at zero, where the Lasso's answer usually lies, and a gradient
method steps across a corner for ever without landing on it. Writing

$$w = u - v, \qquad u, v \sim \text{Exponential}, \qquad u, v \ge 0$$

keeps the same prior and turns the corner into a bound, on which L-BFGS-B can stop. Ridge has no corner, but columns in
very different units stretch its valley until the optimiser stops early. The data are diabetes.
"""

import warnings

import numpy as np
import pymc as pm
from sklearn.datasets import load_diabetes

import priorlens
from page import COLOURS, GREY, INK, Page, short_fit

page = Page(__file__, __doc__)
raw, y = load_diabetes(scaled=False, return_X_y=True)
columns = {"ridge": raw, "lasso": (raw - raw.mean(axis=0)) / raw.std(axis=0)}
count = page.size(12, 2)
alphas = {"ridge": np.geomspace(1e5, 1, count), "lasso": np.geomspace(40, 0.2, count)}


def plain_find_map(prior: str, alpha: float, sigma: float = 54.0) -> np.ndarray:
    with pm.Model(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if prior == "ridge":
            w = pm.Normal("w", 0, sigma / np.sqrt(alpha), shape=10)
        else:
            w = pm.Laplace("w", 0, sigma**2 / (len(y) * alpha), shape=10)
        pm.Normal("y", pm.Flat("intercept") + columns[prior] @ w, sigma, observed=y)
        found = pm.find_MAP(
            jitter=False, return_inferencedata=True, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    return np.asarray(found.posterior["w"]).ravel()


errors, zeros = {}, {}
with page.figure(
    "paths", "Found with care, PyMC's mode lies on the path; found plainly, it does not", 5.4, 2, 2, sharex="col"
) as axes:
    for (prior, x), (top, bottom) in zip(columns.items(), axes.T, strict=True):
        path = priorlens.path(x, y, prior, np.geomspace(*alphas[prior][[0, -1]], 200), standardize=False)
        checks = [short_fit(x, y, prior, alpha=alpha, standardize=False).verify() for alpha in alphas[prior]]
        solver, careful = (np.array([getattr(check, side)[:10] for check in checks]) for side in ("solver", "pymc"))
        plain = np.array([plain_find_map(prior, alpha) for alpha in alphas[prior]])
        errors[prior] = [np.abs(found - solver).max(axis=1) / np.abs(solver).max(axis=1) for found in (careful, plain)]
        zeros[prior] = [int(np.sum(found == 0)) for found in (solver, careful, plain)]

        top.semilogx(path.alphas, path.coef, color=GREY, lw=0.8)
        top.plot(alphas[prior], careful, "o", color=COLOURS[prior], ms=3.5)
        top.plot(alphas[prior], plain, "x", color=INK, ms=3.5, mew=0.7)
        top.set(
            title={"ridge": "Ridge, raw columns", "lasso": "Lasso, standardised columns"}[prior], ylabel="coefficient"
        )
        bottom.loglog(
            alphas[prior], np.maximum(errors[prior][0], 1e-17), "o", color=COLOURS[prior], ms=4, label="priorlens"
        )
        bottom.loglog(alphas[prior], errors[prior][1], "x", color=INK, label="plain find_MAP")
        bottom.set(xlabel="alpha", ylabel="error / largest coefficient", ylim=(3e-18, 10))
        bottom.legend(loc="center right")

for prior, (careful, plain) in errors.items():
    page.claim(
        careful.max() < 1e-8 < 1e-3 < plain.max(),
        f"{prior.capitalize()}: over {count} penalties, priorlens's PyMC estimate is within {careful.max():.0e} of "
        f"the solver's. A plain `find_MAP` is up to {plain.max():.1%} off.",
    )
solver, careful, plain = zeros["lasso"]
page.claim(
    solver == careful > plain,
    f"The Lasso has {solver} exact zeros in all. priorlens's PyMC estimate has {careful}, and the plain one {plain}.",
)
table = load_diabetes(scaled=False, return_X_y=True, as_frame=True)
page.text("Every report makes this check on its own data, at the alpha that it has learned:")
page.show("check", priorlens.plots.check(priorlens.fit(*table, "ridge"), priorlens.fit(*table, "lasso")))
page.finish()
