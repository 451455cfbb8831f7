"""Reads the recipes of a BeerXML 1.0 file, whose units are kg, litres, °C, days for stages and minutes for hops."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fermtwin.services.processes.beer_recipe import BeerRecipe, FermentationStage, Ingredient, read_name, read_number
from fermtwin.twin.errors import InputError

MINUTES_PER_DAY = 24 * 60
_STAGES = ("PRIMARY", "SECONDARY", "TERTIARY")  # `AGE` follows them, and is in the package.


def read_beerxml(text: str) -> list[BeerRecipe]:
    """Return a file's recipes. One that declares entities is refused, since they can fill memory or name files."""
    try:
        root = fromstring(text, forbid_dtd=True)
    except DefusedXmlException:
        raise InputError("it has a DOCTYPE, which BeerXML does not use") from None
    except ParseError as error:
        raise InputError(f"it cannot be read as XML: {error}") from None
    recipes = [root] if root.tag == "RECIPE" else root.findall("RECIPE")
    if not recipes:
        raise InputError("it holds no BeerXML recipe")
    return [_recipe(recipe) for recipe in recipes]


def _recipe(recipe: Element) -> BeerRecipe:
    yeast = recipe.find("YEASTS/YEAST")
    og_sg, final_sg = _number(recipe, "OG"), _number(recipe, "FG")
    # A recipe that has not been brewed has only estimates. Those are for display, so they may be in any unit.
    estimates = [recipe.findtext(tag, "").upper() for tag in ("EST_OG", "EST_FG")]
    if (og_sg or 0) <= 1 and all("SG" in estimate for estimate in estimates):
        og_sg, final_sg = (read_number(one.replace("SG", ""), "EST_OG or EST_FG") for one in estimates)
    return BeerRecipe(
        name=read_name(recipe.findtext("NAME")),
        og_sg=og_sg,
        final_sg=final_sg,
        volume_l=_number(recipe, "BATCH_SIZE"),
        yeast_strain=None if yeast is None else read_name(yeast.findtext("NAME"), yeast.findtext("PRODUCT_ID")),
        stages=list(_stages(recipe)),
        ingredients=list(_ingredients(recipe)),
    )


def _stages(recipe: Element) -> Iterator[FermentationStage]:
    """Yield the stages that are in use. Programs write values for all three, whatever their count is."""
    count = _number(recipe, "FERMENTATION_STAGES") or len(_STAGES)
    for stage in _STAGES[: max(int(count), 1)]:
        temp_c, days = _number(recipe, f"{stage}_TEMP"), _number(recipe, f"{stage}_AGE")
        if temp_c is None or (stage == "PRIMARY" and not temp_c) or (stage != "PRIMARY" and not days):
            return
        yield FermentationStage(temp_c, days, may_be_packaged=stage == "TERTIARY")


def _ingredients(recipe: Element) -> Iterator[Ingredient]:
    for hop in recipe.findall("HOPS/HOP"):
        if _folded(hop, "USE") == "dry hop":
            contact_days = (_number(hop, "TIME") or 0) / MINUTES_PER_DAY
            yield Ingredient("dry_hop", read_name(hop.findtext("NAME")), _grams(hop), contact_days=contact_days)
    for misc in recipe.findall("MISCS/MISC"):
        if _folded(misc, "USE") in ("primary", "secondary") and "nutrient" in _folded(misc, "NAME"):
            grams = _grams(misc) if _folded(misc, "AMOUNT_IS_WEIGHT") == "true" else None
            yield Ingredient("add_nutrient", read_name(misc.findtext("NAME")), grams)


def _grams(ingredient: Element) -> float:
    return 1000 * (_number(ingredient, "AMOUNT") or 0)


def _number(record: Element, tag: str) -> float | None:
    return read_number(record.findtext(tag), tag)


def _folded(record: Element, tag: str) -> str:
    return record.findtext(tag, "").strip().casefold()
