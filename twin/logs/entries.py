"""Reads what people write beside their measurements: notes, additions, and the yeast that was pitched."""

import math
import re
import unicodedata
from typing import Any

from fermtwin.twin.logs.cells import tidy
from fermtwin.twin.logs.columns import key_of, unit_of, words_of
from fermtwin.twin.logs.numbers import read_amount
from fermtwin.twin.logs.table import Table
from fermtwin.twin.schema.base import JOINERS, MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from fermtwin.twin.schema.events import AdditionKind

Fields = dict[str, Any]  # an event's, by name

MAX_AMOUNT = 1e8
MAX_GENERATION = 1_000
MOST_MILLION_CELLS_PER_ML_PER_PLATO = 5.0  # Lagers get about 1.5, so a larger rate with no unit is in another one.
FEWEST_CELLS_PER_ML = 1e4  # A pitch rate from here up counts cells, and not millions of them.
# The first kind with a word in the text is taken, so "yeast nutrient" is a nutrient.
_KIND_WORDS: dict[AdditionKind, str] = {
    "other": "other",
    "nutrient": "nutrient nutrients dap diammonium fermaid fermaido fermaidk goferm servomyces yeastex zinc energizer "
    "hefenahrung nutriment nutriente",
    "dry_hop": "hop hops hopped hopping dryhop dryhops dryhopped dh cryo lupomax t90 hopfen houblon lupulo "
    "amarillo azacca cascade centennial chinook citra columbus galaxy hallertau mosaic motueka nelson saaz sabro "
    "simcoe strata",
    "sugar": "sugar dextrose sucrose glucose honey syrup candi molasses dme lme chaptalisation chaptalization "
    "zucker sucre azucar",
    "fruit": "fruit fruits puree juice apricot apricots blackberry blackberries blueberry blueberries cherry cherries "
    "mango passionfruit peach peaches raspberry raspberries strawberry strawberries frucht fruta",
    "yeast": "yeast repitch hefe levure levadura",
    "water": "water dilution wasser eau agua",
}
_NOTHING_ADDED = {"no", "n", "nil", "nothing", "false", "0", "00"}
_AMOUNT_IN_NAME = re.compile(r"(?<![\w.,-])\d[\d.,]* ?[a-z]+(?: ?/ ?(?:1,?000 ?)?[a-z]+)?\b", re.IGNORECASE)
_GENERATION = re.compile(r"(?:g|gen|generation|#)?\.? ?(\d{1,4})(?:[.,]0)?(?:st|nd|rd|th)?(?: gen\w*)?", re.IGNORECASE)
_PITCH_RATE = re.compile(
    r"(\d{1,3}(?:[, ]\d{3}){2,}|[1-9]\d{1,2}[, ]\d{3}|\d*[.,]?\d+(?:e[-+]?\d\d?)?)(.*)", re.IGNORECASE
)


def note_in(table: Table, row: int) -> str | None:
    """Return the text of a row's note columns, with its line breaks, or None if they are empty."""
    texts = [column.cells.as_written(row) for column in table.notes if column.cells[row]]
    lines = [tidy(line, also=JOINERS) for text in texts for line in text.split("\n")]
    return "\n".join(filter(None, lines))[:MAX_NOTE_LENGTH] or None


def addition_in(table: Table, row: int, faults: list[str]) -> Fields | None:
    """Return the fields of the addition in a row, or None if it has none. Unusable cells are added to `faults`."""
    name, kind = table.cell("addition", row), table.cell("addition_kind", row)
    if key_of(name) in _NOTHING_ADDED or (not name and kind_of(kind) is None):
        return None
    fields = amount_in(table, row, faults)
    if not table.cell("amount", row):
        name, fields = _split_off_amount(table, name[:MAX_NOTE_LENGTH])
    return fields | {"kind": kind_of(kind) or kind_of(name) or "other", "name": name[:MAX_NAME_LENGTH].strip() or None}


def kind_of(text: str) -> AdditionKind | None:
    """Return the kind of addition that a text names, if it names one."""
    words = set(words_of(text))
    return next((kind for kind, known in _KIND_WORDS.items() if words.intersection(known.split())), None)


