"""What one would write without priorlens: find_MAP and sample, for both priors, on the diabetes data."""

import numpy as np
import pymc as pm
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

x, y = load_diabetes(scaled=False, return_X_y=True)
for family in (pm.Normal, pm.Laplace):
    with pm.Model():
        sigma = pm.math.exp(pm.Flat("log_sigma", initval=np.log(y.std())))
        w = family("w", 0, sigma * pm.HalfCauchy("scale", 10**-0.5), shape=10)
        pm.Normal("y", pm.Flat("intercept", initval=y.mean()) + scale(x) @ w, sigma, observed=y)
        pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False)
        pm.sample(chains=4, random_seed=0, progressbar=False)
