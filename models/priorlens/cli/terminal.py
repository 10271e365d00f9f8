"""What the terminal shows. Users' names go out as plain text, never as markup or control codes."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from priorlens.report.tables import TextTable
from priorlens.wording import printable


def _console() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 160)
    return console


def say(text: str = "", style: str = "") -> None:
    console = _console()
    console.print(Text(printable(text), style), soft_wrap=True)


def show(table: TextTable) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    span = (len(table.head) - 1) // (len(table.groups) or 1)
    for index, name in enumerate(table.head):
        group = f"{table.groups[(index - 1) // span]}\n" if table.groups and index else ""
        shown.add_column(Text(printable(group + name)), justify="right" if index else "left", overflow="fold")
    for r, row in enumerate(table.rows):
        shown.add_row(*(Text(printable(cell), "bold" * ((r, c) in table.strong)) for c, cell in enumerate(row)))
    say()
    _console().print(shown)
