r"""A curve is a penalty

What do a smoothing spline, a random intercept and a trend have to do with Ridge?

Each minimises $\|y - f\|^2 + \alpha f^\top K f$, and they differ only in $K$:

| model | $f^\top K f$ | its prior says that |
|---|---|---|
| smoothing spline | $\sum (f_{i-1} - 2 f_i + f_{i+1})^2$ | the slope changes little |
| random intercepts | $\sum (f_g - \bar f)^2$ | the groups are alike |
| trend | $\sum (f_i - f_{i-1})^2$ | the level changes little |

Write $f = Fb + Zw$, where $F$ spans what $K$ leaves free and the steps $w$ are what it charges for. The penalty is then
$\alpha \|w\|^2$. That is Ridge on the basis $Z$, and the mode under $w \sim \mathrm{Normal}(0, \sigma/\sqrt\alpha)$.
So one linear model can hold all three, each with a strength of its own, and that is `prior="additive"`.
"""

import numpy as np
import pandas as pd
import pymc as pm

import priorlens
from page import BLUE, GREY, ORANGE, Page

page, rng = Page(__file__, __doc__), np.random.default_rng(0)
SIGMA, SIZE = 0.4, 60
steps, group = np.arange(SIZE), np.arange(SIZE) // 5


def mode(free: np.ndarray, basis: np.ndarray, y: np.ndarray, alpha: float) -> np.ndarray:
    """The fitted values at the mode of the PyMC model, which is the same for all three."""
    with pm.Model() as model:
        b = pm.Flat("b", shape=free.shape[1])
        w = pm.Normal("w", 0, SIGMA / np.sqrt(alpha), shape=basis.shape[1])
        f = pm.Deterministic("f", free @ b + basis @ w)
        pm.Normal("y", f, SIGMA, observed=y)
    return priorlens.find_map(model)["f"]


def smoother(y: np.ndarray, order: int, alpha: float) -> np.ndarray:
    """Whittaker's (1923) closed form, (I + alpha·DᵀD)⁻¹y, where D takes differences of this order."""
    differences = np.diff(np.eye(SIZE), order, axis=0)
    return np.linalg.solve(np.eye(SIZE) + alpha * differences.T @ differences, y)


def pooled(y: np.ndarray, alpha: float) -> np.ndarray:
    """With five rows to a group, each group's mean moves towards that of all by alpha/(5 + alpha)."""
    return y.mean() + 5 / (5 + alpha) * (np.bincount(group, y) / 5 - y.mean())[group]


ones = np.ones((SIZE, 1))
wave, levels, walk = (
    truth + SIGMA * rng.standard_normal(SIZE)
    for truth in (np.sin(steps / 7), 0.5 * rng.standard_normal(12)[group], 0.25 * rng.standard_normal(SIZE).cumsum())
)
hinges = np.maximum(steps[:, None] - steps[1:-1], 0.0)
fits = {
    "a spline": (wave, mode(np.column_stack([ones, steps]), hinges, wave, 200), smoother(wave, 2, 200)),
    "random intercepts": (levels, mode(ones, np.eye(12)[group], levels, 2), pooled(levels, 2)),
    "a trend": (walk, mode(ones, 1.0 * (steps[:, None] >= steps[1:]), walk, 3), smoother(walk, 1, 3)),
}
errors = {name: np.abs(found - closed).max() for name, (_, found, closed) in fits.items()}
title = f"PyMC's mode is each closed form, to {max(errors.values()):.0e}"
with page.figure("three", title, 2.8, columns=3) as panels:
    for axes, (name, (y, found, closed)) in zip(panels, fits.items(), strict=True):
        axes.plot(steps, y, ".", color=GREY, ms=3)
        axes.plot(steps, closed, color=BLUE, lw=2, label="closed form")
        axes.plot(steps[::3], found[::3], "o", mfc="none", color=ORANGE, label="find_MAP")
        axes.set(title=name, xlabel="row")
    panels[0].legend()
for name, error in errors.items():
    page.claim(error < 1e-8, f"For {name}, the mode of the PyMC model is the closed form to {error:.0e}.")

page.text(
    "## What the point throws away\n\n"
    "The mode is one curve, with one peak. The posterior has many, and their peaks say how well that place is known. "
    "Here the true peak is at 45, and each table has 200 rows."
)
grid, peaks = pd.DataFrame({"age": np.linspace(20, 70, 101)}), []
for run in range(page.size(100, 8)):
    age = rng.uniform(18, 72, 200)
    wage = 100 - 0.04 * (age - 45) ** 2 + 15 * rng.standard_normal(200)
    fit = priorlens.fit(pd.DataFrame({"age": age}), wage, "additive", seed=run)
    draws = np.array([fit.difference("age", 45, each, draws=True) for each in grid["age"]])
    point = fit.predict(grid)["map"].to_numpy()
    peaks.append([grid["age"][point.argmax()], *np.quantile(grid["age"][draws.argmax(axis=0)], [0.05, 0.95])])
at_mode, lower, upper = np.transpose(peaks)
title = f"The mode peaks at {at_mode[-1]:.0f}, and the posterior anywhere from {lower[-1]:.0f} to {upper[-1]:.0f}"
with page.figure("peak", title, 3.2) as axes:
    band = fit.partial_dependence("age", grid["age"])
    axes.plot(age, wage, ".", color=GREY, ms=3)
    axes.fill_between(band.index, band["lower"], band["upper"], color=BLUE, alpha=0.2, lw=0, label="90% interval")
    axes.plot(grid["age"], point, color=ORANGE, lw=2, label="mode")
    axes.axvspan(lower[-1], upper[-1], color=GREY, alpha=0.15, lw=0, label="90% interval of the peak")
    axes.set(xlabel="age", ylabel="wage")
    axes.legend(loc="lower center", ncols=3)
check = fit.verify()
page.claim(check.agrees, f"The additive fit's mode is generalised Ridge: find_MAP agrees to {check.max_error:.0e}.")
covered = np.mean((lower <= 45) & (upper >= 45))
page.claim(
    covered >= (0.7 if page.quick else 0.85),
    f"Over {len(peaks)} tables the mode's peak is off by {np.mean(np.abs(at_mode - 45)):.1f} years on average, and "
    f"does not say so. The posterior's 90% interval for it covers the truth in {covered:.0%}.",
)
page.finish()
