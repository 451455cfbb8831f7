"""The docs' examples run, and name only commands, options, settings, files and headings that exist."""

import json
import re
import shlex
from pathlib import Path

import pytest
import typer

from fermtwin.services.asyncapi import asyncapi
from fermtwin.services.cli import app
from fermtwin.services.settings import Settings
from fermtwin.twin.events import to_json
from helpers import readings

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


def test_the_asyncapi_file_is_what_the_models_give():
    assert json.loads((ROOT / "docs/asyncapi.json").read_text()) == asyncapi()


def test_the_notebook_runs():
    cells, names = json.loads((ROOT / "examples/research.ipynb").read_text())["cells"], {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    assert names["error_plato"] < 0.5 and names["in_12_h"][15] < names["in_12_h"][10]


def test_the_readmes_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.jsonl").write_text("\n".join(map(to_json, readings(2))))
    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.count('"type":"forecast"') == 3
