"""`study` with no option on 60 real tables, beside its peers.

Each result is kept in build/corpus, so a run that was stopped goes on. Delete a method's folder to measure it again.
"""

import json
import os
import shutil
import subprocess
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

import priorlens
from common import Row
from corpus_peers import PEERS
from corpus_tables import Table, listing, load, split, with_noise
from priorlens.findings import choice
from priorlens.fitting.training import fit_dataset

RESULTS = Path(__file__).resolve().parent.parent / "build" / "corpus"
SPLITS, AMES_SPLITS, LARGE = 3, 5, 150


def measure_peer(method: str, name: str, number: int) -> dict:
    train, test = split(load(name), number)
    start = time.process_time()
    try:
        predicted = PEERS[method](train, test)
    except subprocess.SubprocessError:
        return {"error": np.nan}
    return {"error": _error(test.y, predicted), "seconds": time.process_time() - start}


def measure_study(name: str, number: int) -> dict:
    """`seconds` are those of the whole study, and `fit_seconds` those of its one converged additive fit."""
    table = load(name)
    (train, test), fits = split(table, number), []
    with patch.object(choice, "fit_dataset", partial(_timed_fit, fits)):
        start = time.process_time()
        study = priorlens.study(train.x, train.y, cores=1)
        drivers, seconds = study.drivers, time.process_time() - start
    # A fit that saw no missing number has no model of one.
    never_missing = train.x.columns[train.x.notna().all()]
    predicted = study.best.predict(test.x.fillna(train.x[never_missing].median(numeric_only=True)))
    found = {"error": _error(test.y, predicted["mean"]), "seconds": seconds, "fit_seconds": fits[-1]}
    found |= {"likelihood": study.best.likelihood, "converged": study.best.converged, "drivers": drivers}
    if not study.best.settings.likelihood.discrete and table.y.nunique() > 15:
        third = (3 * (predicted["mean"].rank(method="first") - 0.5) / len(predicted)).astype(int)
        found["covered"] = (
            test.y.between(predicted["lower"], predicted["upper"])
            .groupby(third)
            .agg(["sum", "size"])
            .to_numpy()
            .tolist()
        )
    return found


def _timed_fit(seconds: list[float], *arguments):
    start = time.process_time()
    fit = fit_dataset(*arguments)
    seconds.append(time.process_time() - start)
    return fit


def measure_noise(name: str, number: int) -> dict:
    train, _ = split(with_noise(load(name), number), number)
    return {"drivers": priorlens.study(train.x, train.y, "ridge", cores=1).drivers}


def measure_ames(name: str, number: int) -> dict:
    path = Path(os.environ["PRIORLENS_REFERENCE_DATA"], "as-saved", "ames.csv")
    houses = pd.read_csv(path, keep_default_na=False, na_values=["NA", ""])
    train, test = split(Table(name, houses.drop(columns="SalePrice"), houses["SalePrice"], "", False, []), number)
    best = priorlens.study(train.x, train.y, "additive", cores=1).best
    lasso = priorlens.fit(train.x, train.y, missing="auto", draws=250, max_thin=1, cores=1)
    return {"ratio": np.divide(*(_error(test.y, fit.predict(test.x)["mean"]) for fit in (best, lasso)))}


def _error(y, predicted) -> float:
    """The RMSE or, for two classes, the root of the Brier score."""
    return float(np.sqrt(np.mean((y - predicted) ** 2)))


def kept(method: str, name: str, number: int) -> dict:
    path = RESULTS / method / f"{name}-{number}.json"
    if not path.exists():
        own = {"priorlens": measure_study, "noise": measure_noise, "ames": measure_ames}
        measure = own.get(method, partial(measure_peer, method))
        with warnings.catch_warnings(action="ignore"):
            found = measure(name, number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return {"method": method, "table": name, "split": number} | json.loads(path.read_text())


def _compile() -> None:
    """So that no table's time includes it."""
    x = np.random.default_rng(0).standard_normal((60, 3))
    for y in (x[:, 0] > 0, np.rint(np.exp(x[:, 0] + x[:, 1]) + 1)):
        with warnings.catch_warnings(action="ignore"):
            priorlens.study(x[:, 1:], y, max_thin=1)


def results(splits: dict[str, int]) -> pd.DataFrame:
    """A row for each method, table and split, given how many splits each method has."""
    _compile()
    jobs = [
        (method, name, k)
        for method, count in splits.items()
        for k in range(count)
        for name in (["Ames"] if method == "ames" else listing().index)
    ]
    with parallel_config("loky", inner_max_num_threads=1, initializer=_compile):
        return pd.DataFrame(Parallel(2, batch_size=1)(delayed(kept)(*job) for job in jobs))


def errors() -> Iterator[Row]:
    """Default EBM takes most of an hour a split, so it has only the first."""
    splits = {"priorlens": SPLITS} | dict.fromkeys(PEERS, SPLITS) | {"EBM": 1}
    if not shutil.which("Rscript"):
        del splits["mgcv"]
    found = results(splits).set_index(["method", "table", "split"])
    is_large = pd.Series({name: len(load(name).y) >= LARGE for name in listing().index})
    for method in splits:
        logs = np.log(found["error"][method] / found["error"]["LassoCV"]).dropna()
        by_table = np.exp(logs.groupby("table").mean())
        worst = by_table[is_large[by_table.index]]
        seconds = found["fit_seconds" if method == "priorlens" else "seconds"][method]
        yield {
            "method": method,
            "error": f"{geometric_mean(by_table):.3f}" if splits[method] > 1 else "",
            "error, first split": f"{np.exp(logs[:, 0].mean()):.3f}",
            f"worst table of {LARGE} rows or more": ""
            if method == "LassoCV"
            else f"{worst.max():.2f}, {worst.idxmax()}",
            "CPU seconds": "" if method == "mgcv" else f"{geometric_mean(seconds):.2g}",
        }


def findings() -> Iterator[Row]:
    found = results({"priorlens": SPLITS, "noise": 1, "ames": AMES_SPLITS})
    ours, noise, ames = (found[found["method"] == method] for method in ("priorlens", "noise", "ames"))
    obvious = [name in each.drivers for each in ours.itertuples() for name in listing()["obvious"][each.table].split()]
    fooled = [each.table for each in noise.itertuples() if any(name.startswith("noise_") for name in each.drivers)]
    covered, rows = np.sum(ours["covered"].dropna().tolist(), axis=0).T
    measures = {
        "obvious columns that are named": f"{np.mean(obvious):.0%}",
        "tables on which a column of noise is named": f"{len(fooled)}{': ' if fooled else ''}{', '.join(fooled)}",
        "90% intervals of continuous targets, in each third of the predictions": ", ".join(
            f"{each:.1%}" for each in covered / rows
        ),
        "fits that converged": f"{ours['converged'].sum()} of {len(ours)}",
        "CPU seconds of a whole study": f"{geometric_mean(ours['seconds']):.1f}; at most {ours['seconds'].max():.0f}",
        f"Ames: RMSE over the Lasso posterior's, on {AMES_SPLITS} splits": f"{geometric_mean(ames['ratio']):.2f}",
    }
    return ({"measure": name, "result": value} for name, value in measures.items())
