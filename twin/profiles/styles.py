"""Reads the table of products, styles and yeasts, and finds a batch's row by the brewer's own words."""

import re
import tomllib
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from fermtwin.twin.schema.recipe import Product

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
_CASK = re.compile(r"\w+[ -](barrel|cask)s?", re.IGNORECASE)  # What a barrel once held is not what is in it now.
_OF_ANY_DRINK = re.compile(r"\b(wild|mixed)\b", re.IGNORECASE)  # These mean a beer only if nothing says otherwise.
_WASH = re.compile(r"\b(wash|mash)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Style:
    """One row of `styles.toml`, with all that it takes from the rows that it is like."""

    curve: str  # the kind of its usual curves
    usual_c: float  # which stands in where no temperature is known
    limits_c: tuple[float, float]
    limits_ph: tuple[float, float]
    least_attenuation: float  # apparent, as a share. A batch that settles short of this has stopped short
    starts_within_h: float  # at 20 °C
    longest_days: float  # at 20 °C. A batch that will take longer is sluggish
    steady_h: float  # for which a sensor's gravity must hold at 20 °C, to count as finished
    samples_agree_h: float  # over which samples must agree, to count as finished
    may_be_wine: bool  # so that a sugar analysis says whether it is dry
    tests_diacetyl: bool
    confirm: str  # the codes of what to do when it looks finished, and when it stalls
    remedy: str
    product: Product | None = None
    family: Family | None = None  # as the LSTM and the simulators know it
    any_product: bool = False  # its words count whatever product is stated
    ends_dry: bool = False  # all its sugar should ferment, in place of `least_attenuation`
    usual_attenuation: float | None = None  # where that is not its curve's
    lightest_og_plato: float = 4.0  # a tank that begins lighter than this holds no wort
    soaks_below_c: float = -10.0  # before it has started, it is soaking if it is colder than this,
    soaks_above_c: float = 100.0  # or being soured if it is warmer than this
    uncooled_up_to_plato: float = 0.0  # up to this original gravity, its vessel is taken to have no cooling


class _Table(NamedTuple):
    rows: dict[str, Style]  # of the products and the styles, by name
    style_words: list[tuple[re.Pattern[str], str]]
    yeasts: list[tuple[re.Pattern[str], dict[str, Any]]]


@lru_cache(maxsize=1_024)
def style_of(
    style: str | None,
    product: Product | None = None,
    yeast_strain: str | None = None,
    likely_product: Product | None = None,
) -> Style:
    """Return the first row that a style's name points to and that suits the product, as its yeast changes it.

    `likely_product` counts only if neither `product` nor the name says what it is.
    """
    table, words = _table(), _CASK.sub(" ", (style or "").replace("_", " "))
    meant = product or _product_named(_OF_ANY_DRINK.sub(" ", words)) or likely_product or _product_named(words)
    suited = (row for row, _ in _matches(words) if row.any_product or row.product == meant)
    row = next(suited, table.rows[meant or "unknown"])
    for pattern, changes in table.yeasts:
        if row.curve == "beer" and pattern.search(f"{yeast_strain or ''} {words}"):
            row = replace(row, **changes)
    return row


def _matches(words: str) -> list[tuple[Style, int]]:
    """Return each row whose words are among these, and where they end."""
    table = _table()
    return [(table.rows[name], found.end()) for pattern, name in table.style_words if (found := pattern.search(words))]


def _product_named(words: str) -> Product | None:
    """Return the product of the last word that names one: a sour cider is a cider. A spirit's name may be a flavour."""
    matches = _matches(words)
    if not _WASH.search(words):
        matches = [match for match in matches if match[0].product != "wash"] or matches
    return max(matches, key=lambda match: match[1])[0].product if matches else None


def family_of(style: str | None, product: Product | None = None) -> Family | None:
    return style_of(style, product).family


def product_of(family: Family) -> Product:
    product = _table().rows[family].product
    assert product is not None
    return product


@cache
def _table() -> _Table:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    written = data["products"] | data["styles"]

    def fields(row: dict[str, Any]) -> dict[str, Any]:
        inherited = fields(written[row["like"]]) if "like" in row else {}
        own = {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
        return inherited | {name: value for name, value in own.items() if name not in ("like", "words")}

    def pattern(row: dict[str, Any]) -> re.Pattern[str]:
        return re.compile(r"\b({})\b".format(row["words"].replace("\n", "")), re.IGNORECASE)

    return _Table(
        rows={name: Style(**fields(row)) for name, row in written.items()},
        style_words=[(pattern(row), name) for name, row in data["styles"].items()],
        yeasts=[(pattern(row), fields(row)) for row in data["yeasts"].values()],
    )
