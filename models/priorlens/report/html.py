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
    return _environment().get_template(template).render(version=version("priorlens"), script=script(), **values)


@cache
def script() -> tuple[Markup, str]:
    """The page's program, and the hash that lets it, and nothing else, run."""
    text = (files("priorlens.report") / "templates" / "page.js").read_text(encoding="utf-8")
    return Markup(text), b64encode(sha256(text.encode()).digest()).decode()


def inline_figure(figure: "Canvas", name: str, narrow: bool = True) -> Markup:
    """With its finding as a caption. `name` keeps this figure's ids apart from those of others on the page."""
    figure.for_page(narrow)
    svg, title = figure._repr_svg_(), escape(printable(" ".join(figure.finding.split()), 200))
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
    body = re.sub(r"<style.*?</style>", "", body, flags=re.DOTALL)  # it would apply to the whole page
    return Markup(
        f'<figure><figcaption>{title}</figcaption><svg {opening[1]} role="img" aria-label="{title}">{body}</figure>'
    )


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
