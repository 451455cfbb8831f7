"""The docs name only commands, options, settings, files and headings that exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from fermtwin.services.cli import app
from fermtwin.services.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", line.lstrip("# ")).lower().replace(" ", "-")
        for line in page.read_text().splitlines()
        if line.startswith("#")
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists() and (not anchor or anchor in anchors(other)), f"{target}#{anchor}"
    paths = re.findall(r"\b((?:twin|control|simulators|services|benchmarks|deploy)/[\w/]+\.py)", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_command_in_a_shell_block_parses():
    blocks = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)]
    lines = [
        shlex.split(line, comments=True)[1:]
        for block in blocks
        for line in block.splitlines()
        if line.startswith("fermtwin ")
    ]
    assert len(lines) > 10
    for words in lines:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        command.make_context("fermtwin", words[: words.index(">")] if ">" in words else words)


def test_every_setting_is_in_the_table():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/service.md").read_text()))
    assert Settings.model_fields.keys() - listed == {"v"}
