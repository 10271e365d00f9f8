"""priorlens select."""

from dataclasses import replace

from priorlens.api.progress import progress_display
from priorlens.cli.arguments import SelectArguments
from priorlens.cli.inputs import read_aloud, reader_for, roles_of
from priorlens.cli.terminal import say, show
from priorlens.complexity.selection import checked_family, requested_over, select_dataset
from priorlens.data.names import Names
from priorlens.distributions.registry import prior_named
from priorlens.errors import InputError
from priorlens.numerics.design import Layout
from priorlens.options import checked_seed, integer
from priorlens.report.account import what_was_read
from priorlens.report.selection_page import choices_table, remarks, scores_table, selection_json, selection_page
from priorlens.writing import require_writable, staged


def run(arguments: SelectArguments) -> int:
    out, over, cv = arguments.out, checked_family(arguments.over), integer("--folds", arguments.folds, 2)
    prior = prior_named(arguments.prior, **arguments.options)
    require_writable(out)
    if arguments.ordered and arguments.group:
        raise InputError("Give --group or --ordered, not both.")
    # Missing values in the other columns should cost a polynomial no rows.
    column = arguments.column
    roles = roles_of(replace(arguments, use=[column]) if column else arguments)
    asked, rule = requested_over(over, arguments.likelihood, arguments.options)
    data, source = read_aloud(
        reader_for(arguments, roles.target), replace(roles, folds=arguments.group, target_rule=rule)
    )
    data = data.scored_forward(arguments.ordered)
    layout = Layout(data.every_term, arguments.standardize, arguments.intercept)
    if not data.in_memory:
        raise InputError("select needs the rows in memory, and this folder has too many.")
    column = column and Names(data.encoding.inputs).require(column)

    with progress_display() as job:
        job("Selection")("scoring the candidates", 0.0)
        seed = checked_seed(arguments.seed)
        found = select_dataset(data, layout, over, prior, asked, arguments.values, column, cv, None, seed)
        page = selection_page(found, what_was_read(source, data))
        with staged(out) as scratch:
            (scratch / "selection.html").write_bytes(page.encode(errors="replace"))
            (scratch / "selection.json").write_bytes(selection_json(found).encode(errors="replace"))
    show(scores_table(found))
    show(choices_table(found))
    say()
    for line in (f"{found.finding}.", *remarks(found)):
        say(f"- {line}")
    say(f"\nWrote {out / 'selection.html'}, with selection.json beside it.")
    return 0
