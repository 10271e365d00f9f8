"""Names and labels, compared as a person would compare them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np

from priorlens.errors import InputError
from priorlens.wording import quoted, suggestion

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"))


def tidy(text: str) -> str:
    """Without padding or invisible marks, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def loose(text: str) -> str:
    """Equal for spellings that differ only in case, width, padding or a closing full stop."""
    folded = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return folded.removesuffix(".") or folded


def label(value: object) -> str:
    """A level as text. 3 and 3.0 are one level, since a missing value turns whole numbers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def unambiguous(value: float) -> str:
    """A number as text that reads back the same under either decimal mark, or not at all: 1.234 is "1.2340"."""
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


class Names:
    """Looks up names exactly or, failing that, loosely."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name for name in names if name]
        self._exact = set(self.names)
        self._loose: dict[str, list[str]] = {}
        for name in self.names:
            self._loose.setdefault(loose(name), []).append(name)

    def matches(self, wanted: str) -> list[str]:
        exact = [spelling for spelling in (wanted, tidy(wanted)) if spelling in self._exact]
        return exact[:1] or list(dict.fromkeys(self._loose.get(loose(wanted), [])))

    def get(self, wanted: str) -> str | None:
        if len(matches := self.matches(wanted)) > 1:
            raise InputError(f'"{wanted}" could mean {quoted(matches)}. Spell it exactly.')
        return matches[0] if matches else None

    def require(self, wanted: str, what: str = "column", purpose: str = "") -> str:
        found = self.get(wanted)
        if found is None:
            raise InputError(f'There is no {what} "{wanted}"{purpose}. {suggestion(wanted, self.names)}')
        return found

    def require_offset(self, wanted: str) -> tuple[str, bool]:
        """The column that is meant by its name or by "log(name)", and whether its logarithm is wanted."""
        logged = None if self.get(wanted) else re.fullmatch(r"(?i)l(?:og|n)\((.+)\)", wanted)
        return self.require(logged[1] if logged else wanted), logged is not None


def require_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")
