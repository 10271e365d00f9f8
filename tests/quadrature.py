"""The posterior of one or two coefficients, summed over a grid. It is written from the model's definition."""

import numpy as np
from scipy.special import exp1, logsumexp, softmax

# The grid is finest near zero, where a narrow prior puts its mass. Its cells' midpoints avoid zero itself.
EDGES = 1e-5 * np.sinh(np.linspace(-14.2, 14.2, 301))
POINTS, CELLS = 1e-5 * np.sinh(np.linspace(-14.2, 14.2, 601)[1::2]), np.diff(EDGES)
L1_RATIO = 0.4


def log_prior(prior, width, learned):
    """At each of POINTS. The elastic net's constant is summed on a grid too."""
    if prior == "horseshoe":
        m = POINTS**2 / (2 * width**2)
        return np.log(
            np.where(m < 500, np.exp(np.minimum(m, 500)) * exp1(m), (1 - 1 / m) / m) / np.sqrt(2 * np.pi**3) / width
        )
    if prior == "ridge":
        return -(POINTS**2) / (2 * width**2) - np.log(np.sqrt(2 * np.pi) * width)
    if prior == "lasso":
        return -np.abs(POINTS) / width - np.log(2 * width)
    assert prior == "elastic-net", f"no density is written for {prior}"
    log_w = np.linspace(-25, 12, 800)
    unit = width if learned else 1.0
    energy = [(L1_RATIO * np.abs(w) + (1 - L1_RATIO) * w**2 / (2 * unit)) / width for w in (POINTS, np.exp(log_w))]
    return -energy[0] - logsumexp(log_w - energy[1]) - np.log(2 * (log_w[1] - log_w[0]))


def on_grid(x, y, prior, alpha=None, scale=None, sigma=None):
    """The log evidence; and the posterior means of w, |w| and w² (standardised), log sigma and log tau."""
    n, p = x.shape
    z, centred = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    w = np.stack(np.meshgrid(*[POINTS] * p, indexing="ij"), -1)
    rss = np.sum((centred - w @ z.T) ** 2, axis=-1)
    sigmas = np.array([sigma]) if sigma else np.geomspace(0.3, 8, 25)
    tau_0 = min(p**-0.5, n / 10 / (p - n / 10) / np.sqrt(n)) if prior == "horseshoe" and p > n / 10 else p**-0.5
    log_mass, moments = [], []
    for s in sigmas:
        taus = np.array([scale]) if scale else np.geomspace(2e-4, 300, 34)
        if alpha:
            taus = np.array([alpha**-0.5 if prior == "ridge" else s / (n * alpha)])
        likelihood = np.exp((rss.min() - rss) / (2 * s**2))
        outside = -rss.min() / (2 * s**2) - (n - 1) * np.log(np.sqrt(2 * np.pi) * s) - np.log(n) / 2
        outside += sum(np.log(np.log(grid[1] / grid[0])) for grid in (sigmas, taus) if len(grid) > 1)
        for tau in taus:
            each = np.exp(log_prior(prior, s * tau, len(taus) > 1)) * CELLS
            margins = np.array(
                [likelihood * each] if p == 1 else [each * (likelihood @ each), each * (each @ likelihood)]
            )
            total = margins[0].sum() + 1e-300
            cauchy = 2 / np.pi / (tau / tau_0 + tau_0 / tau) if len(taus) > 1 else 1.0
            log_mass.append(outside + np.log(total * cauchy))
            means = np.array([POINTS, np.abs(POINTS), POINTS**2]) @ margins.T / total
            moments.append([*means.ravel(), np.log(s), np.log(tau)])
    return logsumexp(log_mass), softmax(log_mass) @ np.array(moments)
