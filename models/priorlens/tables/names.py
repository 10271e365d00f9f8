"""Names and labels, compared as a person would compare them."""

import unicodedata
from collections.abc import Sequence

from priorlens.base.errors import InputError, quoted, suggestion

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"))


def tidy(text: str) -> str:
    """Without padding or invisible marks, and with accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def loose(text: str) -> str:
    """Equal for spellings that differ only in case, width, padding or a closing full stop."""
    folded = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return folded.removesuffix(".") or folded


class Names:
    """Looks up names exactly or, failing that, loosely."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name for name in names if name]
        self._exact = set(self.names)
        self._loose: dict[str, list[str]] = {}
        for name in self.names:
            self._loose.setdefault(loose(name), []).append(name)

    def get(self, wanted: str) -> str | None:
        for spelling in (wanted, tidy(wanted)):
            if spelling in self._exact:
                return spelling
        matches = self._loose.get(loose(wanted), [])
        if len(set(matches)) > 1:
            raise InputError(f'"{wanted}" could mean {quoted(matches)}. Spell it exactly.')
        return matches[0] if matches else None

    def require(self, wanted: str, what: str = "column") -> str:
        found = self.get(wanted)
        if found is None:
            raise InputError(f'There is no {what} "{wanted}". {suggestion(wanted, self.names)}')
        return found
