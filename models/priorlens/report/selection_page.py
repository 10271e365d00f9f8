"""The report of `select`."""

import json

import numpy as np

from priorlens.complexity.selection import CRITERIA, Scores
from priorlens.report.html import inline_figure, render
from priorlens.report.tables import TextTable
from priorlens.wording import counted, number

MOST_ROWS = 15
SCORES = ("train_error", "df", "cv", "loo", "aic", "bic", "evidence", "mdl", "srm")


def choices_table(found: Scores) -> TextTable:
    rows = []
    for name in CRITERIA:
        if (choice := found.chosen[name]) is None:
            rows.append([name, "undefined", "", "", ""])
        else:
            line = found.table.loc[choice]
            rows.append([name, found.shown(choice), *(_score(k, line[k]) for k in ("df", "train_error", "cv"))])
    return TextTable(["criterion", found.over, "df", f"training {found.loss}", f"cv {found.loss}"], rows)


def scores_table(found: Scores, most: int | None = MOST_ROWS) -> TextTable:
    """The chosen candidates, and evenly spaced others. Each criterion's choice is emphasised."""
    table = found.table
    if most is not None and len(table) > most:
        spaced = np.linspace(0, len(table) - 1, most - 5).round().astype(int)
        table = table[table.index.isin([*found.chosen.values(), *table.index[spaced]])]
    named = "added" in table
    rows, strong = [], set()
    for row, (value, line) in enumerate(table.iterrows()):
        label = found.shown(value) + (f" +{line['added']}" if named and line["added"] else "")
        rows.append([label, *(_score(name, line[name]) for name in SCORES)])
        strong |= {(row, 1 + SCORES.index(name)) for name in SCORES if found.chosen.get(name) == value}
    return TextTable([found.over, f"training {found.loss}", *SCORES[1:]], rows, strong=frozenset(strong))


def _score(name: str, value: float) -> str:
    """Criteria on a log scale get one decimal, since only their differences matter."""
    if name in ("aic", "bic", "evidence", "mdl") and np.isfinite(value):
        return f"{value:,.1f}".replace("-", "−")
    return number(value, 3 if name == "df" else 4)


def remarks(found: Scores) -> list[str]:
    return [*(f"{name} is undefined: {why}." for name, why in found.undefined.items()), *found.notes]


def selection_page(found: Scores, read: list[str]) -> str:
    from priorlens.report.plot_selection import polynomials, selection

    return render(
        "selection.html",
        found=found,
        size=counted(found.count, "row"),
        remarks=remarks(found),
        choices=choices_table(found),
        scores=scores_table(found),
        all_scores=scores_table(found, None) if len(found.table) > MOST_ROWS else None,
        criteria=[inline_figure(selection(found), f"criteria{narrow:d}", narrow) for narrow in (False, True)],
        curves=found.curves and inline_figure(polynomials(found, found.curves), "curves"),
        evidence_error=number(found.table["evidence_se"].get(found.chosen["evidence"], 0.0), 1),
        read=read,
    )


def selection_json(found: Scores) -> str:
    rows = json.loads(found.table.reset_index().to_json(orient="records", double_precision=15))
    record = {
        "over": found.over,
        "chosen": found.chosen,
        "undefined": found.undefined,
        "notes": found.notes,
        "table": rows,
    }
    return json.dumps(record, indent=1, ensure_ascii=False) + "\n"
