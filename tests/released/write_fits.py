"""Write the saved fits that later releases must open: `python write_fits.py format_N`, with the release installed.

Beside each NAME.nc goes NAME.json, with what that release said of it. Files already written are never rewritten.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import priorlens

FEW = {"draws": 30, "chains": 2}
ROW = np.arange(48)
X = pd.DataFrame(
    {
        "area": 90 + 40 * np.sin(1.7 * ROW),
        "rate": (4 + ROW * 7 % 11) / 100,
        "district": np.array(["north", "south", "Süd-West", "north"])[ROW % 4],
        "garage": np.array(["no", "yes", "yes"])[ROW % 3],
    }
)
Y = (2 * X["area"] - 900 * X["rate"] + 25 * (X["district"] == "south") + 12 * np.cos(ROW**2)).rename("price")
NUMERIC = X[["area", "rate"]]
SOLD = pd.Series(np.where(Y + 90 * np.sin(ROW**3) > Y.median(), "yes", "no"), name="sold")
YEARS = 1.0 + ROW % 5
VISITS = pd.Series(np.rint(YEARS * np.exp(X["area"] / 90 + 0.5 * np.cos(ROW**2))), name="visits")
# With the columns that serve as a group and an offset.
WHOLE = X.assign(agent=np.array(list("abcdefgh"))[ROW // 3 % 8], log_years=np.log(YEARS))
GAPPY = X.assign(area=X["area"].mask(ROW % 5 == 1), district=X["district"].mask(ROW % 7 == 2))


def by_the_command(saved="lasso.nc"):
    """Its encoding remembers a unit, a decimal comma and a spelling of missing."""
    table = X.assign(rate=[f"{100 * rate:.0f}%" for rate in X["rate"]], price=Y.round(2), flat=1)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/homes.csv", sep=";", decimal=",", index=False)
        options = "--target price --prior lasso --missing=-99 --draws 30 --chains 2 --out ."
        subprocess.run([sys.executable, "-m", "priorlens", "fit", "homes.csv", *options.split()], cwd=folder)
        return priorlens.load(f"{folder}/{saved}")


def format_1():
    pipeline = make_pipeline(StandardScaler(), Lasso(3.0)).fit(NUMERIC, Y)
    return {
        "ridge": priorlens.fit(X, Y, "ridge", draws=100).verified(),
        "lasso": priorlens.fit(X, Y, "lasso", **FEW).verified(),
        "elastic_net": priorlens.fit(X, Y, "elastic-net", l1_ratio=0.8, **FEW).verified(),
        "horseshoe": priorlens.fit(X, Y, "horseshoe", relevant=2, **FEW),
        "weights": priorlens.fit(X, Y, "lasso", weights=1 + ROW % 5, unpenalized=["area"], **FEW),
        "fixed_alpha": priorlens.fit(X, Y, "ridge", alpha=4.0, sigma=9.0, **FEW),
        "least_squares": priorlens.fit(NUMERIC.to_numpy(), Y.to_numpy(), alpha=0, intercept=False, **FEW),
        "no_intercept": priorlens.fit(X, Y, "ridge", intercept=False, **FEW),
        "no_noise": priorlens.fit(NUMERIC, NUMERIC @ [2.0, 5.0], **FEW),
        "scikit_learn": priorlens.from_sklearn(pipeline, NUMERIC, Y, **FEW),
        "command": by_the_command(),
    }


def format_2():
    grouped, exposed = WHOLE.drop(columns="log_years"), WHOLE.drop(columns="agent")
    by_column = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["area", "rate"]), (OneHotEncoder(), ["district", "garage"])
    )
    one_hot = make_pipeline(by_column, Ridge(2.0)).fit(GAPPY, Y)
    logged = TransformedTargetRegressor(Ridge(0.01), func=np.log1p, inverse_func=np.expm1).fit(NUMERIC, Y + 99)
    rates = PoissonRegressor(alpha=0.01, solver="newton-cholesky").fit(NUMERIC, VISITS / YEARS, sample_weight=YEARS)
    balanced = LogisticRegression(class_weight={"no": 1, "yes": 3}, solver="newton-cholesky").fit(NUMERIC, SOLD)
    return {
        "normal": priorlens.fit(X, Y, "lasso", precisions=YEARS, **FEW).verified(),
        "log_normal": priorlens.fit(X, Y + 99, "ridge", likelihood="log-normal", **FEW).verified(),
        "student_t": priorlens.fit(X, Y, "lasso", likelihood="student-t", **FEW).verified(),
        "logistic": priorlens.fit(X, SOLD, "elastic-net", event="no", **FEW).verified(),
        "poisson": priorlens.fit(exposed, VISITS, "lasso", likelihood="poisson", offset="log_years", **FEW).verified(),
        "negative_binomial": priorlens.fit(X, VISITS, "horseshoe", likelihood="negative-binomial", **FEW),
        "group": priorlens.fit(grouped, Y, "ridge", group="agent", **FEW).verified(),
        "group_of_counts": priorlens.fit(grouped, VISITS, "ridge", likelihood="poisson", group="agent", **FEW),
        "ordered": priorlens.fit(X, Y, "lasso", ordered=True, **FEW).verified(),
        "filled": priorlens.fit(GAPPY, Y, "ridge", missing="fill", **FEW).verified(),
        "filled_logistic": priorlens.fit(GAPPY, SOLD, "ridge", missing="fill", **FEW),
        "spike_slab": priorlens.fit(X, Y, "spike-slab", **FEW),
        "nuts": priorlens.fit(X, Y, "ridge", sampler="nuts", **FEW),
        "fractional_weights": priorlens.fit(X, Y, "ridge", alpha=3.0, weights=YEARS / 2, **FEW),
        "one_hot": priorlens.from_sklearn(one_hot, GAPPY, Y, **FEW),
        "logged_target": priorlens.from_sklearn(logged, NUMERIC, Y + 99, **FEW),
        "rates": priorlens.from_sklearn(rates, NUMERIC, VISITS / YEARS, weights=YEARS, **FEW),
        "class_weights": priorlens.from_sklearn(balanced, NUMERIC, SOLD, **FEW),
        "best": by_the_command("best.nc"),
    }


def account(fit, version):
    """All that the manual of that format's release lets a user ask of a saved fit, as plain data."""
    rows = (NUMERIC if len(fit.terms) == 2 else WHOLE)[:6]
    tables = {"summary": fit.summary(), "contrasts": fit.contrasts(), "predict": fit.predict(rows, 0.8)}
    if version > 1:
        tables |= added_tables(fit)
    said = {name: {str(key): row for key, row in table.to_dict("index").items()} for name, table in tables.items()}
    said |= {name: getattr(fit, name) for name in ("prior", "alpha", "sigma", "scale", "converged", "left_out")}
    said["notes"] = list(fit.notes)
    if version > 1:
        said |= {name: getattr(fit, name) for name in ("likelihood", "event", "group", "ordered", "l1_ratio")}
        said["credible_sets"] = fit.credible_sets() if fit.prior == "spike-slab" else None
    said["draws"] = {name: float(values.std()) for name, values in fit.idata.posterior.data_vars.items()}
    if fit.has_mode:
        said["alpha_draws"] = fit.alpha_draws[:3].tolist()
    if fit.origin:
        fields = ("distance", "duality_gap", "lower", "upper", "supported")
        said["origin"] = {"text": str(fit.origin), **{name: getattr(fit.origin, name) for name in fields}}
    if fit.check:
        check = fit.verify()
        said["check"] = {name: getattr(check, name) for name in ("agrees", "max_error", "duality_gap", "unique")}
        said["check"] |= {"pymc": check.pymc.to_dict(), "solver": check.solver.to_dict()}
    return said


def added_tables(fit):
    tables = {"effects": fit.effects(), "column_effects": fit.column_effects()}
    if fit.likelihood not in ("normal", "student-t"):
        tables["ratios"] = fit.ratios()
    if fit.group:
        tables["group_effects"] = fit.group_effects()
    if fit.prior == "spike-slab":
        tables["inclusion"] = fit.inclusion().to_frame()
    if any("missing" in term for term in fit.terms):
        tables["gaps"] = fit.predict(GAPPY[:10])
    if fit.likelihood == "normal" and len(fit.terms) > 2:
        tables["unseen"] = fit.predict(WHOLE[:2].assign(district="east", agent="z"), precisions=[1.0, 4.0])
    return tables


def version_of(folder):
    return int(folder.name.removeprefix("format_"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    version = version_of(folder := Path(sys.argv[1]))
    for name, fit in {1: format_1, 2: format_2}[version]().items():
        path = folder / f"{name}.nc"
        if not path.exists():
            said = json.dumps(account(priorlens.load(fit.save(path)), version), ensure_ascii=False)
            path.with_suffix(".json").write_text(said + "\n", encoding="utf-8")
