"""How large a job may be. Past these, it is refused before memory runs out."""

from priorlens.errors import InputError

MAX_TERMS = 100_000
MAX_SMALLER_SIDE = 5_000
MAX_CELLS = 500_000_000
MAX_STORED_DRAWS = 500_000_000
MAX_TEXT_BYTES = 2_500_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 100_000_000
# Sums of squares of larger or smaller numbers would leave the range of floating point.
LARGEST_VALUE = 1e60
# No exposures differ by more than exp of this.
LARGEST_OFFSET = 25.0


def check_size(rows: int, terms: int) -> None:
    if terms > MAX_TERMS:
        raise InputError(f"There are {terms:,} terms, and the limit is {MAX_TERMS:,}. Use fewer columns.")
    if min(rows, terms) > MAX_SMALLER_SIDE:
        raise InputError(
            f"There are {rows:,} rows and {terms:,} terms, and one of the two must be at most "
            f"{MAX_SMALLER_SIDE:,}. Use fewer columns, or categories with fewer levels."
        )
    if rows * terms > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {terms:,} terms are over the limit of {MAX_CELLS:,} values in memory. "
            "Use fewer rows or columns."
        )
