"""Saved fits: netCDF that ArviZ opens, with everything else in one JSON attribute. See docs/files.md."""

import io
import json
import math
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import pandas as pd

from priorlens.data.basis import Basis, Block, Feature
from priorlens.data.blocks import CYCLES
from priorlens.data.encoding import Column, Encoding
from priorlens.data.impute_numbers import CategoryModel, Correction, Imputer, Neighbourhood
from priorlens.distributions.prior import Prior
from priorlens.distributions.registry import LIKELIHOODS, dependence_of, prior_named
from priorlens.errors import InputError
from priorlens.fitting.extrapolation import EtaLimits, TrainingRange
from priorlens.fitting.result import Origin, Point, Result
from priorlens.fitting.settings import Settings
from priorlens.limits import LARGEST_VALUE
from priorlens.mode.verdict import Verification
from priorlens.numerics.design import Layout
from priorlens.numerics.term_priors import TermPriors
from priorlens.samplers.diagnostics import Diagnostics
from priorlens.samplers.posterior import Posterior, Sampling
from priorlens.samplers.sample_stats import in_arviz_schema
from priorlens.writing import write_file

FORMAT_VERSION = 3
DIMENSIONS = ("chain", "draw", "term")
DRAWN = ("coef", "intercept", "scale")
_SCALARS = ("target", "count", "weight", "precision", "precision_unit", "target_sd", "left_out")


def save(fit: Result, path: str | Path) -> Path:
    return write_file(path, to_bytes(fit))


def to_bytes(fit: Result) -> bytes:
    """Built in memory: HDF5 can crash the process when a disk fills, where a plain write only fails."""
    posterior, check = fit.posterior, fit.check
    prior = {"name": fit.prior, **asdict(fit.settings.prior)}
    likelihood = {"name": fit.likelihood, **asdict(fit.settings.likelihood)}
    encoding = asdict(fit.encoding)
    encoding["filling"] = encoding.pop("imputer")
    record = {
        "format_version": FORMAT_VERSION,
        "settings": {
            **vars(fit.settings),
            "prior": prior,
            "likelihood": likelihood,
            "sampling": asdict(fit.settings.sampling),
        },
        "layout": asdict(fit.layout),
        "encoding": encoding,
        "point": asdict(fit.point),
        "run": {
            "method": posterior.method,
            "thin": posterior.thin,
            "divergences": posterior.divergences,
            "column_error": posterior.column_error,
        },
        "judged": posterior.judged and posterior.judged._asdict(),
        "mixing": posterior.diagnostics._asdict(),
        "origin": fit.origin and asdict(fit.origin),
        "check": None if check is None else vars(check),
        **{name: getattr(fit, name) for name in (*_SCALARS, "term_sd", "training_range", "notes")},
        "rivals": fit.credible_set_terms,
        "basis": fit.basis and asdict(fit.basis),
    }
    content = io.BytesIO()
    # Not through xarray, which looks for a lock on the cluster whenever a Dask client is open.
    with h5netcdf.File(content, "w") as file:
        file.attrs["priorlens"] = json.dumps(_json_ready(record), allow_nan=False)
        group = file.create_group("posterior")
        group.dimensions = dict(zip(DIMENSIONS, posterior.coef.shape, strict=True))
        for name, size in zip(DIMENSIONS[:2], posterior.scale.shape, strict=True):
            group.create_variable(name, (name,), data=np.arange(size))
        group.create_variable("term", ("term",), h5py.string_dtype(), data=np.array(fit.terms, dtype=object))
        for name, values in ({name: getattr(posterior, name) for name in DRAWN} | posterior.parameters).items():
            group.create_variable(name, DIMENSIONS[: values.ndim], data=values, fletcher32=True)
        if posterior.stats:
            group = file.create_group("sample_stats")
            group.dimensions = dict(zip(DIMENSIONS[:2], posterior.scale.shape, strict=True))
            for name, values in posterior.stats.items():
                is_flag = values.dtype == bool  # which netCDF lacks, and xarray restores from this attribute
                stored = group.create_variable(name, DIMENSIONS[:2], data=values.astype("i1") if is_flag else values)
                stored.attrs.update({"dtype": "bool"} if is_flag else {})
        if posterior.latent is not None:
            group, names = file.create_group("latent"), ("chain", "kept_draw", "level")
            group.dimensions = dict(zip(names, posterior.latent.shape, strict=True))
            group.create_variable("latent", names, data=posterior.latent, fletcher32=True)
        if posterior.blocks is not None:
            group, names = file.create_group("blocks"), ("chain", "draw", "block_or_kind")
            group.dimensions = dict(zip(names, posterior.blocks.shape, strict=True))
            group.create_variable("blocks", names, data=posterior.blocks, fletcher32=True)
    return content.getvalue()


