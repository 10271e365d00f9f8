"""A fit as ArviZ and PyMC take it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from priorlens.data.new_rows import NewRows
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.errors import InputError
from priorlens.fitting.prediction import simulate_targets
from priorlens.fitting.prior_draws import log_prior, prior_draws, simulated
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.fitting.variables import (
    Values,
    dependence_in,
    evenly_kept,
    every_variable,
    given_latent,
    log_likelihoods,
    reported,
)
from priorlens.numerics.arrays import Array, Indices

if TYPE_CHECKING:
    import xarray as xr

# Of rows × draws. There are two such arrays, and `az.loo` makes two more.
MOST_VALUES = 50_000_000
DIMENSIONS = {
    "coef": "term",
    "y": "row",
    "w_exempt": "exempt_term",
    "coef_normal": "normal_term",
    "coef_laplace": "laplace_term",
    **dict.fromkeys(("w", "w_unit", "lambda", "included"), "penalised_term"),
    **dict.fromkeys(("block_included", "log_slab", "block_scale"), "block"),
    **dict.fromkeys(("share", "typical"), "kind"),
    **dict.fromkeys(("group_unit", "group_effect"), "group"),
}


def draws_tree(fit: Result) -> "xr.DataTree":
    return _tree(_drawn(fit, slice(None)), {"term": fit.terms})


def whole_tree(fit: Trained, draws: int | None) -> "xr.DataTree":
    """With the PyMC model's free variables, its prior, and the groups that have a value for each row."""
    data, posterior, likelihood = fit.training.data, fit.posterior, fit.settings.likelihood
    if not data.in_memory:
        raise InputError("to_arviz needs the rows in memory. For a Dask table, fit.idata has the draws.")
    if fit.unit == 0:
        raise InputError("Without noise the rows have no density. fit.idata has the draws.")
    chains, rows = len(posterior.scale), data.rows
    if draws is not None and not (isinstance(draws, int | np.integer) and draws > 0):
        raise InputError(f"draws must be a positive whole number, not {draws!r}.")
    kept = evenly_kept(fit, draws)
    count = len(kept)
    if chains * count * len(rows.y) > MOST_VALUES:
        most = MOST_VALUES // (chains * len(rows.y))
        advice = f"Ask for fewer a chain: to_arviz(draws={most}). " if most > 0 else ""
        raise InputError(
            f"{chains * count:,} draws for {len(rows.y):,} rows are over the limit of {MOST_VALUES:,} values. "
            f"{advice}fit.idata has every draw, without the rows."
        )
    groups, rng = _drawn(fit, kept), np.random.default_rng(fit.settings.sampling.seed)
    groups["posterior"], given = every_variable(fit, kept, rng), given_latent(fit, kept)
    groups["log_likelihood"], groups["log_prior"] = {"y": log_likelihoods(fit, *given)}, log_prior(fit, kept)
    kind = int if likelihood.discrete and likelihood.target_rule.integers else float
    groups["posterior_predictive"] = {"y": simulate_targets(fit, rng, *given, rows.trials).astype(kind)}
    groups["prior"] = prior_draws(fit, kept, rng)
    groups["prior_predictive"] = {"y": simulated(fit, groups["prior"], rows, rng)[1].astype(kind)}
    groups["observed_data"] = {
        "y": (rows.y if fit.encoding.trials is None else np.rint(rows.y * rows.trials)).astype(kind)
    }
    coords: dict[str, Any] = {"row": rows.place, "group": fit.encoding.group.levels if fit.encoding.group else ()}
    if fit.training.additive is not None:
        return _tree(groups, coords | fit.training.additive.coords)
    return _tree(groups, coords | fit.layout.coords(np.array(fit.terms, dtype=object)))


def pymc_model(fit: Trained) -> Any:
    """The fit's posterior as a new `pm.Model`."""
    from priorlens.mode.pymc_additive import Blocks, additive_model
    from priorlens.mode.pymc_model import regression_model, summarised_model

    data, likelihood, prior = fit.training.data, fit.settings.likelihood, fit.settings.prior
    if (model := fit.training.additive) is not None:
        if not data.in_memory:
            raise InputError("The PyMC model of an additive fit needs its rows in memory.")
        blocks = Blocks(
            model.basis, model.is_flat, model.term_layout, model.scaling.centre, model.scaling.widths, model.coords
        )
        return additive_model(data.rows, blocks, data.encoding, likelihood, dependence_in(fit), fit.layout.intercept)
    design, scale_prior = fit.training.model.design, fit.training.scale_prior
    if data.in_memory:
        return regression_model(data.rows, design, likelihood, prior, scale_prior, dependence_in(fit), data.encoding)
    if isinstance(likelihood, GLMLikelihood):
        raise InputError(f"The PyMC model of a {likelihood.name} fit needs its rows in memory.")
    return summarised_model(design.problem, prior, scale_prior)


def pymc_data(fit: Result, rows: NewRows, precisions: Array | None, names: set[str]) -> dict[str, Array]:
    """For those of the model's containers that are among `names`."""
    if fit.ordered:
        raise InputError("In the PyMC model each row follows the observed one before it. For later rows, use predict.")
    if fit.group and np.any(rows.group < 0):
        raise InputError(f'The PyMC model has intercepts only for the known levels of "{fit.group}". Use predict.')
    relative = np.full(len(rows.x), fit.precision) if precisions is None else precisions / fit.precision_unit
    if "precisions" not in names and precisions is not None:
        raise InputError("This fit had no precisions, so its PyMC model takes none. Use predict.")
    if "offset" not in names and rows.offset.any():
        raise InputError("This fit's offset was all zero, so its PyMC model takes none. Use predict.")
    if "trials" not in names and rows.trials is not None:
        raise InputError("This fit had no trials, so its PyMC model takes none. Use predict.")
    values: dict[str, Any] = {"X": rows.x, "offset": rows.offset, "group_index": rows.group, "precisions": relative}
    values["trials"] = np.ones(len(rows.x), np.int64) if rows.trials is None else rows.trials.astype(np.int64)
    if fit.basis is not None:
        from priorlens.mode.pymc_additive import term_data

        values |= term_data(fit.basis, rows.x)
    return {name: each for name, each in values.items() if name in names}


def _drawn(fit: Result, kept: Indices | slice) -> dict[str, Values]:
    stats = {name: each[:, kept] for name, each in (fit.posterior.stats or {}).items()}
    return {"posterior": reported(fit, kept)} | ({"sample_stats": stats} if stats else {})


def _tree(groups: dict[str, dict[str, Array]], coords: dict[str, Any]) -> "xr.DataTree":
    import xarray as xr

    def dataset(values: dict[str, Array], leading: tuple[str, ...]) -> xr.Dataset:
        variables = {
            name: ((*leading, DIMENSIONS[name]) if each.ndim > len(leading) else leading, each)
            for name, each in values.items()
        }
        found = xr.Dataset(variables, attrs={"inference_library": "priorlens"})
        labels = {name: coords.get(str(name), np.arange(size)) for name, size in found.sizes.items()}
        return found.assign_coords(
            {name: each if isinstance(each, np.ndarray) else np.array(each, object) for name, each in labels.items()}
        )

    return xr.DataTree.from_dict(
        {name: dataset(each, () if name == "observed_data" else ("chain", "draw")) for name, each in groups.items()}
    )
