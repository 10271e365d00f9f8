"""From a command's arguments to its data and settings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from priorlens.cli.arguments import FileArguments, TableArguments, VerifyArguments
from priorlens.cli.terminal import say
from priorlens.data.dataset import Dataset
from priorlens.data.from_files import Reader, Roles, Source, reader_of, training_data
from priorlens.data.names import Names
from priorlens.data.read import FileOptions
from priorlens.data.read_layout import FileTable
from priorlens.data.target import TargetRule
from priorlens.data.term_options import TermOptions
from priorlens.distributions.registry import is_open, requested
from priorlens.errors import InputError
from priorlens.findings.choice import Brief
from priorlens.fitting.settings import Settings, settings_for_each
from priorlens.numerics.design import Layout
from priorlens.options import checked_seed
from priorlens.report.account import in_brief, what_was_read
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


def reader_for(arguments: TableArguments, target: str, on_cluster: bool = False) -> Reader:
    table, options = arguments.table, file_options(arguments)
    if on_cluster and not (table and table.is_dir()):
        raise InputError("--scheduler is for a folder of Parquet files.")
    if table is None:
        return partial(_diabetes, options, arguments.intercept)
    return reader_of(table, target, options, arguments.intercept, checked_seed(arguments.seed), on_cluster)


def read_aloud(reader: Reader, roles: Roles, brief: bool = False) -> tuple[Dataset, Source]:
    data, source = reader(roles)
    lines = what_was_read(source, data)
    for line in in_brief(lines) if brief else lines:
        say(line)
    return data, source


def term_options(arguments: VerifyArguments) -> TermOptions:
    def pairs(option: str, example: str, texts: list[str] | None) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for text in texts or ():
            name, _, value = (each.strip() for each in text.rpartition("="))
            if not name:
                raise InputError(f'{option} takes a term, "=" and a value, as in "{example}". It was given "{text}".')
            if name in found:
                raise InputError(f'{option} names "{name}" twice.')
            found[name] = value
            with suppress(ValueError):
                found[name] = float(value)
        return found

    factors = pairs("--penalty-factor", "age=0.5", arguments.penalty_factors)
    priors = {
        name: str(value) for name, value in pairs("--term-prior", "age=normal(0, 1)", arguments.term_priors).items()
    }
    return TermOptions.given(arguments.unpenalized or (), factors, priors)


def read_for_fits(
    arguments: VerifyArguments, all_settings: list[Settings], on_cluster: bool = False, in_short: bool = False
) -> tuple[list[Settings], Dataset, Layout, Source, Brief]:
    """The settings come back with the likelihood that an offset implies, if it was left open."""
    roles, terms, settings = roles_of(arguments), term_options(arguments), all_settings[0]
    roles = replace(
        roles,
        weights=arguments.weights,
        counts=arguments.counts,
        trials=arguments.trials,
        relative=settings.scale_free,
        keep=[*roles.keep, *(arguments.unpenalized or ())],
        group=arguments.group,
        ordered=arguments.ordered,
        additive=settings.prior.has_blocks,
    )
    reader = reader_for(arguments, roles.target, on_cluster)
    rule = requested(arguments.likelihood, arguments.options, arguments.trials is not None)[1]
    data, source = read_aloud(reader, replace(roles, target_rule=rule._replace(may_imply=True)), in_short)
    if data.implied_likelihood:
        implied = requested(data.implied_likelihood, arguments.options)[0]
        all_settings = [replace(each, likelihood=implied) for each in all_settings]
        say(f"The offset is the logarithm of an exposure, so the likelihood is {implied.name}.")
    terms = terms._replace(
        unpenalized=[Names(data.encoding.inputs).require(str(name), "usable column") for name in terms.unpenalized]
    )

    def layout_of(data: Dataset) -> Layout:
        return terms.layout(data, arguments.standardize, arguments.intercept)

    def again(rule: TargetRule) -> tuple[Dataset, Layout]:
        other, _ = reader(replace(roles, target_rule=rule, relative=not settings.likelihood.fixed, additive=True))
        return other, layout_of(other)

    brief = Brief(again, data, all_settings[0], is_open(arguments.likelihood, arguments.options), terms.priors != {})
    return all_settings, data, layout_of(data), source, brief


def settings_for_each_prior(arguments: VerifyArguments, priors: Sequence[str], sampling: Sampling) -> list[Settings]:
    alpha: float | str | None = arguments.alpha and arguments.alpha.strip().lower()
    with suppress(TypeError, ValueError):
        alpha = float(alpha)  # type: ignore[arg-type]
    likelihood = requested(arguments.likelihood, arguments.options, arguments.trials is not None)[0]
    return settings_for_each(priors, likelihood, alpha, arguments.scale, sampling, arguments.options)


def _diabetes(options: FileOptions, intercept: bool, roles: Roles) -> tuple[Dataset, Source]:
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(scaled=False, as_frame=True).frame.rename(columns={"target": "progression"})
    return training_data(
        FileTable(frame, "scikit-learn's, in raw units"), "the diabetes data", roles, options, intercept
    )
