"""What priorlens raises and warns of, and the wording that its messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """The data or the arguments cannot be used. The message names the place, the cause and the way out."""


class PriorlensWarning(UserWarning):
    """A result came back, with something its user must know: a column left out, or chains that disagree."""


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names in quotes as an English list, cut short after `most`."""
    return listed([f'"{name}"' for name in names], most)


def listed(items: Sequence[str], most: int = 8) -> str:
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the nearest of the known names, or lists them if none is near."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f'Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else f"There are {quoted(known, 12)}."
