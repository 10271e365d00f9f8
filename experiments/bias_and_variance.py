r"""Bias and variance

Where does test error come from, and what does a penalty trade for what?

Over training sets, at a new point,

$$E(y - \hat f)^2 = \underbrace{(f - E\hat f)^2}_{\text{bias}^2} +
\underbrace{E(\hat f - E\hat f)^2}_{\text{variance}} + \sigma^2.$$

Flexibility lowers the first term and raises the second. Each training set here is 25 noisy points on $\sin 2\pi x$.
Penalised fits use 12 Gaussian bumps. "Posterior mean" is that of the Laplace prior whose mode is the Lasso.
"""

import warnings

import numpy as np
from sklearn.linear_model import LassoLars, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import priorlens
from page import BLUE, GREEN, GREY, INK, ORANGE, Page
from sine import NOISE, truth

page = Page(__file__, __doc__)
# Bias and variance average over many fits, so each needs only a short chain.
warnings.filterwarnings("ignore", "Sampling did not converge")


def bumps(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-(((x - np.linspace(0, 1, 12)) / 0.08) ** 2) / 2))


def polynomial(degree: float) -> object:
    basis = FunctionTransformer(np.polynomial.legendre.legvander, kw_args={"deg": int(degree)})
    return make_pipeline(FunctionTransformer(lambda x: 2 * x[:, 0] - 1), basis, LinearRegression(fit_intercept=False))


def on_bumps(model: object) -> object:
    return make_pipeline(FunctionTransformer(bumps), model)


def one_in_each_stratum(rng: np.random.Generator, n: int) -> np.ndarray:
    return ((np.arange(n) + rng.uniform(size=n)) / n)[:, None]


points, repeats = page.size(12, 3), page.size(200, 12)
short = {"standardize": False, "draws": 500, "chains": 1, "max_thin": 1}
families = {
    "least squares": (np.linspace(0, 11, points).round(), polynomial),
    "Ridge": (np.geomspace(100, 1e-3, points), lambda alpha: on_bumps(Ridge(alpha))),
    "Lasso": (np.geomspace(0.2, 1e-4, points), lambda alpha: on_bumps(LassoLars(alpha))),
    "posterior mean": (
        np.geomspace(0.2, 1e-4, points),
        lambda alpha: on_bumps(priorlens.BayesianRegressor(alpha=alpha, **short)),
    ),
}
results = {
    name: [
        priorlens.bias_variance(make(value), truth, one_in_each_stratum, n=25, noise=NOISE, repeats=repeats)
        for value in values
    ]
    for name, (values, make) in families.items()
}
best = {name: int(np.argmin([each.total for each in found])) for name, found in results.items()}

with page.figure(
    "trade", "Bias falls and variance rises; their sum, with the noise, is the test error", 5.2, 2, 2, sharey=True
) as axes:
    for each, (name, found) in zip(axes.ravel(), results.items(), strict=True):
        values = families[name][0]
        for part, colour, label in (
            ("bias2", BLUE, "bias²"),
            ("variance", ORANGE, "variance"),
            ("total", INK, "sum, with noise"),
        ):
            each.plot(values, [getattr(one, part) for one in found], color=colour, label=label)
        each.errorbar(
            values,
            [one.test_error for one in found],
            [2 * one.test_error_se for one in found],
            fmt="o",
            color=GREY,
            ms=3,
            label="measured test error",
        )
        each.set(title=name, xlabel="degree", ylim=(0, 0.3))
        if name != "least squares":
            each.set(xscale="log", xlabel="alpha (weaker to the right)", xlim=(1.3 * values[0], values[-1] / 1.3))
    axes[0, 0].legend()
    axes[0, 0].set_ylabel("squared error")

with page.figure(
    "curves", "Twenty fits each: too stiff, best and too free", 6.4, 4, 3, sharex=True, sharey=True
) as axes:
    for row, (name, found) in zip(axes, results.items(), strict=True):
        for each, index in zip(row, (min(1, best[name] - 1), best[name], -1), strict=True):
            order = np.argsort(found[index].inputs[:, 0])[::10]
            x = found[index].inputs[order, 0]
            each.plot(x, found[index].predictions[:20, order].T, color=ORANGE, lw=0.5, alpha=0.5)
            each.plot(x, truth(x), color=GREEN, lw=1.5)
            each.set(
                title=f"{name}, {'degree' if name == 'least squares' else 'alpha'} {families[name][0][index]:.2g}",
                ylim=(-1.8, 1.8),
            )

every = [one for found in results.values() for one in found]
worst = max(
    abs(one.total - one.test_error) / np.linalg.norm([one.bias2_se, one.variance_se, one.test_error_se])
    for one in every
)
page.claim(
    worst < 4,
    f"In all {len(every)} models, bias² + variance + noise is within {worst:.1f} standard errors of the separately "
    "measured test error.",
)
for name, found in results.items():
    stiff, free, top = found[0], found[-1], found[best[name]]
    page.claim(
        stiff.bias2 > free.bias2 and stiff.variance < free.variance,
        f"{name[0].upper()}{name[1:]}: from stiffest to freest, bias² goes from {stiff.bias2:.3f} to "
        f"{abs(free.bias2):.3f}, and variance from {stiff.variance:.3f} to {free.variance:.3f}. "
        f"The least test error is {top.total:.3f}.",
    )
page.finish()
