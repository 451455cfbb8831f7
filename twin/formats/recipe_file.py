"""Loads recipes from TOML files in °C or °F: the shipped ones, a cellar's own, or any file by its path."""

import os
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fermtwin.twin.chemistry.units import Units, to_celsius
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.formats.text import read_toml
from fermtwin.twin.schema.recipe import Recipe

SHIPPED_RECIPES = Path(__file__).parents[1] / "recipes"
_IN_CELSIUS = {"temp_f": "temp_c", "min_f": "min_c", "max_f": "max_c", "max_ramp_f_per_h": "max_ramp_c_per_h"}


def recipe_paths(own: Path | None = None) -> dict[str, Path]:
    """Return each recipe's file by its name. One in the cellar's `own` folder takes the place of a shipped one."""
    return {
        path.stem: path for folder in filter(None, (SHIPPED_RECIPES, own)) for path in sorted(folder.glob("*.toml"))
    }


def recipe_named(name: str, own: Path | None = None) -> Recipe:
    """Load a recipe by its name alone. A name that comes over the network must never be taken for a path."""
    names = [stem.casefold() for stem in recipe_paths(own)]
    if name.casefold() not in names:
        raise InputError(f"no such recipe: expected one of {', '.join(names)}")
    return load_recipe(name, own)


def load_recipe(name: str | Path, own: Path | None = None) -> Recipe:
    """Load a recipe by its name or by a file's path, or raise `InputError` with the cause."""
    named = {stem.casefold(): path for stem, path in recipe_paths(own).items()}
    path = named.get(str(name).casefold(), Path(name))
    if not os.path.isfile(path):  # noqa: PTH113 (Unlike Path.is_file, it never raises.)
        raise InputError(f"no recipe {name!s:.200}: give a TOML file, or one of {', '.join(named)}")
    table = read_toml(path)
    if (version := table.pop("v", 1)) != 1:
        raise InputError(f"{path.name} has recipe format {version!r}, and this fermtwin reads 1")

    fahrenheit = "temp_f" in table
    _convert_to_celsius(table, fahrenheit, path.name)
    steps = table.get("steps")
    if isinstance(steps, list):
        for step in steps:
            if isinstance(step, dict):
                _convert_to_celsius(step, fahrenheit, path.name)
    try:
        return Recipe.model_validate(table, strict=True, context=Units(temp_unit="f" if fahrenheit else "c"))
    except ValidationError as error:
        message = explain(error)
        if fahrenheit:
            for key_f, key_c in _IN_CELSIUS.items():
                message = message.replace(key_c, key_f)
        raise InputError(f"{path.name}: {message}") from None


def _convert_to_celsius(table: dict[str, Any], fahrenheit: bool, file_name: str) -> None:
    """Replace a table's °F keys by their °C keys, in place. Values that are no numbers are left for validation."""
    for key_f, key_c in _IN_CELSIUS.items():
        wrong_key = key_c if fahrenheit else key_f
        if wrong_key in table:
            raise InputError(f"{file_name}: {wrong_key}: a recipe is all in °C or all in °F")
        if key_f not in table:
            continue
        value = table.pop(key_f)
        if isinstance(value, int | float) and abs(value) < sys.float_info.max:
            is_rate = "ramp" in key_f
            value = round(value / 1.8 if is_rate else to_celsius(float(value), "f"), 3)
        table[key_c] = value
