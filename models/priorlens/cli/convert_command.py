"""priorlens convert."""

from priorlens.adapters.conventions import CONVENTIONS, convention_named, convert
from priorlens.base.errors import InputError
from priorlens.cli.inputs import Arguments
from priorlens.cli.terminal import say


def run_convert(arguments: Arguments) -> int:
    value, source, to, prior = (arguments[name] for name in ("value", "source", "to", "prior"))
    facts = {name: arguments[name] for name in ("n", "sigma", "y_sd", "l1_ratio")}
    convert(value, source, to or source, prior, **facts)  # what stops every conversion is an error
    for name in [convention_named(to)] if to else CONVENTIONS:
        try:
            found = convert(value, source, name, prior, **facts)
        except InputError as reason:
            say(f"{name:<13} {'–':<18} {reason}")
            continue
        mixing = f", with the mixing number {found.l1_ratio:.10g}" * (0 < found.l1_ratio < 1)
        say(f"{name:<13} {found.value:<18.10g} {CONVENTIONS[name]}{mixing}")
    return 0
