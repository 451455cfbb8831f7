"""`low_nitrogen`, `og_mismatch`, and a finish that a sample contradicts."""

from collections.abc import Iterator

from fermtwin.twin.alerts.book import Book, Change, Finding
from fermtwin.twin.alerts.evidence import DRY_G_L
from fermtwin.twin.alerts.expectations import Expectations
from fermtwin.twin.analysis import OG_APART_PLATO
from fermtwin.twin.journal import Journal
from fermtwin.twin.units import Units

LOW_NITROGEN_MG_L = 140.0  # the usual least for both a 12 °P wort and a must
TAKEN_UP_H = 24.0  # yeast takes most of it up in the days after, unless it is lagging
SUGAR_STANDS_H = 96.0


def sugar_left_g_l(journal: Journal, expected: Expectations, now_h: float) -> float | None:
    """In a wine that should be dry, and by a recent sample is not."""
    sugar_g_l = journal.result("sugar_g_l", now_h - SUGAR_STANDS_H) or 0
    return sugar_g_l if expected.is_meant_dry and sugar_g_l > DRY_G_L else None


def lab_changes(
    journal: Journal,
    expected: Expectations,
    og_plato: float | None,
    lagging: bool,
    now_h: float,
    book: Book,
    say: Units,
) -> Iterator[Change]:
    """A result counts until it is struck, repeated or followed by an addition."""
    if sugar_g_l := sugar_left_g_l(journal, expected, now_h):
        yield Change("finished", now_h, f"Not finished: a sample has {sugar_g_l:g} g/L of sugar left.")

    nitrogen_mg_l = journal.result("nitrogen_mg_l")
    if nitrogen_mg_l is None or nitrogen_mg_l >= LOW_NITROGEN_MG_L or "finished" in book.standing:
        yield Change("low_nitrogen", now_h, "That result no longer counts.")
    elif journal.lab["nitrogen_mg_l"][0] <= TAKEN_UP_H or lagging:
        message = f"Nitrogen is only {nitrogen_mg_l:.0f} mg/L, under {LOW_NITROGEN_MG_L:.0f}: it may turn sluggish."
        yield Change("low_nitrogen", now_h, Finding("warning", message, "Consider yeast nutrient, and log it."))

    found_plato = journal.result("og_plato")
    if og_plato is None or found_plato is None or abs(found_plato - og_plato) <= OG_APART_PLATO:
        yield Change("og_mismatch", now_h, "No analysis now contradicts the original gravity.")
    else:
        message = f"The analysis gives an original gravity of {say.gravity(found_plato)}, not {say.gravity(og_plato)}."
        advice = "Was the sample from this tank, or has something been added? Correct the batch, or strike the sample."
        yield Change("og_mismatch", now_h, Finding("warning", message, advice))
