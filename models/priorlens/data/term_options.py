"""What the user said of single terms: which are unpenalised, their penalty factors, and priors of their own."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.encoding import Encoding
from priorlens.data.names import Names
from priorlens.errors import InputError
from priorlens.limits import LARGEST_VALUE
from priorlens.numerics.design import Layout
from priorlens.numerics.term_priors import TermPriors
from priorlens.options import positive

type Name = str | int

_FAMILIES = {"norm": "normal", "normal": "normal", "laplace": "laplace"}


class TermPrior(NamedTuple):
    family: str
    mean: float
    scale: float

    def __str__(self) -> str:
        return f"{self.family}({self.mean + 0.0:.12g}, {self.scale:.12g})"

    @staticmethod
    def of(name: Name, given: Any) -> "TermPrior":
        """From a frozen SciPy distribution, or from text such as "normal(-0.2, 0.1)", which is never evaluated."""
        family, numbers = _parsed(name, given) if isinstance(given, str) else _frozen(name, given)
        if family not in _FAMILIES:
            raise InputError(f'The prior of "{name}" is a {family} distribution. It must be Normal or Laplace.')
        mean, scale = numbers
        if not (isinstance(mean, Real) and abs(float(mean)) < LARGEST_VALUE):
            raise InputError(f'The mean of the prior of "{name}" must be a finite number, not {mean!r}.')
        return TermPrior(_FAMILIES[family], float(mean), positive(f'The scale of the prior of "{name}"', scale))


def _frozen(name: Name, given: Any) -> tuple[str, list[Any]]:
    if type(given).__name__ == "Normal" and hasattr(given, "mu"):  # SciPy's newer kind
        return "normal", [given.mu, given.sigma]
    if not (hasattr(given, "dist") and hasattr(given, "kwds")):
        raise InputError(
            f'The prior of "{name}" must be such as scipy.stats.norm(0, 0.5) or scipy.stats.laplace(0, 0.5), '
            f"not a {type(given).__name__}."
        )
    values = {"loc": 0.0, "scale": 1.0} | dict(zip(("loc", "scale"), given.args, strict=False)) | given.kwds
    return given.dist.name, [values["loc"], values["scale"]]


def _parsed(name: Name, text: str) -> tuple[str, list[Any]]:
    found = re.fullmatch(r"\s*([\w-]+)\s*\(([^()]*)\)\s*", text.replace("−", "-"))
    if found and found[1].lower() not in _FAMILIES:
        return found[1], []
    try:
        mean, scale = map(float, found[2].split(",") if found else ())
    except ValueError:
        raise InputError(
            f'The prior of "{name}" must be written as normal(MEAN, SD) or laplace(MEAN, SCALE), with decimal points, '
            f'not as "{text}".'
        ) from None
    assert found is not None
    return found[1].lower(), [mean, scale]


class TermOptions(NamedTuple):
    """Each name is a column's, or its position. Factors and priors may name a term instead."""

    unpenalized: Sequence[Name]
    factors: Mapping[Name, float]
    priors: Mapping[Name, TermPrior]

    @staticmethod
    def given(unpenalized: Sequence[Name] | Name, factors: Any = None, priors: Any = None) -> "TermOptions":
        for what, each in (("penalty_factors", factors), ("term_priors", priors)):
            if not (each is None or hasattr(each, "items")):
                raise InputError(f"{what} must be a dict whose keys name terms, not a {type(each).__name__}.")
        return TermOptions(
            [unpenalized] if isinstance(unpenalized, str | int) else list(unpenalized),
            {
                name: positive(f'The penalty factor of "{name}"', value, or_zero=True)
                for name, value in ({} if factors is None else factors).items()
            },
            {name: TermPrior.of(name, value) for name, value in ({} if priors is None else priors).items()},
        )

    def layout(self, data: Dataset, standardize: bool, intercept: bool) -> Layout:
        encoding, is_given = data.encoding, np.zeros(len(data.encoding.terms), dtype=bool)
        factors, priors = np.ones(len(is_given)), {}

        def claim(name: Name, what: str, whole: bool = False) -> tuple[list[int], int]:
            terms, sign = _terms_named(data, name, what, whole)
            if is_given[terms].any():
                raise InputError(f'"{name}" is given more than one prior or penalty. Name each term once.')
            is_given[terms] = True
            return terms, sign

        for name in dict.fromkeys(self.unpenalized):
            if str(name) not in data.left_out:
                factors[claim(name, "to leave unpenalised", whole=True)[0]] = 0.0
        for name, factor in self.factors.items():
            factors[claim(name, "to give a penalty factor")[0]] = factor
        for name, prior in self.priors.items():
            terms, sign = claim(name, "to give a prior")
            column = encoding.columns[encoding.column_of_term[terms[0]]]
            if column.category or (column.levels and len(terms) > 1):
                level = (column.category or column).terms[0]
                raise InputError(f'"{name}" has a term for each level. Give a prior to one, such as "{level}".')
            is_given[terms[1:]] = False  # a number's missing indicator
            priors[terms[0]] = prior._replace(mean=sign * prior.mean)
        if not factors.any():
            raise InputError("Every column is exempt from the penalty. For least squares, give alpha 0 instead.")

        places = sorted(priors)
        means, scales = (np.array([priors[place][k] for place in places], float) for k in (1, 2))
        is_laplace = np.array([priors[place].family == "laplace" for place in places], bool)
        own = TermPriors(np.array(places, np.intp), means, scales, is_laplace)
        penalised = factors > 0
        factors[~penalised] = 1.0
        return Layout(penalised, standardize, intercept, factors=factors if np.any(factors != 1) else None, priors=own)


