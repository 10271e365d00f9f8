"""Lists, counts and suggestions in English."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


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
