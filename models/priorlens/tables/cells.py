"""One column's cells, read as numbers or as labels."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorlens.base.arrays import Indices, Mask, Matrix, Vector
from priorlens.base.errors import InputError, listed, quoted
from priorlens.data.frames import Place
from priorlens.data.labels import FEW_LABELS
from priorlens.tables.names import loose, tidy
from priorlens.tables.numbers import is_symbol, read_number

MISSING = {"", "na", "n/a", "n.a", "nan", "null", "<na>", "nat", "\\n", "?", ".", "-", "--", "–", "—"}
MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"}
# Among labels these are levels like any other.
MISSING_NUMBERS = MISSING | {"none", "nil", "missing"}
_PLAINLY_MISSING = pa.array(["", "NA", "N/A", "NaN", "nan", "null", "NULL"])


class Cells:
    """`markers` are the user's own spellings of a missing value."""

    def __init__(self, name: str, column: pa.ChunkedArray, place: Place, markers: Sequence[str]) -> None:
        self.name, self.column, self.place = name, column, place
        self._markers = {loose(marker) for marker in markers}

    @property
    def kind(self) -> str:
        """What the file's own types say: "number", "date", "category", "text" or "other"."""
        stored, types = self.column.type, pa.types
        if any(test(stored) for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)):
            return "number"
        if any(test(stored) for test in (types.is_string, types.is_large_string, types.is_string_view, types.is_null)):
            return "text"
        return "date" if types.is_temporal(stored) else "category" if types.is_dictionary(stored) else "other"

    @cached_property
    def _plain(self) -> Vector | None:
        """The values, if Arrow can read every cell and none could be grouped thousands: the fast, usual case."""
        if self.kind == "number":
            return np.array(self.column.cast(pa.float64(), safe=False).to_numpy())
        if self.kind != "text" or self._markers:
            return None
        text = pc.ascii_trim_whitespace(self.column.cast(pa.string()))
        try:
            values: Vector = np.array(
                pc.if_else(pc.is_in(text, _PLAINLY_MISSING), None, text).cast(pa.float64()).to_numpy()
            )
        except pa.ArrowInvalid:
            return None
        return values if _shows_point(values) or not pc.any(pc.match_substring(text, ".")).as_py() else None

    @cached_property
    def _distinct(self) -> tuple[list[str], Indices, Vector]:
        """The different texts, which of them each row has, and how many rows have each."""
        encoded = self.column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        codes = encoded.indices.to_numpy().astype(np.intp)
        return (
            [tidy(text) for text in encoded.dictionary.to_pylist()],
            codes,
            np.bincount(codes).astype(float),
        )

    @cached_property
    def _read(self) -> tuple[Matrix, Mask, str]:
        """For each different text, its value under each decimal mark and whether it is missing; and the unit."""
        texts, _, counts = self._distinct
        numbers = [read_number(text) for text in texts]
        values = np.array([number[:2] for number in numbers], dtype=float).reshape(-1, 2)
        blanks = MISSING_NUMBERS | self._markers
        absent = np.array([loose(text) in blanks for text in texts], dtype=bool)
        units = np.array([number.unit for number in numbers], dtype=object)
        readable = ~absent & ~np.isnan(values).all(axis=1)
        tally = pd.Series(counts[readable]).groupby(units[readable]).sum()
        unit = str(tally.idxmax()) if len(tally) else ""
        symbols = [found for found in tally.sort_values().index if found and is_symbol(found)]
        accepted = ["", *symbols[-1:]] if is_symbol(unit) else [unit]
        values[absent | ~np.isin(units, accepted)] = np.nan
        return values, absent, unit

    @property
    def unit(self) -> str:
        return self._read[2] if self._plain is None and self.kind == "text" else ""

    @property
    def unit_note(self) -> str:
        return f'"{self.name}" was read as {"fractions" if self.unit == "%" else f"numbers in {self.unit}"}.'

    @property
    def looks_numeric(self) -> bool:
        """Whether this is a column of numbers, perhaps with stray text among them."""
        if self._plain is not None or self.kind != "text":
            return self.kind in ("number", "text")
        values, absent, unit = self._read
        readable, counts = ~np.isnan(values).all(axis=1), self._distinct[2]
        varied = readable.sum() > FEW_LABELS
        if (
            not is_symbol(unit)
            and unit != "%"
            and not (varied or (np.nan_to_num(values, posinf=0, neginf=0) % 1).any())
        ):
            return False  # "1st" and "2 doors" are labels
        strays = ~readable & ~absent
        return bool(counts[readable].sum() > counts[strays].sum() or (varied and strays.sum() <= 3))

    @property
    def has_fractions(self) -> bool:
        values = self._read[0] if self._plain is None else self._plain
        return bool(np.any(values[np.isfinite(values)] % 1))

    @property
    def shown_mark(self) -> str:
        """The decimal mark that these cells themselves show, if they show one."""
        if self._plain is not None:
            return "." if self.kind == "text" and _shows_point(self._plain) else ""
        lacking = np.isnan(self._read[0])
        point, comma = (self._distinct[2] @ (lacking[:, 1 - k] & ~lacking[:, k]) for k in (0, 1))
        return "" if point == comma == 0 else "." if point >= comma else ","

    def numbers(self, given_mark: str | None, file_mark: str, delimiter: str, wary: bool = False) -> Vector:
        """The values, NaN where missing. `file_mark` is the decimal mark that the other columns agree on.

        If `wary`, a decimal point is never assumed.
        """
        if self._plain is not None and (given_mark != "," or not self.shown_mark):
            values = self._plain
            mark = "."
        else:
            mark = given_mark or self.shown_mark or file_mark or self._only_sensible_mark(delimiter, wary)
            readings, absent, unit = self._read
            texts, codes, _ = self._distinct
            values = readings[codes, ".,".index(mark)]
            if len(strays := np.flatnonzero(np.isnan(values) & ~absent[codes])):
                text = texts[codes[strays[0]]]
                has_other_mark = not np.isnan(readings[codes[strays[0]]]).all()
                style = f" with a decimal {'point' if mark == '.' else 'comma'}" * has_other_mark
                raise InputError(
                    f'Column "{self.name}" is numeric{f" in {unit}" * bool(unit)}{style} except for "{text}" in '
                    f"{self.place(strays[0])}{f' and {len(strays) - 1:,} more' * (len(strays) > 1)}. Correct that "
                    "cell, or name it with --missing, or name the column with --drop or --categorical."
                )
        # "-200" also stands for "-200,0".
        marked = [read_number(marker) for marker in self._markers]
        codes_for_missing = [number[".,".index(mark)] for number in marked] + [number.with_point for number in marked]
        return np.where(np.isin(values, codes_for_missing), np.nan, values) if marked else values

    def _only_sensible_mark(self, delimiter: str, wary: bool) -> str:
        """With nothing else to go by, 1.234 is a decimal unless the file's habits say it may be thousands."""
        readings = self._read[0]
        texts, codes, _ = self._distinct
        doubtful = np.abs(readings[:, 0]) != np.abs(readings[:, 1])
        doubtful &= ~np.isnan(readings).any(axis=1)
        if not doubtful.any():
            return "."
        row = int(doubtful[codes].argmax())
        beside_hundreds = delimiter != "," and np.any(np.abs(readings[~doubtful, 0]) >= 100)
        if "." in texts[codes[row]] and delimiter != ";" and not (beside_hundreds or wary):
            return "."
        with_point, with_comma = readings[codes[row]]
        raise InputError(
            f'Column "{self.name}" has "{texts[codes[row]]}" in {self.place(row)}, which is {with_point:g} with a '
            f'decimal point and {with_comma:g} with a decimal comma. Pass --decimal "." or --decimal ",".'
        )

    def labels(self, keep: Sequence[str] = ()) -> pd.Series:
        """The cells as a categorical Series, spelled as typed. Those in `keep` never count as missing."""
        texts, codes, _ = self._distinct
        blanks = MISSING | self._markers
        # Beside EU and AS, NA is North America; beside K and Ca, Na is sodium.
        others = [text for text in texts if loose(text) not in blanks]
        if len(others) > 1 and all(re.fullmatch("[A-Z]{2}", text) for text in others):
            keep = [*keep, "NA"]
        kept = {*keep, "Na", "Nan", "Nat"} - self._markers
        spelled = [
            re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text) if text in kept or loose(text) not in blanks else None
            for text in texts
        ]
        return pd.Series(pd.Categorical(spelled)[codes])