def stated_priors(layout: Layout, terms: Sequence[str]) -> dict[str, TermPrior]:
    """By the name of its term."""
    return {
        terms[place]: TermPrior("laplace" if is_laplace else "normal", mean, scale)
        for place, mean, scale, is_laplace in zip(*(each.tolist() for each in layout.priors), strict=True)
    }


def _terms_named(data: Dataset, name: Name, what: str, whole: bool) -> tuple[list[int], int]:
    """The positions of a column's terms or, unless only a `whole` one will do, of one term; and a sign.

    Of two levels only one has a term. The other's effect is minus that.
    """
    encoding = data.encoding
    if isinstance(name, int | np.integer) and 0 <= name < len(encoding.inputs):
        if not whole and str(name) in encoding.inputs and encoding.inputs[name] != str(name):
            raise InputError(
                f'{name} could be the column of that name, or "{encoding.inputs[name]}" at that position. '
                f'Give the name in quotes, as "{name}".'
            )
        name = encoding.inputs[name]
    meanings = {} if whole else _single_terms(encoding)
    for column, span in zip(encoding.columns, encoding.spans, strict=True):
        meanings[column.name] = list(range(span.start, span.stop)), 1
    if str(name) in data.left_out:
        raise InputError(f'"{name}" is not in the model: {data.left_out[str(name)]}.')
    if encoding.group is not None and str(name) == encoding.group.name:
        raise InputError(f'"{name}" is the group, whose intercepts have a prior of their own.')
    for column in encoding.columns:
        if column.category and str(name) in column.category.terms:
            raise InputError(
                f'The additive prior holds the many levels of "{column.name}" as one block, so "{name}" cannot be '
                "treated apart. Make that level a column of its own, or rest the findings on another prior."
            )
    return meanings[Names(list(meanings)).require(str(name), "column" if whole else "term", f" {what}")]


def _single_terms(encoding: Encoding) -> dict[str, tuple[list[int], int]]:
    meanings = {term: ([place], 1) for place, term in enumerate(encoding.terms)}
    for column, span in zip(encoding.columns, encoding.spans, strict=True):
        if column.baseline is not None:
            meanings[f"{column.name}[{column.baseline}]"] = [span.start], -1
    return meanings