def load(path: str | Path) -> Result:
    """Reopen a saved fit. It gives the same summary and predictions as the one that was saved."""
    if not Path(path).is_file():
        raise InputError(f'There is no file "{path}".')
    try:
        with h5py.File(path) as file:
            text = file.attrs.get("priorlens")
            draws = {} if text is None else {name: values[...] for name, values in file["posterior"].items()}
            draws |= {name: file[name][name][...] if name in file else None for name in ("latent", "blocks")}
            stats = file.get("sample_stats", {}).items()
            draws["stats"] = {
                name: each[...].astype(bool if "dtype" in each.attrs else each.dtype)
                for name, each in stats
                if each.ndim == 2
            } or None
            draws["stats"] = draws["stats"] and in_arviz_schema(draws["stats"])
    except (OSError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(f'"{path}" is not a saved fit, or it is truncated or damaged.') from error
    if text is None:
        raise InputError(f'"{path}" is a netCDF file, but not a fit saved by priorlens.')
    try:
        record = json.loads(text)
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f'"{path}" has format version {record["format_version"]}, and this priorlens reads up to '
                f"{FORMAT_VERSION}. Upgrade priorlens."
            )
        return _from_record(_upgraded(record), draws)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f'"{path}" is a saved fit, but it is damaged or incomplete.') from error


def _from_record(record: dict[str, Any], draws: dict[str, Any]) -> Result:
    settings, layout, point, coded = (record[name] for name in ("settings", "layout", "point", "encoding"))
    encoding, basis = _encoding(coded), record.get("basis") and _basis(**record["basis"])
    terms = basis.terms if basis else encoding.terms
    if not len(terms) == len(point["coef"]) == draws["coef"].shape[-1]:
        raise ValueError("the draws and the encoding have different terms")
    likelihood = LIKELIHOODS[settings["likelihood"].pop("name")](**settings["likelihood"])
    kind = dependence_of(encoding)
    aux_params = {name: draws[name] for name in (*likelihood.parameters, *([kind.parameter] if kind else []))}
    if (kind is None) != (draws["latent"] is None):
        raise ValueError("the draws of what is latent are missing")
    point["latent"] = point["latent"] and np.array(point["latent"], dtype=float)
    check = record["check"]
    if check is not None:
        index = [*terms, encoding.intercept_label][: len(check["pymc"])]
        answers = {name: pd.Series(np.array(check[name], dtype=float), index, name=name) for name in ("pymc", "solver")}
        names = {name: tuple(check[name]) for name in ("undetermined", "ill_conditioned")}
        check = _with_floats(Verification, {**check, **answers, **names})
    origin = record["origin"]
    origin = origin and _with_floats(Origin, {**origin, "sentences": tuple(origin["sentences"])})
    return Result(
        settings=Settings(
            **{
                **settings,
                "prior": _prior(**settings["prior"]),
                "likelihood": likelihood,
                "sampling": Sampling(**settings["sampling"]),
            }
        ),
        layout=_layout(**layout),
        encoding=encoding,
        point=_with_floats(Point, {**point, "coef": np.array(point["coef"], dtype=float)}),
        posterior=Posterior(
            **{name: draws[name] for name in (*DRAWN, "latent", "stats", "blocks")},
            parameters=aux_params,
            known_diagnostics=_diagnostics(record["mixing"]),
            judged=record.get("judged") and _diagnostics(record["judged"]),
            **record["run"],
        ),
        term_sd=np.array(record["term_sd"], dtype=float),
        training_range=_training_range(*record["training_range"]),
        notes=tuple(record["notes"]),
        credible_set_terms=tuple(map(tuple, record["rivals"])),
        basis=basis,
        check=check,
        origin=origin,
        **{name: record[name] for name in _SCALARS},
    )


def _layout(
    penalised: list[bool], scales: Any, factors: Any = None, priors: Any = ((), (), (), ()), **others: Any
) -> Layout:
    scales, factors = (each and np.array(each, float) for each in (scales, factors))
    own = TermPriors._make(np.array(*each) for each in zip(priors, (np.intp, float, float, bool), strict=True))
    return Layout(np.array(penalised, bool), scales=scales, factors=factors, priors=own, **others)


