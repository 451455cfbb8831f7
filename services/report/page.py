"""The page as one file, which needs no network."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def report_page(title: str, data: dict[str, Any]) -> str:
    """`data` comes from `report_data`."""
    return _TEMPLATES.get_template("page.html").render(title=title, data=data, plotly=get_plotlyjs())
