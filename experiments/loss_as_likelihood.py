r"""A loss is a likelihood

What has someone who picks squared error, cross-entropy or a robust loss assumed about the noise?

The posterior's mode minimises $-\sum_i \log p(y_i \mid \eta_i) - \log p(w)$. The second part is the penalty, and the
first is the loss. With the residual $r = y - \eta$, and constants dropped:

| noise | $-\log p$ | its usual name |
|---|---|---|
| Normal | $r^2/2\sigma^2$ | squared error |
| Bernoulli, with log odds $\eta$ | $\log(1 + e^{\eta}) - y\eta$ | cross-entropy |
| Student-t with $\nu = 1$ | $\log(1 + r^2/\sigma^2)$ | the Cauchy, or Lorentzian, loss |

The slope of the loss is a row's pull on the fit. Under squared error it grows without limit, because Normal noise finds
a large residual all but impossible. Under heavy tails it falls back to zero.
"""

import numpy as np
from scipy import stats
from scipy.optimize import least_squares
from sklearn.linear_model import LinearRegression
from statsmodels.api import Logit

import priorlens
from page import BLUE, GREEN, GREY, ORANGE, Page, short_fit

page = Page(__file__, __doc__)
rng = np.random.default_rng(0)
x = np.linspace(-2, 2, 40)[:, None]
y = 1 + 2 * x[:, 0] + rng.normal(size=40)
events = rng.logistic(size=40) < 2 * x[:, 0]


def mode(target: np.ndarray, **model: float | str) -> np.ndarray:
    """The slope and the intercept, under a flat prior."""
    return short_fit(x, target, "ridge", alpha=0, **model).summary()["map"].to_numpy()


def line(model: LinearRegression) -> np.ndarray:
    return np.append(model.coef_, model.intercept_)


robust = least_squares(lambda w: y - w[0] * x[:, 0] - w[1], [2, 1], loss="cauchy", ftol=None, xtol=1e-15, gtol=1e-13).x
gaps = {
    "squared error": mode(y) - line(LinearRegression().fit(x, y)),
    "cross-entropy": mode(events) - Logit(events, np.column_stack([x, np.ones(40)])).fit(disp=False).params,
    "the Cauchy loss": mode(y, likelihood="student-t", nu=1, sigma=1) - robust,
}

r = np.linspace(-6, 6, 401)
with page.figure("losses", "Each loss is minus the log of a density, and its slope is a row's pull", 2.9, 1, 3) as axes:
    for label, density, colour in (
        ("Normal", stats.norm.pdf(r), BLUE),
        ("Student-t", stats.t.pdf(r, 1), ORANGE),
        ("Bernoulli", stats.logistic.cdf(-r), GREEN),
    ):
        loss = np.log(density.max() / density)
        for each, values in zip(axes, (density, loss, np.gradient(loss, r)), strict=True):
            each.plot(r, values, color=colour, label=label)
    for each, title in zip(axes, ("Likelihood", "Loss", "Pull"), strict=True):
        each.set(title=title, xlabel="residual, or log odds against y")
    axes[0].legend(loc="upper right")
    axes[1].set_ylim(0, 8)
    axes[2].set_ylim(-3, 3)

errors, slopes = np.append(0, np.geomspace(1, 100, page.size(20, 4))), {"normal": [], "student-t": []}
for error in errors:
    for likelihood, found in slopes.items():
        fit = priorlens.fit(x, y - error * (x[:, 0] == 2), "ridge", likelihood=likelihood)
        found.append(fit.summary().loc["x0", ["lower", "mean", "upper"]].to_numpy())
normal, student = (np.array(found) for found in slopes.values())
with page.figure("outlier", "One bad row of 40 drags the Normal fit away, and is let go by the Student-t", 3.2) as axes:
    for label, found, colour in (("Normal", normal, BLUE), ("Student-t", student, ORANGE)):
        axes.fill_between(errors, found[:, 0], found[:, 2], color=colour, alpha=0.2, lw=0)
        axes.plot(errors, found[:, 1], color=colour, label=label)
    axes.axhline(2, color=GREY, lw=0.8, ls="--", label="the truth")
    axes.set(xlabel="the error in the last row, in sds of the noise", ylabel="slope, and its 90% interval")
    axes.legend(loc="lower left")

for name, gap in gaps.items():
    page.claim(np.abs(gap).max() < 1e-6, f"The mode is another tool's minimiser of {name}, to {np.abs(gap).max():.0e}.")
page.claim(
    abs(normal[-1, 1] - normal[0, 1]) > 10 * abs(student[-1, 1] - student[0, 1]),
    f"An error of 100 sds moves the Normal slope from {normal[0, 1]:.2f} to {normal[-1, 1]:.2f}, and the Student-t's "
    f"from {student[0, 1]:.2f} to {student[-1, 1]:.2f}.",
)
widths = np.ptp(student[0]) / np.ptp(normal[0])
page.claim(
    widths < 1.2, f"The insurance is cheap: on the clean rows the Student-t's interval is {widths:.2f} times as wide."
)
page.finish()
