"""A fit as ArviZ and PyMC take it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaln

from priorlens.data.new_rows import NewRows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior_additive import KINDS, absent_blocks
from priorlens.distributions.registry import dependence_of
from priorlens.distributions.scale_prior import FLAT
from priorlens.errors import InputError
from priorlens.fitting.additive_model import AdditiveModel
from priorlens.fitting.prediction import simulate_targets
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Array, Indices

if TYPE_CHECKING:
    import xarray as xr

# Of rows × draws. There are two such arrays, and `az.loo` makes two more.
MOST_VALUES = 50_000_000
DIMENSIONS = {
    "coef": "term",
    "y": "row",
    "w_exempt": "exempt_term",
    **dict.fromkeys(("w", "w_unit", "lambda", "included"), "penalised_term"),
    **dict.fromkeys(("block_included", "log_slab", "block_scale"), "block"),
    **dict.fromkeys(("share", "typical"), "kind"),
    **dict.fromkeys(("group_unit", "group_effect"), "group"),
}


def draws_tree(fit: Result) -> "xr.DataTree":
    return _tree(_drawn(fit, slice(None)), {"term": fit.terms})


def whole_tree(fit: Trained, draws: int | None) -> "xr.DataTree":
    """With the PyMC model's free variables, and the groups that have a value for each row."""
    data, posterior, likelihood = fit.training.data, fit.posterior, fit.settings.likelihood
    if not data.in_memory:
        raise InputError("to_arviz needs the rows in memory. For a Dask table, fit.idata has the draws.")
    if fit.unit == 0:
        raise InputError("Without noise the rows have no density. fit.idata has the draws.")
    chains, every = len(posterior.scale), posterior.latent_every
    rows, available = data.rows, np.arange(0, posterior.scale.shape[1], every)
    if draws is not None and not (isinstance(draws, int | np.integer) and draws > 0):
        raise InputError(f"draws must be a positive whole number, not {draws!r}.")
    count = min(draws or len(available), len(available))
    if chains * count * len(rows.y) > MOST_VALUES:
        most = MOST_VALUES // (chains * len(rows.y))
        advice = f"Ask for fewer a chain: to_arviz(draws={most}). " if most > 0 else ""
        raise InputError(
            f"{chains * count:,} draws for {len(rows.y):,} rows are over the limit of {MOST_VALUES:,} values. "
            f"{advice}fit.idata has every draw, without the rows."
        )
    kept = available[np.arange(count) * len(available) // count]
    groups, rng = _drawn(fit, kept), np.random.default_rng(fit.settings.sampling.seed)
    drawn, dependence, additive = groups["posterior"], _dependence(fit), fit.training.additive
    aux_params = {name: drawn[name] for name in posterior.parameters}
    by_row = {name: values[..., None] for name, values in aux_params.items()}
    eta = fit.expand(rows.x).times(drawn["coef"].reshape(chains * count, -1)).T.reshape(chains, count, -1)
    eta, precisions = eta + drawn["intercept"][..., None] + rows.offset, rows.precisions
    if additive is None:
        drawn |= _free_values(fit, drawn, rng)
    else:
        drawn |= _free_values_of_blocks(fit, additive, drawn, kept, rng)
    drawn |= likelihood.free_values(aux_params)
    if dependence is not None and posterior.latent is not None:
        latent = posterior.latent[:, kept // every]
        drawn |= dependence.free_values(latent, aux_params)
        eta, precisions = dependence.given(eta, latent, by_row)
    weights = rows.weights * likelihood.power(rows.precisions)
    groups["log_likelihood"] = {"y": weights * likelihood.log_density(rows.y, eta, by_row, precisions)}
    observed, simulated = rows.y, simulate_targets(fit, rng, eta, by_row, precisions, rows.trials)
    if fit.encoding.trials is not None:
        observed = np.rint(rows.y * rows.trials)
        log_arrangements = -np.log1p(rows.trials) - betaln(observed + 1, rows.trials - observed + 1)
        groups["log_likelihood"]["y"] += weights / rows.trials * log_arrangements
    kind = int if likelihood.discrete and likelihood.target_rule.integers else float
    groups["posterior_predictive"] = {"y": simulated.astype(kind)}
    groups["observed_data"] = {"y": observed.astype(kind)}
    coords: dict[str, Any] = {"row": rows.place, "group": fit.encoding.group.levels if fit.encoding.group else ()}
    if additive is not None:
        return _tree(groups, coords | additive.coords)
    terms, penalised = np.array(fit.terms, dtype=object), fit.layout.penalised
    return _tree(groups, coords | {"term": terms, "penalised_term": terms[penalised], "exempt_term": terms[~penalised]})


def _dependence(fit: Trained) -> Dependence | None:
    kind = dependence_of(fit.encoding)
    return kind(fit.training.data.rows) if kind else None


def pymc_model(fit: Trained) -> Any:
    """The fit's posterior as a new `pm.Model`."""
    from priorlens.mode.pymc_additive import Blocks, additive_model
    from priorlens.mode.pymc_model import regression_model, summarised_model

    data, likelihood, prior = fit.training.data, fit.settings.likelihood, fit.settings.prior
    if (model := fit.training.additive) is not None:
        if not data.in_memory:
            raise InputError("The PyMC model of an additive fit needs its rows in memory.")
        blocks = Blocks(model.basis, model.is_flat, model.scaling.centre, model.scaling.widths, model.coords)
        return additive_model(data.rows, blocks, data.encoding, likelihood, _dependence(fit), fit.layout.intercept)
    design, scale_prior = fit.training.model.design, fit.training.scale_prior
    if data.in_memory:
        return regression_model(data.rows, design, likelihood, prior, scale_prior, _dependence(fit), data.encoding)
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


def _drawn(fit: Result, kept: Any) -> dict[str, dict[str, Array]]:
    posterior = fit.posterior
    drawn = {"coef": posterior.coef, "intercept": posterior.intercept, **posterior.parameters, "scale": posterior.scale}
    groups = {"posterior": drawn, "sample_stats": posterior.stats}
    return {group: {name: each[:, kept] for name, each in values.items()} for group, values in groups.items() if values}


def _free_values(fit: Trained, drawn: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
    design, layout, scale_prior = fit.training.model.design, fit.layout, fit.training.scale_prior
    fitted, sigma = drawn["coef"] * design.scales, drawn.get("sigma", 1.0)
    w, width = fitted[..., layout.penalised], (sigma * drawn["scale"])[..., None]
    values = {"w": w} if scale_prior.tau == FLAT else fit.settings.prior.free_values(w, width, drawn["scale"], rng)
    if not layout.penalised.all():
        values["w_exempt"] = fitted[..., ~layout.penalised]
    if layout.intercept:
        values["centred_intercept"] = drawn["intercept"] + drawn["coef"] @ design.factor.mean[:-1]
    if "sigma" in drawn and scale_prior.sigma is None:
        values["log_sigma"] = np.log(sigma)
    return values


def _free_values_of_blocks(
    fit: Trained, model: AdditiveModel, drawn: dict[str, Array], kept: Indices, rng: np.random.Generator
) -> dict[str, Array]:
    """What the sampler integrates out, such as the slab of a block that is zero, is drawn from its conditional."""
    assert fit.posterior.blocks is not None
    scales, typical = np.split(fit.posterior.blocks[:, kept], [-len(KINDS)], axis=-1)
    kinds, live, sigma = model.partition.kinds[: scales.shape[-1]], scales > 0, drawn.get("sigma", np.ones(()))
    of_kind = (kinds[:, None] == np.arange(len(KINDS))).astype(float)
    absent = [absent_blocks(*each, model.count) for each in zip(KINDS, of_kind.sum(axis=0), strict=True)]
    is_flat, widths = model.is_flat[model.basis.block_of_term], model.scaling.widths
    w = drawn["coef"] / np.where(widths > 0, widths, np.inf)
    sds = sigma[..., None] * np.repeat(scales, np.diff(model.basis.starts)[~model.is_flat], axis=-1)
    is_known = (sds > 0) & (widths[~is_flat] > 0)
    values = {
        "share": rng.beta(1 + live @ of_kind, absent + ~live @ of_kind),
        "typical": typical,
        "block_included": live.astype(int),
        "log_slab": np.where(live, np.log(scales + ~live), rng.logistic(np.log(typical[..., kinds]), 0.5)),
        "block_scale": scales,
        "w_unit": np.where(is_known, w[..., ~is_flat] / np.where(is_known, sds, 1.0), rng.standard_normal(sds.shape)),
    }
    if is_flat.any():
        values["w_exempt"] = w[..., is_flat]
    if fit.layout.intercept:
        values["centred_intercept"] = drawn["intercept"] + drawn["coef"] @ model.scaling.centre
    if "sigma" in drawn and "sigma" not in model.likelihood.fixed:
        values["log_sigma"] = np.log(sigma)
    return values


def _tree(groups: dict[str, dict[str, Array]], coords: dict[str, Any]) -> "xr.DataTree":
    import xarray as xr

    def dataset(values: dict[str, Array], leading: tuple[str, ...]) -> xr.Dataset:
        variables = {
            name: ((*leading, DIMENSIONS[name]) if name in DIMENSIONS else leading, each)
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
