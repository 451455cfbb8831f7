"""The docs' examples, and the files that a reader is taken to have."""

import re
import shlex
from pathlib import Path

from helpers import ALE

ROOT = Path(__file__).parents[1]


def pages_in(folder):
    return [folder / "README.md", *sorted(folder.glob("docs/*.md"))]


PAGES = pages_in(ROOT)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("fermtwin ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


def save_files(page):
    """In the working folder. Each TOML example has its name in its first line."""
    rows = "\n".join(f"{hours},{ALE(hours):.2f},{20 + hours % 3 / 10}" for hours in range(80))
    for name in ("my-batch.csv", "batch.csv"):
        Path(name).write_text(f"Hours,Plato,Temp\n{rows}")
    rows = "\n".join(f"B{n},Pale,{day},{ALE(day * (22 + n)):.1f}" for n in range(4) for day in range(8))
    Path("cellar.csv").write_text(f"Batch,Brand,Day,Plato\n{rows}")
    fields = "<NAME>Pale</NAME><OG>1.048</OG><FG>1.010</FG><PRIMARY_TEMP>19</PRIMARY_TEMP>"
    Path("pale.xml").write_text(f"<RECIPES><RECIPE>{fields}</RECIPE></RECIPES>")
    for block in blocks(page, "toml"):
        Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        for certificate in re.findall(r"[\w-]+\.(?:der|pem)", block):
            Path(certificate).touch()
