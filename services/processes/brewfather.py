"""Reads a recipe or a batch that Brewfather has exported as JSON, whose units are grams, litres, °C, days and SG."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from fermtwin.services.processes.beer_recipe import BeerRecipe, FermentationStage, Ingredient, read_name, read_number
from fermtwin.twin.errors import InputError

Table = dict[str, Any]


def read_brewfather(text: str) -> list[BeerRecipe]:
    """Return the recipes of a file that holds a recipe, a batch, or a list of either."""
    try:
        content = from_json(text)
    except ValueError as error:
        raise InputError(f"it cannot be read as JSON: {error}") from None
    tables = _tables(content if isinstance(content, list) else [content])
    recipes = [table["recipe"] if isinstance(table.get("recipe"), dict) else table for table in tables]
    recipes = [recipe for recipe in recipes if "batchSize" in recipe]
    if not recipes:
        raise InputError("it holds no Brewfather recipe")
    return [_recipe(recipe) for recipe in recipes]


def _recipe(recipe: Table) -> BeerRecipe:
    yeast = next(iter(_tables(recipe.get("yeasts"))), {})
    return BeerRecipe(
        name=read_name(recipe.get("name")),
        og_sg=_number(recipe, "og"),
        final_sg=_number(recipe, "fg"),
        volume_l=_number(recipe, "batchSize"),
        yeast_strain=read_name(yeast.get("name"), yeast.get("productId")),
        stages=list(_stages(recipe.get("fermentation"))),
        ingredients=list(_ingredients(recipe)),
    )


def _stages(fermentation: object) -> Iterator[FermentationStage]:
    """Yield the steps before carbonation, by which the beer has left its fermenter."""
    for step in _tables(fermentation.get("steps") if isinstance(fermentation, dict) else None):
        temp_c = _number(step, "stepTemp")
        if temp_c is None or step.get("type") == "Carbonation":
            return
        yield FermentationStage(
            temp_c,
            _number(step, "stepTime"),
            is_crash=step.get("type") == "Cold Crash",
            ramp_days=_number(step, "ramp"),
            is_under_pressure=bool(_number(step, "pressure")),
        )


def _ingredients(recipe: Table) -> Iterator[Ingredient]:
    for hop in _tables(recipe.get("hops")):
        if hop.get("use") == "Dry Hop":
            # Its `time` is the days of contact or, with the unit "day", the day on which it goes in.
            day, contact_days = _number(hop, "day"), _number(hop, "time")
            if hop.get("timeUnit") == "day":
                day, contact_days = contact_days, None
            elif contact_days and hop.get("timeUnit") == "hours":
                contact_days /= 24
            yield Ingredient("dry_hop", read_name(hop.get("name")), _number(hop, "amount"), day, contact_days)
    for misc in _tables(recipe.get("miscs")):
        name = read_name(misc.get("name")) or ""
        if misc.get("use") in ("Primary", "Secondary") and "nutrient" in name.casefold():
            yield Ingredient("add_nutrient", name, _number(misc, "amount") if misc.get("unit") == "g" else None)


def _tables(items: object) -> list[Table]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _number(table: Table, key: str) -> float | None:
    return read_number(table.get(key), key)
