"""priorlens convert."""

from priorlens.adapters.conventions import CONVENTIONS, Converted, convention_named, convert
from priorlens.cli.arguments import ConvertArguments
from priorlens.cli.terminal import say
from priorlens.errors import InputError


def run(arguments: ConvertArguments) -> int:
    def converted(to: str) -> Converted:
        facts = {"n": arguments.n, "sigma": arguments.sigma, "y_sd": arguments.y_sd, "l1_ratio": arguments.l1_ratio}
        return convert(
            arguments.value,
            arguments.source,
            to,
            arguments.prior,
            likelihood=arguments.likelihood,
            penalty_factors=arguments.penalty_factors,
            **facts,
        )

    converted(arguments.to or arguments.source)  # what stops every conversion is an error
    for name in [convention_named(arguments.to)] if arguments.to else CONVENTIONS:
        try:
            found = converted(name)
        except InputError as reason:
            say(f"{name:<16} {'–':<18} {reason}")
            continue
        mixing = f", with the mixing number {found.l1_ratio:.10g}" if 0 < found.l1_ratio < 1 else ""
        say(f"{name:<16} {found.value:<18.10g} {CONVENTIONS[name]}{mixing}")
    if arguments.penalty_factors or "glmnet" in f"{arguments.source} {arguments.to}":
        state = (
            "That is allowed for" if arguments.penalty_factors else "To allow for any, give each as --penalty-factor"
        )
        say(f"glmnet rescales penalty factors to average 1, and priorlens does not. {state}.")
    return 0
