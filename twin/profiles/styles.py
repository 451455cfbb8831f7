"""The families of ferment that the twin tells apart, and how a brewer's own style name maps to one."""

import re
from functools import lru_cache
from typing import Literal, get_args

from fermtwin.twin.schema.events import Product

Family = Literal[
    "ale",
    "ipa",
    "lager",
    "kettle-sour",
    "mixed-culture",
    "alcohol-free",
    "white-wine",
    "red-wine",
    "mead",
    "wash",
    "seltzer",
]
FAMILIES: tuple[Family, ...] = get_args(Family)

# The first match wins: an alcohol-free IPA is alcohol-free, and a white IPA is no wine.
_WORDS: dict[Family, str] = {
    "alcohol-free": r"alcohol.?free|non.?alcoholic|(low|no).?alcohol|sans alcool|alkoholfrei\w*|nablab",
    "seltzer": r"seltzer",
    "mixed-culture": r"mixed|brett\w*|lambic|gueuze|wild|flanders|oud bruin",
    "kettle-sour": r"sour|gose|berliner|s[uû]re",
    "wash": r"wash|whiske?y|bourbon mash",
    "ipa": r"\w{0,2}ipa|india pale",
    "lager": r"\w*lager|pils\w*|helles|\w*bock|m[aä]rzen|dunkel|schwarzbier|kellerbier|festbier|vienna|baltic porter",
    "ale": r"\w*ale|stout|porter|\w*weizen|weiss\w*|wit(bier)?|wheat|saison|tripel|dubbel|bitter|k[oö]lsch"
    r"|barley.?wine",
    "mead": r"mead|melomel|hydromel",
    "red-wine": r"red.wine|cabernet|merlot|pinot noir|syrah|shiraz|malbec|tempranillo|zinfandel",
    "white-wine": r"white.wine|ros[eé].wine|chardonnay|riesling|sauvignon blanc|pinot gri\w+|chenin",
}
_PATTERNS = {family: re.compile(rf"\b({words})\b", re.IGNORECASE) for family, words in _WORDS.items()}
_PRODUCTS: dict[Family, Product] = {
    "white-wine": "wine",
    "red-wine": "wine",
    "mead": "wine",
    "seltzer": "wine",
    "wash": "wash",
}


def product_of(family: Family) -> Product:
    return _PRODUCTS.get(family, "beer")


@lru_cache(maxsize=1_024)
def family_of(style: str | None, product: Product | None = None) -> Family | None:
    """Return the first family that a style name points to and that agrees with the stated product, or None."""
    if product == "wash":
        return "wash"
    words = (style or "").replace("_", " ")
    for family, pattern in _PATTERNS.items():
        # Breweries book a seltzer as beer, and wineries as wine.
        if pattern.search(words) and (product in (None, product_of(family)) or family == "seltzer"):
            return family
    return None
