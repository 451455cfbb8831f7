"""Finds the earlier batches of a brand, which are drawn behind a batch on its own page and on its tank's."""

from typing import NamedTuple

from fermtwin.services.archive.curves import GravityCurve
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.queries import CellarQueries
from fermtwin.services.storage.errors import StorageError
from fermtwin.twin.schema.events import BatchStarted

EARLIER_BATCHES = 4


class EarlierBatches(NamedTuple):
    """Some batches, and the name and the curve of each that has a gravity."""

    batches: list[ArchivedBatch]
    curves: list[tuple[str, GravityCurve]]


def earlier_batches(queries: CellarQueries, started: BatchStarted) -> EarlierBatches:
    """Return the latest ended batches of a batch's brand that were pitched before it."""
    if not started.brand:
        return EarlierBatches([], [])
    try:
        archive = queries.archive
        batches, _ = archive.search(brand=started.brand, running=False, until=started.time, limit=EARLIER_BATCHES)
        curves = archive.gravity_curves(batch.record_id for batch in batches)
    except StorageError:  # A running tank must be shown even while the archive cannot be read.
        return EarlierBatches([], [])
    named = [(batch.batch_id, curves[batch.record_id]) for batch in batches if batch.record_id in curves]
    return EarlierBatches(batches, named)
