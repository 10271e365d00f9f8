"""Write the saved fits that later releases must open: `python write_fits.py FOLDER`, with the release installed.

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
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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


def by_the_command():
    """Its encoding remembers a unit, a decimal comma and a spelling of missing."""
    table = X.assign(rate=[f"{100 * rate:.0f}%" for rate in X["rate"]], price=Y.round(2), flat=1)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/homes.csv", sep=";", decimal=",", index=False)
        options = "--target price --prior lasso --missing=-99 --draws 30 --chains 2 --out ."
        subprocess.run([sys.executable, "-m", "priorlens", "fit", "homes.csv", *options.split()], cwd=folder)
        return priorlens.load(f"{folder}/lasso.nc")


def fits():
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


def account(fit):
    """All that the manual lets a user ask of a saved fit, as plain data."""
    rows = X[list(NUMERIC if len(fit.terms) == 2 else X)][:6]
    tables = {"summary": fit.summary(), "contrasts": fit.contrasts(), "predict": fit.predict(rows, 0.8)}
    said = {name: {str(key): row for key, row in table.to_dict("index").items()} for name, table in tables.items()}
    said |= {name: getattr(fit, name) for name in ("prior", "alpha", "sigma", "scale", "converged", "left_out")}
    said["notes"] = list(fit.notes)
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, fit in fits().items():
        path = Path(sys.argv[1], f"{name}.nc")
        if not path.exists():
            said = json.dumps(account(priorlens.load(fit.save(path))), ensure_ascii=False)
            path.with_suffix(".json").write_text(said + "\n", encoding="utf-8")
