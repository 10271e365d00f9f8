"""From a command's arguments to its data and settings."""

from collections.abc import Mapping
from typing import Any

from priorlens.analysis.settings import Settings, checked_settings
from priorlens.base.checks import checked_seed
from priorlens.base.errors import InputError
from priorlens.base.names import Names
from priorlens.cli.terminal import say
from priorlens.data.dataset import Dataset
from priorlens.data.design import Layout
from priorlens.data.from_files import Roles, Source, read_training, training_data
from priorlens.files.opening import FileOptions
from priorlens.files.table import Table
from priorlens.inference.posterior import Sampling
from priorlens.priors import options_of, prior_named
from priorlens.report.account import what_was_read

type Arguments = Mapping[str, Any]


def file_options(arguments: Arguments) -> FileOptions:
    return FileOptions(arguments["sheet"], arguments["decimal"], arguments["encoding"], arguments["missing"] or ())


def read_data(arguments: Arguments, relative: bool = False) -> tuple[Dataset, Layout, Source]:
    """Read the table, and show what was read. If `relative`, precisions are rescaled to average 1."""
    table, target, intercept = arguments["table"], arguments["target"], arguments["intercept"]
    if table is not None and target is None:
        raise InputError("Name the column to explain with --target.")
    lists = {name: arguments[name] or () for name in ("use", "drop", "categorical")}
    roles = Roles(
        target or "progression",
        weights=arguments.get("weights"),
        precisions=arguments.get("precisions"),
        groups=arguments.get("group"),
        relative=relative,
        complete_rows=arguments["complete_rows"],
        keep=[*(arguments["keep"] or ()), *(arguments.get("unpenalized") or ())],
        **lists,
    )
    if arguments.get("scheduler") and not (table and table.is_dir()):
        raise InputError("--scheduler is for a folder of Parquet files.")
    if table is None:
        data, source = _diabetes(roles, file_options(arguments), intercept)
    else:
        seed, on_cluster = checked_seed(arguments["seed"]), bool(arguments.get("scheduler"))
        data, source = read_training(table, roles, file_options(arguments), intercept, seed, on_cluster)
    names = Names(data.encoding.inputs)
    exempt = [names.require(name, "usable column") for name in arguments.get("unpenalized") or ()]
    layout = Layout(data.penalised(exempt), arguments["standardize"], intercept)
    for line in what_was_read(source, data):
        say(line)
    return data, layout, source


def settings_for_each_prior(arguments: Arguments, sampling: Sampling) -> list[Settings]:
    alpha = arguments["alpha"]
    if alpha is not None:
        try:
            alpha = float(alpha)
        except ValueError:
            alpha = alpha.strip().lower()
    names = arguments["priors"] or ["ridge", "lasso"]
    options = {option: arguments.get(option) for option in ("l1_ratio", "relevant")}
    # Each option goes to the priors that have it. One that none has is left for `prior_named` to refuse.
    unclaimed = options.keys() - set().union(*map(options_of, names))
    chosen = [prior_named(name, **{key: options[key] for key in options_of(name) | unclaimed}) for name in names]
    priors = {prior.name: prior for prior in chosen}
    return [
        checked_settings(prior, alpha, arguments["scale"], arguments["sigma"], sampling) for prior in priors.values()
    ]


def _diabetes(roles: Roles, options: FileOptions, intercept: bool) -> tuple[Dataset, Source]:
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(scaled=False, as_frame=True).frame.rename(columns={"target": "progression"})
    return training_data(Table(frame, "scikit-learn's, in raw units"), "the diabetes data", roles, options, intercept)
