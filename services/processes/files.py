"""Drafts a brand's process from a BeerXML or Brewfather file, which it tells apart by their content."""

from typing import IO

from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.processes.beer_recipe import BeerRecipe
from fermtwin.services.processes.beerxml import read_beerxml
from fermtwin.services.processes.brewfather import read_brewfather
from fermtwin.services.processes.draft import ProcessDraft
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.text import decoded

MAX_FILE_BYTES = 1_000_000
MOST_LISTED_RECIPES = 10


def draft_from_file(file: IO[bytes], file_name: str, brand: str | None, display: DisplayUnits) -> ProcessDraft:
    """Return a draft for a brand, which by default is the recipe's name. Of several recipes, the brand names one."""
    try:
        recipe = _chosen(_recipes_in(file.read(MAX_FILE_BYTES + 1)), brand)
        return recipe.draft(brand or recipe.name or "", display)
    except InputError as error:
        raise InputError(f"cannot import {file_name:.80}: {error}") from None


def _recipes_in(data: bytes) -> list[BeerRecipe]:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB")
    text = decoded(data).lstrip()  # Brewing programs often declare one encoding, and write another.
    if text.startswith(("{", "[")):
        return read_brewfather(text)
    if text.startswith("<"):
        return read_beerxml(text)
    raise InputError("it is neither BeerXML nor Brewfather's JSON")


def _chosen(recipes: list[BeerRecipe], brand: str | None) -> BeerRecipe:
    if len(recipes) == 1:
        return recipes[0]
    for recipe in recipes:
        if brand and (recipe.name or "").casefold() == brand.casefold():
            return recipe
    names = ", ".join(recipe.name or "one with no name" for recipe in recipes[:MOST_LISTED_RECIPES])
    raise InputError(f"it holds {len(recipes)} recipes. Give the name of one as the brand, such as {names}")
