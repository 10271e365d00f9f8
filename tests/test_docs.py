"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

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
