"""The page that an experiment writes: its question, mathematics, figures and computed findings."""

import argparse
import inspect
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import priorlens

REPORTS = Path(__file__).resolve().parent.parent / "reports"
BLUE, ORANGE, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
GREY, INK = "#888888", "#1a1a1a"
COLOURS = {"ridge": BLUE, "lasso": ORANGE, "elastic-net": GREEN, "horseshoe": PINK}


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="fewer repeats: the same claims, with more noise")
    parser.add_argument("--out", type=Path, help="the folder for pages (default: reports, or reports-quick)")
    found = parser.parse_args()
    found.out = found.out or (REPORTS.with_name("reports-quick") if found.quick else REPORTS)
    return found


class Page:
    """`introduction` is a script's docstring: a title, then the question, then the mathematics."""

    def __init__(self, script: str, introduction: str | None) -> None:
        options = arguments(introduction)
        self.name, self.quick = Path(script).stem, bool(options.quick)
        self.folder: Path = options.out / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.parts = [f"# {inspect.cleandoc(introduction or '')}"]
        self.claims: list[tuple[bool, str]] = []

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @contextmanager
    def figure(
        self, name: str, title: str, height: float, rows: int = 1, columns: int = 1, **layout: Any
    ) -> Iterator[Any]:
        """Gives the axes, and saves them."""
        with priorlens.plots.canvas(title, height) as figure:
            yield figure.subplots(rows, columns, **layout)
        self.show(name, figure)

    def show(self, name: str, figure: Any) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=self.size(110, 30))
        self.parts.append(f"![{' '.join(figure.get_suptitle().split())}]({name}.png)")

    def text(self, text: str) -> None:
        self.parts.append(text)

    def table(self, frame: pd.DataFrame, form: str = "{:.3g}") -> None:
        def shown(value: Any) -> str:
            return value if isinstance(value, str) else "" if pd.isna(value) else form.format(value)

        rows = [[frame.index.name or "", *map(str, frame.columns)], ["---", *["---:"] * frame.shape[1]]]
        rows += [[str(name), *map(shown, values)] for name, *values in frame.itertuples()]
        self.parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))

    def claim(self, holds: Any, finding: str) -> None:
        self.claims.append((bool(holds), finding))

    def finish(self) -> None:
        """Write the page, and exit with status 1 if a claim failed."""
        findings = "\n".join(f"- {'' if holds else '**This claim failed.** '}{text}" for holds, text in self.claims)
        command = f"python experiments/{self.name}.py{' --quick' * self.quick}"
        parts = [*self.parts, "## Findings", findings, f"Made by `{command}`. [All experiments](../README.md)"]
        scratch = self.folder / "README.md.part"
        scratch.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        scratch.replace(self.folder / "README.md")
        print(findings)
        sys.exit(0 if all(holds for holds, _ in self.claims) else 1)


def short_fit(x: Any, y: Any, prior: str, **keywords: Any) -> priorlens.Fit:
    """For uses that need no converged chain of their own: a mode at a given alpha, or one draw among many."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", priorlens.PriorlensWarning)
        return priorlens.fit(x, y, prior, **{"draws": 10, "chains": 1, "max_thin": 1, **keywords})
