"""The additive model in PyMC: Ridge, with a scale for each block of terms that may be zero.

Given those scales and sigma, the negative log density is RSS/(2·sigma²) plus Σ ‖w_b‖²/(2·sigma²·s_b²). So its mode is
generalised Ridge, with alpha = 1/s_b² in block b.
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from priorlens.data.basis import Basis
from priorlens.data.encoding import Encoding
from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior_additive import KINDS, TYPICAL_SCALE, TYPICAL_SPREAD, absent_blocks, largest_scale
from priorlens.mode.pymc_model import flat, interleaved, observe_target, with_term_priors
from priorlens.numerics.arrays import Mask, Matrix, Vector
from priorlens.numerics.design import Layout


class Blocks(NamedTuple):
    """A basis, the blocks that have no scale, its terms' layout, the `centre` and `widths` of those, and names."""

    basis: Basis
    is_flat: Mask
    layout: Layout
    centre: Vector
    widths: Vector
    coords: dict[str, Any]


def additive_model(
    rows: Rows,
    blocks: Blocks,
    encoding: Encoding,
    likelihood: Likelihood,
    dependence: Dependence | None,
    intercept: bool,
) -> Any:
    """`coef` and `intercept` are in the user's units."""
    basis, is_flat = blocks.basis, blocks.is_flat[blocks.basis.block_of_term]
    kinds = np.array([KINDS.index(block.kind) for block in basis.blocks], np.intp)[~blocks.is_flat]
    counts, count = np.bincount(kinds, minlength=len(KINDS)), float(rows.weights.sum())
    block_of_term = (np.cumsum(~blocks.is_flat) - 1)[basis.block_of_term[~is_flat]]
    coords = dict(blocks.coords)
    if isinstance(dependence, Groups) and encoding.group is not None:
        coords["group"] = [encoding.group.levels[k] for k in dependence.levels]
    with pm.Model(coords={name: list(each) for name, each in coords.items()}) as model:
        sigma: Any = 1.0
        if "sigma" in likelihood.fixed:
            sigma = pm.Deterministic("sigma", pt.as_tensor(np.float64(likelihood.fixed["sigma"])))
        elif likelihood.width_parameter:
            sigma = pm.Deterministic("sigma", pt.exp(flat("log_sigma", np.log(rows.response.std()))))

        share = pm.Beta(
            "share",
            1.0,
            [absent_blocks(*each, count) for each in zip(KINDS, counts.tolist(), strict=True)],
            dims="kind",
        )
        typical = pm.LogNormal("typical", np.log(TYPICAL_SCALE), TYPICAL_SPREAD, dims="kind")
        included = pm.Bernoulli("block_included", share[kinds], dims="block")
        log_slab = pm.Logistic("log_slab", pt.log(typical)[kinds], 0.5, dims="block")
        scales = pm.Deterministic("block_scale", included * pt.exp(log_slab), dims="block")
        pm.Potential("largest_scale", pt.switch(pt.any(scales > largest_scale(likelihood)), -np.inf, 0.0))
        pm.Deterministic("scale", pt.sqrt(pt.sum(scales**2)))

        w = sigma * scales[block_of_term] * pm.Normal("w_unit", 0.0, 1.0, dims="penalised_term")
        layout, others = blocks.layout, blocks.layout.priors.others(len(is_flat))
        if not layout.penalised.all():
            w = interleaved([w, flat("w_exempt", 0.0, dims="exempt_term")], is_flat[others])
        coef = with_term_priors(w * blocks.widths[others], layout.priors, len(others), named=True)
        coef = pm.Deterministic("coef", coef, dims="term")
        level = flat("centred_intercept", likelihood.level(rows)) if intercept else 0.0
        pm.Deterministic("intercept", level - pt.dot(blocks.centre, coef))

        data = {name: pm.Data(name, values) for name, values in term_data(basis, rows.x).items()}
        dense = int(basis.starts[sum(not block.is_sparse for block in basis.blocks)])
        eta = level + pt.dot(data["X"] - blocks.centre[:dense], coef[:dense])
        if "level_index" in data:
            eta += pt.sum(coef[data["level_index"]] * data["level_amount"], axis=1)
        observe_target(rows, likelihood, dependence, eta, sigma)
    return model


def term_data(basis: Basis, x: Matrix) -> dict[str, Any]:
    """The dense terms; and for each sparse block, which term each row has and how much of it."""
    found: dict[str, Any] = {"X": basis.expand(x).dense}
    sparse = [(block, span) for block, span in zip(basis.blocks, basis.spans, strict=True) if block.is_sparse]
    if sparse:
        codes = np.column_stack([block.factors[0].codes(x) for block, _ in sparse])
        found["level_index"] = np.maximum(codes, 0) + [span.start for _, span in sparse]
        found["level_amount"] = (codes >= 0) * np.column_stack([block.amounts(x) for block, _ in sparse])
    return found