def amount_in(table: Table, row: int, faults: list[str]) -> Fields:
    """Return an addition's amount, with the unit from its cell, the unit column or its header."""
    cell = table.cell("amount", row)
    if not cell:
        return {}
    column = table.columns["amount"]
    amount, unit = read_amount(table, cell)
    unit_cell = table.cell("amount_unit", row)
    unit = unit or (unit_of("amount", unit_cell) if unit_cell else column.unit)
    if not 0 < amount <= MAX_AMOUNT or unit is None:
        faults.append(
            f"{column.header} {cell!r:.40} is not an amount in g, kg, oz, lb, mL, L, gal, g/L, g/hL, lb/bbl "
            "or lb/1000 gal"
        )
        return {}
    return {"amount": amount, "amount_unit": unit}


def _split_off_amount(table: Table, text: str) -> tuple[str, Fields]:
    """Take "Citra, 5 kg" apart. A text with several amounts stays whole."""
    amounts = [(match, *read_amount(table, match[0])) for match in _AMOUNT_IN_NAME.finditer(text)]
    amounts = [(match, amount, unit) for match, amount, unit in amounts if unit and 0 < amount <= MAX_AMOUNT]
    if len(amounts) != 1:
        return text, {}
    [(match, amount, unit)] = amounts
    name = tidy(f"{text[: match.start()]} {text[match.end() :]}".replace("( )", "")).strip(" ,:;@-").removeprefix("of ")
    return name, {"amount": amount, "amount_unit": unit}


def generation_in(table: Table, row: int, faults: list[str]) -> Fields:
    """Return the yeast's generation, written as 3, G3 or 3rd."""
    cell = table.cell("yeast_generation", row)
    if not cell:
        return {}
    match = _GENERATION.fullmatch(cell)
    if not match or int(match[1]) > MAX_GENERATION:
        faults.append(f"{table.columns['yeast_generation'].header} {cell!r:.40} is not a generation such as 3")
        return {}
    return {"yeast_generation": int(match[1])}


def pitch_rate_in(table: Table, row: int, faults: list[str]) -> Fields:
    """Return the pitch rate, with the unit from its cell, the unit column or its header."""
    cell = table.cell("pitch_rate", row)
    if not cell:
        return {}
    header = table.columns["pitch_rate"].header
    rate, unit = math.nan, None
    if match := _PITCH_RATE.fullmatch(unicodedata.normalize("NFKC", cell[:MAX_NAME_LENGTH])):
        in_thousands = re.fullmatch(r"[1-9]\d+([, ]\d{3})+|\d([, ]\d{3}){2,}", match[1])
        rate = float(re.sub("[, ]", "", match[1]) if in_thousands else match[1].replace(",", ".").replace(" ", ""))
        in_header = re.sub(r"(?i)^.*?rate", "", header)
        stated = next(filter(None, map(key_of, (match[2], table.cell("pitch_rate_unit", row), in_header))), "")
        rate, unit = _in_pitch_rate_unit(rate, stated, table.is_typed)
    if not 0 < rate <= MAX_AMOUNT:
        faults.append(f"{header} {cell!r:.40} is not a rate in million cells/mL/°P, million cells/mL or g/hL")
        return {}
    return {"pitch_rate": rate, "pitch_rate_unit": unit}


def _in_pitch_rate_unit(rate: float, stated: str, is_typed: bool) -> tuple[float, str | None]:
    """Return a rate and our name for its unit, given the key of the unit as written, or NaN for an unknown unit."""
    per_volume = unit_of("amount", stated)
    if per_volume in ("g_per_hl", "g_per_l"):
        return rate * (100 if per_volume == "g_per_l" else 1), "g_per_hl"
    if is_typed and not stated:
        return rate, None
    if rate >= FEWEST_CELLS_PER_ML and not stated.startswith("million"):
        rate /= 1e6
    if "ml" in stated:
        per_plato = stated.endswith(("p", "plato"))
        return rate, "million_cells_per_ml_per_plato" if per_plato else "million_cells_per_ml"
    if stated in ("", "m", "million") and rate <= MOST_MILLION_CELLS_PER_ML_PER_PLATO:
        return rate, None
    return math.nan, None
