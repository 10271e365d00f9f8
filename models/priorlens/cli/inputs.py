"""From a command's arguments to its data and settings."""

from contextlib import suppress
from dataclasses import replace

from priorlens.base.checks import checked_seed
from priorlens.base.errors import InputError
from priorlens.base.names import Names
from priorlens.base.options import kind_named, options_of
from priorlens.cli.arguments import FileArguments, TableArguments, VerifyArguments
from priorlens.cli.terminal import say
from priorlens.data.dataset import Dataset
from priorlens.data.from_files import Roles, Source, read_training, training_data
from priorlens.files.opening import FileOptions
from priorlens.files.table import Table
from priorlens.fitting.settings import Settings, checked_settings
from priorlens.likelihoods import requested
from priorlens.priors import PRIORS, prior_named
from priorlens.quadratic.design import Layout
from priorlens.report.account import what_was_read
from priorlens.samplers.posterior import Sampling


def file_options(arguments: FileArguments) -> FileOptions:
    return FileOptions(arguments.sheet, arguments.decimal, arguments.encoding, arguments.missing or ())


def roles_of(arguments: TableArguments) -> Roles:
    if arguments.table is not None and arguments.target is None:
        raise InputError("Name the column to explain with --target.")
    return Roles(
        arguments.target or "progression",
        use=arguments.use or (),
        keep=arguments.keep or (),
        drop=arguments.drop or (),
        categorical=arguments.categorical or (),
        precisions=arguments.precisions,
        offset=arguments.offset,
        complete_rows=arguments.complete_rows,
        target_rule=requested(arguments.likelihood, arguments.options)[1],
    )


def read_data(arguments: TableArguments, roles: Roles, on_cluster: bool = False) -> tuple[Dataset, Source]:
    """Read the table, and show what was read."""
    table, options = arguments.table, file_options(arguments)
    if on_cluster and not (table and table.is_dir()):
        raise InputError("--scheduler is for a folder of Parquet files.")
    if table is None:
        data, source = _diabetes(roles, options, arguments.intercept)
    else:
        data, source = read_training(
            table, roles, options, arguments.intercept, checked_seed(arguments.seed), on_cluster
        )
    for line in what_was_read(source, data):
        say(line)
    return data, source


def read_for_fits(
    arguments: VerifyArguments, settings: Settings, on_cluster: bool = False
) -> tuple[Dataset, Layout, Source]:
    roles, exempt = roles_of(arguments), arguments.unpenalized or []
    roles = replace(roles, weights=arguments.weights, relative=settings.scale_free, keep=[*roles.keep, *exempt])
    data, source = read_data(arguments, replace(roles, group=arguments.group, ordered=arguments.ordered), on_cluster)
    names = Names(data.encoding.inputs)
    penalised = data.penalised([names.require(name, "usable column") for name in exempt])
    return data, Layout(penalised, arguments.standardize, arguments.intercept), source


def settings_for_each_prior(arguments: VerifyArguments, sampling: Sampling) -> list[Settings]:
    alpha: float | str | None = arguments.alpha and arguments.alpha.strip().lower()
    with suppress(TypeError, ValueError):
        alpha = float(alpha)  # type: ignore[arg-type]
    names, options = arguments.priors or ["ridge", "lasso"], arguments.options
    own = {name: options_of(kind_named("prior", name, PRIORS)) for name in names}
    # Each option goes to the priors that have it. One that none has is left for `prior_named` to refuse.
    unclaimed = options.keys() - set[str]().union(*own.values())
    chosen = [prior_named(name, **{key: options[key] for key in own[name] | unclaimed}) for name in names]
    likelihood, priors = requested(arguments.likelihood, options)[0], {prior.name: prior for prior in chosen}
    return [checked_settings(prior, likelihood, alpha, arguments.scale, sampling) for prior in priors.values()]


def _diabetes(roles: Roles, options: FileOptions, intercept: bool) -> tuple[Dataset, Source]:
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(scaled=False, as_frame=True).frame.rename(columns={"target": "progression"})
    return training_data(Table(frame, "scikit-learn's, in raw units"), "the diabetes data", roles, options, intercept)
