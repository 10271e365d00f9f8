"""What priorlens raises and warns of."""


class InputError(ValueError):
    """The data or the arguments cannot be used. The message names the place, the cause and the way out."""


class PriorlensWarning(UserWarning):
    """A result came back, with something its user must know: a column left out, or chains that disagree."""
