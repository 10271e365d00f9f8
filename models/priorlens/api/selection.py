"""`select`, and its result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from priorlens.complexity.selection import Scores, checked_family, requested_over, select_dataset
from priorlens.data.from_python import prepare, warn_of
from priorlens.data.rules import Rules, Weighting
from priorlens.distributions.registry import prior_named
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Layout
from priorlens.options import checked_seed
from priorlens.writing import write_file


class Selection(Scores):
    """The result of `priorlens.select`.

    Attributes:
        table: A row for each candidate, from simple to complex, with its `train_error`, its effective degrees of
            freedom `df`, and a column for each criterion.
        chosen: Each criterion's choice, or None.
        undefined: Why each criterion that has no choice is undefined on these data.
        notes: Anything else that a reader of the scores must know.
    """

    def report(self, path: str | Path = "selection.html") -> Path:
        """Write the scores, their curves and each criterion's choice as one self-contained page.

        Args:
            path: The HTML file to write or replace.

        Returns:
            That path.

        Example:
            >>> priorlens.select(X, y).report().name
            'selection.html'
        """
        from priorlens.report.selection_page import selection_page

        return write_file(path, selection_page(self, []).encode())


def select(
    X: Any,
    y: Any,
    over: str = "alpha",
    prior: str = "ridge",
    *,
    likelihood: str = "auto",
    values: Sequence[float] | Vector | None = None,
    column: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    ordered: bool = False,
    offset: Any = None,
    precisions: Any = None,
    missing: str = "refuse",
    keep: Sequence[str] = (),
    standardize: bool = True,
    intercept: bool = True,
    precision: float | None = None,
    seed: int | None = 0,
    **options: float | str | None,
) -> Selection:
    """Score a family of models by cv, cv_1se, loo, aic, bic, evidence, mdl and srm.

    Args:
        X, y: As in `fit`, but in memory.
        over: "alpha" for the penalised fits of `prior`; "degree" for least-squares polynomials in one column;
            "terms" for least squares on the terms in the order the Lasso admits them.
        prior: Over alpha, "ridge", "lasso" or "elastic-net".
        likelihood: As in `fit`. "degree" and "terms" are least squares, on y or its logarithm.
        values: The alphas, degrees or numbers of terms to try. By default, a range that suits the data.
        column: For "degree", the column to use if X has several.
        cv: A number of shuffled folds, or any scikit-learn splitter.
        groups: A label for each row. Rows with the same label stay in one fold, or are handed to the splitter.
        ordered: Whether the rows are in time order, so that each fold is a run of them, predicted from those before it.
        precisions: Relative weights, as in `fit`. Errors are weighted by them.
        missing: As in `fit`. The imputation is fitted once, and not in each fold.
        offset, keep, standardize, intercept, seed: As in `fit`.
        precision: The step to which y is sent, for mdl. It adds the same to every candidate.
        **options: As in `fit`.

    Returns:
        A `Selection`.

    Example:
        >>> priorlens.select(X, y, over="degree", column="bmi").chosen["bic"]
        1
    """
    asked, rule = requested_over(checked_family(over), likelihood, options)
    rules = Rules.given(missing, intercept, rule, keep, column or ())
    data = prepare(X, y, Weighting(precisions=precisions, offset=offset), rules, groups).scored_forward(ordered)
    warn_of(data)
    layout, chosen = Layout(data.every_term, standardize, intercept), prior_named(prior, **options)
    return Selection(
        **vars(select_dataset(data, layout, over, chosen, asked, values, column, cv, precision, checked_seed(seed)))
    )
