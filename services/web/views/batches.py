"""The pages of the archive: the list of every batch, an overlay of some, and one batch, running or ended."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

from fermtwin.control.cellar.handover import StoredBatch
from fermtwin.control.cellar.tank import Tank
from fermtwin.services.archive.archive import PAGE_SIZE
from fermtwin.services.archive.curves import with_whole_curves
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.history_charts import MOST_OVERLAID, overlay_figure
from fermtwin.services.presentation.tank_chart import tank_figure
from fermtwin.services.queries import CellarQueries
from fermtwin.services.web.views.accuracy import accuracy_view
from fermtwin.services.web.views.brands import brand_view, brands_view
from fermtwin.services.web.views.earlier_batches import earlier_batches
from fermtwin.twin.errors import InputError

SEARCH_FIELDS = ("text", "brand", "tank", "state", "from", "to")
TICKED = "ticked."  # A query names each ticked batch by this and its record's id.


class NoSuchBatch(InputError):
    """The address names no batch that the archive has."""


def batches_view(queries: CellarQueries, query: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of batches.html. The query holds any of SEARCH_FIELDS, the cursor `after`, and ticks."""
    batches, cursor = queries.archive.search(**search_of(query, queries.display_units), after=query.get("after"))
    ticked = _ticked(queries, query, PAGE_SIZE)
    found_ids = {batch.record_id for batch in batches}
    return {
        "batches": batches,
        "ticked_ids": {batch.record_id for batch in ticked},
        "ticked_elsewhere": [batch for batch in ticked if batch.record_id not in found_ids],
        "most_overlaid": MOST_OVERLAID,
        "cursor": cursor,
        "is_first_page": not query.get("after"),
        "asked": {name: query[name] for name in SEARCH_FIELDS if query.get(name)},
        "is_filling": queries.archive.is_filling,
    }


def compare_view(queries: CellarQueries, query: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of compare.html, for the batches that the query has ticked."""
    ticked = _ticked(queries, query, MOST_OVERLAID + 1)
    batches = ticked[:MOST_OVERLAID]
    records = [queries.archive.record(batch.record_id) for batch in batches]
    return {
        "batches": batches,
        "figure": overlay_figure([record for record in records if record], queries.display_units),
        "has_too_many": len(ticked) > MOST_OVERLAID,
        "most_overlaid": MOST_OVERLAID,
        "is_filling": queries.archive.is_filling,
    }


def batch_view(queries: CellarQueries, query: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of batch.html. The query holds the record's `id`."""
    archive = queries.archive
    record = queries.record(query.get("id", ""))
    if record is None:
        archive.require_whole()
        raise NoSuchBatch("There is no such batch")
    batch = archive.summary(record.id)
    relatives = {"From": batch.parent_ids, "Went into": batch.child_ids} if batch else {}
    until = record.course.ended or (queries.now() if record.is_running else record.started.time)
    earlier = earlier_batches(queries, record.started)
    twin = StoredBatch(with_whole_curves(record)).twin(0, until)
    return {
        "record": record,
        "batch": batch,
        "relatives": {label: list(filter(None, map(archive.summary, ids))) for label, ids in relatives.items()},
        "insight": queries.insight(record),
        "earlier": earlier.batches,
        "usual": next(iter(archive.groups("brand", record.started.brand or "")), None),
        "figure": tank_figure(Tank(), twin, None, None, queries.display_units, until, earlier.curves),
        "is_filling": archive.is_filling,
    }


def search_of(query: Mapping[str, str], display: DisplayUnits) -> dict[str, Any]:
    """Return the arguments of `Archive.search` that a page's search form asks for."""
    first_day, last_day = _midnight(query, "from", display), _midnight(query, "to", display)
    return {
        "text": query.get("text"),
        "brand": query.get("brand", "").strip(),
        "tank_id": query.get("tank", "").strip(),
        "running": {"running": True, "ended": False}.get(query.get("state", "")),
        "since": first_day,
        "until": last_day and last_day + timedelta(days=1),
    }


def _ticked(queries: CellarQueries, query: Mapping[str, str], limit: int) -> list[ArchivedBatch]:
    """Return the first batches that a query has ticked, without any that the archive no longer lists."""
    record_ids = [name.removeprefix(TICKED) for name in query if name.startswith(TICKED)]
    return [batch for batch in map(queries.archive.summary, record_ids[:limit]) if batch]


def _midnight(query: Mapping[str, str], name: str, display: DisplayUnits) -> datetime | None:
    if not query.get(name):
        return None
    try:
        day = min(date.fromisoformat(query[name]), date.max - timedelta(days=1))
    except ValueError:
        raise InputError("A day to search from or to must be written as 2026-05-04") from None
    return datetime.combine(day, time(), display.zone)


VIEWS = {
    "/batches": ("batches", batches_view),
    "/batch": ("batch", batch_view),
    "/compare": ("compare", compare_view),
    "/brands": ("brands", brands_view),
    "/brand": ("brand", brand_view),
    "/accuracy": ("accuracy", accuracy_view),
}
