r"""Maximum likelihood is least squares

Why do we square the errors, and what does a prior that says nothing add?

With Normal noise, the log likelihood is the residual sum of squares upside down:

$$\log p(y \mid w, \sigma) = -\frac{\mathrm{RSS}(w)}{2\sigma^2} - n \log \sigma + \text{constant}.$$

A flat prior multiplies it by a constant, so the posterior's mode is the least-squares fit too. With
$p(\sigma) \propto 1/\sigma$, each coefficient's posterior is the Student $t$ of the classical confidence interval.
"""

import numpy as np
from scipy import optimize, stats

import priorlens
from page import BLUE, GREY, INK, ORANGE, Page

page = Page(__file__, __doc__)
rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 12)
y = 1 + 0.5 * x + rng.normal(size=12)

line = stats.linregress(x, y)
likeliest = optimize.minimize(
    lambda v: -stats.norm.logpdf(y, v[1] + v[0] * x, np.exp(v[2])).sum(), np.zeros(3), tol=1e-9
).x
fit = priorlens.fit(x, y, alpha=0, draws=10_000)
answers = np.array([[line.slope, line.intercept], likeliest[:2], fit.verify().pymc])
classical = stats.t(len(x) - 2, line.slope, line.stderr)
slopes = fit.coef_draws[:, 0]

with page.figure("same_line", "Three routes to one line, and the posterior around it", 3.2, 1, 2) as (left, right):
    ends = np.array([0, 10])
    draws = fit.posterior.intercept.ravel()[:60] + ends[:, None] * slopes[:60]
    left.plot(ends, draws, color=BLUE, lw=0.5, alpha=0.3)
    left.vlines(x, y, line.intercept + line.slope * x, color=GREY, lw=1)
    left.plot(x, y, "o", color=INK, ms=4)
    left.plot(ends, line.intercept + line.slope * ends, color=ORANGE, lw=2)
    left.set(xlabel="x", ylabel="y", title="The least-squares line, and 60 posterior draws")
    grid = np.linspace(*classical.interval(0.998), 200)
    right.hist(slopes, grid[::3], density=True, color=BLUE, alpha=0.4, label="posterior")
    right.plot(grid, classical.pdf(grid), color=INK, label="Student t")
    right.set(xlabel="slope", ylabel="density", title="The slope")
    right.legend()

gap = np.ptp(answers, axis=0).max()
page.claim(
    gap < 1e-5,
    f"Least squares, numerical maximum likelihood and PyMC's MAP give the slope {line.slope:.4f}, "
    f"and differ by at most {gap:.0e}.",
)
low, high = classical.interval(0.9)
inside = np.mean((low < slopes) & (slopes < high))
page.claim(
    abs(inside - 0.9) < 4 * np.sqrt(0.09 / len(slopes)),
    f"The classical 90% interval, {low:.3f} to {high:.3f}, holds {inside:.1%} of the posterior's draws.",
)
page.finish()
