"""The manual's links, and the commands and options that it names."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from capture_app.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def options(command):
    own = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    return own.union(["--help"], *map(options, getattr(command, "commands", {}).values()))


def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_commands_and_options_exist(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    assert set(re.findall(r"`(--[a-z][\w-]*)", text)) <= options(get_command(app))
    for line in re.findall(r"(?:^|\$\()(?:ae2vid-capture|python run\.py) (?!test)([a-z][^#)\n]*)", text, re.MULTILINE):
        command, words = get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= options(command), line
