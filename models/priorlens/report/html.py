"""Templates, in which every value is escaped, and figures as inline SVG."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from priorlens.wording import counted, listed, printable

if TYPE_CHECKING:
    from priorlens.report.plot_style import Canvas


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(version=version("priorlens"), **values)


def scripts(with_plotly: bool) -> dict[str, Markup]:
    """The page's programs, by the hashes that let them, and nothing else, run."""
    folder = files("priorlens.report") / "templates"
    texts = [(folder / "page.js").read_text(encoding="utf-8")]
    if with_plotly:
        from plotly.offline import get_plotlyjs

        # The bundle only names its licence, whose text must go with every copy.
        licence = (folder / "plotly_licence.txt").read_text(encoding="utf-8")
        texts.insert(0, f"/*!\n{licence}*/\n{get_plotlyjs()}")
    return {b64encode(sha256(text.encode()).digest()).decode(): Markup(text) for text in texts}


def inline_svg(figure: "Canvas", name: str) -> Markup:
    """`name` keeps this figure's ids apart from those of others on the page."""
    svg = figure._repr_svg_()
    title = escape(" ".join(figure.get_suptitle().replace(r"\$", "$").split()))
    opening = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', svg)
    assert opening is not None
    numbers: dict[str, int] = {}

    def renamed(found: re.Match[str]) -> str:
        """Some of matplotlib's ids hash a layout's last digits, which differ from one process to another."""
        return f"{found[1]}{name}-{numbers.setdefault(found[2], len(numbers))}"

    # Only inside tags: between them is the users' text, which matplotlib has escaped.
    body = re.sub(
        r"<[^>]*>", lambda tag: re.sub(r'( id="|url\(#|href="#)([^")]*)', renamed, tag[0]), svg[opening.end() :]
    )
    return Markup(f'<svg {opening[1]} role="img" aria-label="{title}">{body}')


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("priorlens.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str and not value.isprintable() else value,
    )
    environment.filters |= {"counted": counted, "listed": listed}
    environment.filters["css_text"] = lambda text: re.sub(r"[^\w -]", lambda found: f"\\{ord(found[0]):x} ", text)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