def common_spellings(name: str, counts: pd.Series, as_typed: bool) -> dict[str, str]:
    """For each label that differs from a commoner one only in case or width, that commoner one."""
    groups: dict[str, list[str]] = {}
    for text in counts.sort_index().sort_values(ascending=False, kind="stable").index:
        groups.setdefault(loose(text), []).append(text)
    renamed: dict[str, str] = {}
    for key, (usual, *others) in groups.items():
        if not (others and len(key) > 1 == len(set(key))):  # AA and Aa are genotypes, or credit ratings
            renamed |= dict.fromkeys(others, usual)
        elif not as_typed:
            raise InputError(
                f'Column "{name}" has {quoted([usual, *others])}, which may or may not be one level. '
                "Spell them alike, or keep them apart by naming the column with --categorical."
            )
    return renamed


def spelling_notes(name: str, renamed: dict[str, str]) -> list[str]:
    changes = listed([f'"{old}" as "{new}"' for old, new in renamed.items()], 4)
    return [f'In "{name}", read {changes}.'] if renamed else []


def _shows_point(values: Vector) -> bool:
    """Whether some value has a fraction that cannot be read as a group of thousands."""
    with np.errstate(invalid="ignore"):
        size = np.abs(values[:2000])
        size = size[size % 1 > 0]
        return bool(np.any((size < 1) | (size >= 1000) | (np.round(size, 3) != size)))
