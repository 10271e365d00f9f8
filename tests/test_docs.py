"""The manual's examples run, its commands parse, and its links lead somewhere."""

import doctest
import inspect
import re
import shlex
from functools import cached_property
from pathlib import Path

import pytest
from typer.main import get_command

import priorlens
from priorlens.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def code_in(page, language):
    return "\n".join(code for kind, code in FENCED.findall(page.read_text(encoding="utf-8")) if kind == language)


def prose_in(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def commands_in(page):
    return re.findall(r"(?:^|uv run )priorlens (.*)", code_in(page, "sh"), re.MULTILINE)


def anchors_in(page):
    """GitHub's anchors: each heading in lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.*)", prose_in(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if code_in(page, "python")], ids=lambda page: page.name)
@pytest.mark.slow
def test_python_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec(code_in(page, "python"), {})


@pytest.mark.parametrize("line", [line for page in PAGES for line in commands_in(page)])
def test_commands_parse(line):
    name, *arguments = shlex.split(line, comments=True)
    get_command(app).commands[name].make_context(name, arguments)


def test_links_lead_to_files_and_headings():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_in(page))]
    broken = []
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{page.name}: {link}")
    assert links and broken == []


def public_objects():
    """By name: every public function and class, and the methods and properties of priorlens's own that classes have."""
    found = {name: getattr(priorlens, name) for name in priorlens.__all__ if name != "plots"}
    found |= {f"plots.{name}": getattr(priorlens.plots, name) for name in priorlens.plots.__all__}
    for name, kind in list(found.items()):
        bases = [base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("priorlens")]
        for base in bases:
            for member, value in vars(base).items():
                is_code = inspect.isfunction(value) or isinstance(value, property | cached_property)
                if is_code and not member.startswith(("_", "set_")):  # scikit-learn adds set_fit_request and the like
                    found[f"{name}.{member}"] = value
    return {name: value for name, value in found.items() if ":meta private:" not in (value.__doc__ or "")}


@pytest.mark.slow
def test_every_public_name_has_a_docstring_and_every_function_an_example_and_its_arguments():
    lacking = []
    for name, value in public_objects().items():
        text = value.__doc__ or ""
        if not text:
            lacking.append(f"{name}: a docstring")
        elif inspect.isfunction(value):
            arguments = [each for each in inspect.signature(value).parameters if each != "self"]
            wanted = [">>>", "(Returns|Yields):", *(rf"\b{argument}\b" for argument in arguments)]
            lacking += [f"{name}: {pattern}" for pattern in wanted if not re.search(pattern, text)]
    assert lacking == []


@pytest.mark.slow
def test_the_docstrings_examples_give_what_they_show(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runner, parser = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE), doctest.DocTestParser()
    # Every example may use the names that the package's own docstring sets up.
    shared = parser.get_doctest(priorlens.__doc__, {}, "priorlens", None, 0)
    runner.run(shared, clear_globs=False)
    for name, value in public_objects().items():
        runner.run(parser.get_doctest(value.__doc__ or "", shared.globs, name, None, 0))
    assert runner.tries > 50 and runner.failures == 0