def _diagnostics(stored: dict[str, list[float | None]]) -> Diagnostics:
    return Diagnostics(**{name: np.array(values, dtype=float) for name, values in stored.items()})


def _encoding(coded: dict[str, Any]) -> Encoding:
    def column(each: dict[str, Any]) -> Column:
        return Column(
            **{
                **each,
                "levels": tuple(each["levels"]),
                "shares": tuple(each["shares"]),
                "rows": tuple(each.get("rows", ())),
                "category": each.get("category") and column(each["category"]),
            }
        )

    columns = tuple(map(column, coded["columns"]))
    coded["group"] = coded["group"] and column(coded["group"])
    if imputer := coded.pop("filling"):
        models = tuple(Neighbourhood(*map(np.array, each)) for each in imputer["models"])
        corrections = (
            Correction(term, np.array(centre), np.array(slopes), share)
            for term, centre, slopes, share in imputer["corrections"]
        )
        categories = (CategoryModel._make([*map(np.array, each[:-1]), each[-1]]) for each in imputer["categories"])
        imputer = Imputer(
            models, tuple(corrections), tuple(imputer["effects"]), tuple(categories), imputer["link"], imputer["noise"]
        )
    return Encoding(
        **{**coded, "columns": columns, "imputer": imputer, **{k: tuple(coded[k]) for k in ("inputs", "missing")}}
    )


def _basis(blocks: list[dict[str, Any]], inputs: list[int], lowest: list[Any], highest: list[Any]) -> Basis:
    def feature(each: dict[str, Any]) -> Feature:
        if each["cycle"] and each["cycle"] not in CYCLES:
            raise ValueError("an unknown part of a date")
        arrays: dict[str, Any] = {
            name: np.array(each[name], float) for name in ("knots", "heights", "mixing") if each[name] is not None
        }
        return Feature(**each | arrays)

    found = tuple(
        Block(each["kind"], tuple(each["columns"]), tuple(each["terms"]), tuple(map(feature, each["factors"])))
        for each in blocks
    )
    return Basis(found, np.array(inputs, np.intp), np.array(lowest, float), np.array(highest, float))


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """The record of an earlier format, with what the present one adds."""
    if record["format_version"] == 1:
        record |= {"weight": record["count"], "precision": 1.0, "precision_unit": 1.0, "rivals": []}
        record["encoding"] |= {"filling": None, "group": None, "counted": False}
        record["point"]["latent"] = None
        record["settings"]["likelihood"] = {"name": "normal", "sigma": record["settings"].pop("sigma")}
        record["point"]["parameters"] = {"sigma": record["point"].pop("sigma")}
        for column in record["encoding"]["columns"]:
            levels = column["levels"]
            column |= {"shares": [1 / len(levels) for _ in levels], "baseline": levels[0] if len(levels) == 2 else None}
        record["check"] = record["check"] and {**record["check"], "ill_conditioned": []}
    if record["format_version"] <= 2:
        # These did not record what their rows covered, and their missing labels are levels like any other.
        terms, has_log_link = len(record["term_sd"]), LIKELIHOODS[record["settings"]["likelihood"]["name"]].log_link
        ceiling = math.log(LARGEST_VALUE) if has_log_link else "inf"
        record["training_range"] = [["-inf"] * terms, ["inf"] * terms, "inf", ["-inf", ceiling]]
        if record["encoding"]["filling"]:
            record["encoding"]["filling"] |= {"categories": [], "link": "identity", "noise": 0.0}
    return record


def _training_range(lowest: list[Any], highest: list[Any], offset: Any, limits: list[Any]) -> TrainingRange:
    return TrainingRange(
        np.array(lowest, float), np.array(highest, float), float(offset), EtaLimits(*map(float, limits))
    )


def _prior(name: str, anchor: float | None = None, weight_unit: float = 1.0, **options: float | None) -> Prior:
    prior = prior_named(name, **options).on_weights(weight_unit)
    return prior if anchor is None else prior.learned().anchored(anchor)


def _json_ready(value: Any) -> Any:
    """As JSON can hold it: NaN is null, and an infinity is the text "inf" or "-inf"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _with_floats[T: (Point, Origin, Verification)](kind: type[T], values: dict[str, Any]) -> T:
    """Undoes `_json_ready` for the fields that are floats."""
    floats = [field.name for field in fields(kind) if field.type is float]
    read: dict[str, Any] = {name: math.nan if values[name] is None else float(values[name]) for name in floats}
    return kind(**values | read)
