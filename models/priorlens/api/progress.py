"""Telling the user how long work will take: a bar where one can be redrawn, and otherwise a line now and then."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from priorlens.numerics.threads import Progress

# In seconds: before a bar appears; between the lines of a log; and of a job that is announced as long.
QUIET, LINE_EVERY, LONG = 1.5, 30.0, 600.0
BAR = "{desc} {percentage:3.0f}%|{bar:24}| {remaining} left"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


class Meter:
    """The time left is that of the present stage, at the pace that it has had."""

    def __init__(self) -> None:
        self._is_live = False
        with suppress(AttributeError, ValueError):  # it may have been replaced, or closed
            self._is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._began = self._stage_began = self._told = monotonic()
        self._stage, self._done, self._has_warned = "", 0.0, False
        self._bar: Any = None

    def expect(self, seconds: float, what: str = "At this size the work") -> None:
        if seconds > LONG and not self._has_warned:
            self._has_warned = True
            self._say(f"{what} may take about {duration(seconds)}. Ctrl-C stops it.")

    def show(self, stage: str, done: float) -> None:
        now = monotonic()
        if stage != self._stage or done < self._done:
            self.close()
            self._stage, self._stage_began = stage, now
        self._done, spent = done, now - self._stage_began
        left = spent * (1 - done) / done if done > 0 and spent > QUIET else 0.0
        self.expect(left, f'The stage "{stage}"')
        if self._is_live and now - self._began > QUIET:
            from tqdm import tqdm

            if self._bar is None:
                self._bar = tqdm(desc=stage, total=1.0, initial=done, bar_format=BAR, leave=False, smoothing=0)
            self._bar.update(min(done, 1.0) - self._bar.n)
        elif now - self._told > LINE_EVERY:
            self._say(f"{stage}: about {duration(left)} left" if left else stage)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _say(self, text: str) -> None:
        self.close()
        self._told = monotonic()
        with suppress(AttributeError, ValueError):
            sys.stderr.write(f"{text}\n")


@contextmanager
def progress_display(expected: float = 0.0) -> Iterator[Callable[[str], Progress]]:
    """Gives a `Progress` for each named job. The work is `expected` to take about so many seconds."""
    meter = Meter()
    meter.expect(expected)
    try:
        yield lambda job: lambda stage, done: meter.show(f"{job}: {stage}", done)
    finally:
        meter.close()
