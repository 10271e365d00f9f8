"""The one table of a report: every column once, with its levels beneath."""

from priorlens.findings.first_screen import difference_cells, range_of, ratio_cells
from priorlens.findings.records import Analysis
from priorlens.findings.sizes import Change
from priorlens.fitting.result import Result
from priorlens.report.tables import TextTable
from priorlens.wording import counted, level_name, number, probability


def column_table(analysis: Analysis, with_levels: bool = True) -> TextTable:
    """Its sizes are the leader's. Beside them are the point estimates' coefficients, which are other quantities."""
    fit, drivers, sizes = analysis.leader, analysis.drivers, analysis.sizes
    modes = {
        f"{each.settings.prior.label} MAP": dict(zip(each.terms, each.point.coef.tolist(), strict=True))
        for each in analysis.fits
        if each.has_alpha
    }
    columns = {column.name: column for column, _ in fit.own_terms}
    apart = {fit.encoding.columns[k].name for k in fit.encoding.column_of_term[~fit.layout.shared]}
    rows, beneath = list[dict[str, str]](), set()

    def coefficients(term: str) -> dict[str, str]:
        return {label: number(coef[term]) for label, coef in modes.items() if term in coef}

    for name in sizes.changes or columns:
        column, changes = columns[name], sizes.changes.get(name, [])
        row = {"column": name, "finding": drivers.named.get(name, "withheld" if name in drivers.withheld else "")}
        if name in drivers.probability and name not in apart:
            row["P(matters)"] = probability(drivers.probability[name])
        row["prior"] = sizes.sensitivity["diagnosis"].get(name, "")
        if len(column.levels) < 3:
            rows.append(
                row | coefficients(column.terms[0]) | (_cells(fit, changes[0], analysis.level) if changes else {})
            )
            continue
        shown = f"{len(changes) + 1} commonest of " if 0 < len(changes) < len(column.levels) - 1 else ""
        rows.append(row | {"compared": shown + counted(len(column.levels), "level")})
        if not (with_levels and changes):
            continue
        by_level = {changes[0].first: {"compared": "the reference"}} | {
            each.second: _cells(fit, each, analysis.level) | {"compared": f"against {each.first}"} for each in changes
        }
        counts = dict(zip(column.levels, column.rows_by_level(fit.count).tolist(), strict=True))
        for level, cells in by_level.items():
            beneath.add(len(rows))
            rows.append(
                {"column": f"{name}[{level}]", "rows": f"{counts[level]:,.0f}"}
                | coefficients(f"{name}[{level}]")
                | cells
            )

    interval = f"{level_name(analysis.level)} interval"
    order = ["column", "finding", "P(matters)", "prior", "rows", "compared", "change", interval, "odds ratio", *modes]
    head = [key for key in order if any(row.get(key) for row in rows)]
    strong = frozenset((k, 1) for k, row in enumerate(rows) if k not in beneath and row["column"] in drivers.named)
    return TextTable(
        head, [[row.get(key, "") for key in head] for row in rows], strong=strong, beneath=frozenset(beneath)
    )


def _cells(fit: Result, change: Change, level: float) -> dict[str, str]:
    middle, lower, upper = difference_cells(fit, change.difference)
    cells = {
        "compared": range_of(fit, change),
        "change": middle,
        f"{level_name(level)} interval": f"{lower} to {upper}",
    }
    if change.odds_ratio is not None:
        cells["odds ratio"] = "{} ({})".format(*ratio_cells(change.odds_ratio))
    return cells
