"""The endpoints that list batches, running and ended, and show one batch's whole record."""

import math
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PlainSerializer

from fermtwin.control.cellar.insight import BrandProfile, InstrumentErrors
from fermtwin.services.api.errors import ApiError
from fermtwin.services.api.paging import Page, Paging, next_address
from fermtwin.services.api.requests import Request, TimeParameter
from fermtwin.services.api.tanks import show_tank
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.queries import CellarQueries, canonical_tank_id
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.course import Parent, Stay
from fermtwin.twin.schema.base import Message, Name
from fermtwin.twin.schema.events import BatchStarted, EntryInput
from fermtwin.twin.schema.outputs import Alert, Forecast
from fermtwin.twin.series.history import BY_HAND

WithoutNulls = PlainSerializer(lambda event: event.model_dump(mode="json", exclude_none=True))


class BatchFilter(Paging):
    """The parameters of the list of batches."""

    text: Name | None = Field(default=None, description="Words to search for, as on the page")
    brand: Name | None = None
    tank_id: Name | None = Field(default=None, description="A tank that it has been in")
    running: bool | None = None
    since: TimeParameter | None = Field(default=None, description="The earliest pitch")
    until: TimeParameter | None = Field(default=None, description="A time that the pitch came before")


class BatchPath(Message):
    """The parameters that name one batch."""

    batch_id: Name = Field(description="Or a `record_id`, which names one batch even if its id has been used twice")


class Change(BaseModel):
    """A field's value before and after a revision."""

    old: JsonValue
    new: JsonValue


class Revision(BaseModel):
    """One change to an entry."""

    action: Literal["amended", "withdrawn", "restored"]
    time: datetime
    by: str | None
    imported: bool
    changes: dict[str, Change]


class Entry(BaseModel):
    """Something that a person entered, as it stands now. An `amendment` or a `withdrawal` names it by `entry_id`."""

    entry_id: str
    event: Annotated[EntryInput, WithoutNulls]
    is_withdrawn: bool
    revisions: list[Revision]


class Point(BaseModel):
    """What one instrument measured at one time, by the names that a reading gives its values."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    time: datetime
    hours: float


class Curve(BaseModel):
    """All that is kept of one instrument, oldest first."""

    instrument: str
    is_by_hand: bool
    points: list[Point]


class Batch(ArchivedBatch):
    """A batch's summary and its whole record."""

    facts: Annotated[BatchStarted, WithoutNulls]
    stays: list[Stay]
    parents: list[Parent]
    children: list[ArchivedBatch]
    entries: list[Entry] = Field(description="Oldest first")
    curves: list[Curve]
    forecast: Forecast | None = Field(description="While it is running")
    profile: BrandProfile | None = Field(description="While it is running")
    instruments: list[InstrumentErrors] = Field(description="Those that have measured its gravity, while it is running")
    alerts: list[Alert] = Field(description="Those that stand")
    others: list[ArchivedBatch] = Field(description="The other batches that have had this `batch_id`")


def list_batches(request: Request[BatchFilter]) -> Page[ArchivedBatch]:
    """List the batches, running and ended, with the latest pitch first."""
    queries = request.queries
    asked = request.parameters.model_dump(exclude_none=True)
    if "tank_id" in asked:
        asked["tank_id"] = canonical_tank_id(asked["tank_id"], queries.tank_ids())
    try:
        items, cursor = queries.archive.search(**asked)
    except InputError as error:
        field = "after" if str(error).startswith("after: ") else "text"
        raise ApiError.of(400, str(error).removeprefix("after: "), field) from None
    _require_whole_archive(queries)
    return Page(items=items, next=next_address(request, cursor))


def get_batch(request: Request[BatchPath]) -> Batch:
    """Show one batch. If its id has been used more than once, this is the running one, or else the latest."""
    queries, name = request.queries, request.parameters.batch_id
    archive = queries.archive
    summary = next(iter(archive.named(name)), None) or archive.summary(name)
    record = queries.record(summary.record_id) if summary else None
    if summary is None or record is None:
        _require_whole_archive(queries)
        raise ApiError.of(404, "there is no such batch", "batch_id")
    tank = show_tank(queries, record.stay.tank_id) if record.is_running else None
    if tank and not (tank.batch and tank.batch.record_id == record.id):
        tank = None  # The batch is on its way there.
    insight = queries.insight(record)
    return Batch(
        **dict(summary),
        facts=record.started,
        stays=record.course.stays,
        parents=[parent for key, parent in record.parents.items() if not record.entries[key].is_withdrawn],
        children=[child for child in map(archive.summary, summary.child_ids) if child],
        entries=_entries(record),
        curves=[_curve(record, instrument) for instrument in record.history.tracks],
        forecast=tank.forecast if tank else None,
        profile=insight.profile if insight else None,
        instruments=insight.instruments if insight else [],
        alerts=tank.alerts if tank else [],
        others=[other for other in archive.named(summary.batch_id) if other.record_id != record.id],
    )


def _require_whole_archive(queries: CellarQueries) -> None:
    """Refuse to answer from a part of the archive, since a program would take what it lacks for deleted."""
    if queries.archive.is_filling:
        raise ApiError.of(503, "the archive is still being filled from the log. Try again shortly")


def _entries(record: BatchRecord) -> list[Entry]:
    entries = []
    for entry_id, entry in record.entries.items():
        revisions = []
        for one in entry.revisions:
            changes = {name: Change(old=old, new=new) for name, (old, new) in one.changes.items()}
            revisions.append(
                Revision(action=one.action, time=one.time, by=one.by, imported=one.imported, changes=changes)
            )
        entries.append(
            Entry(entry_id=entry_id, event=entry.event, is_withdrawn=entry.is_withdrawn, revisions=revisions)
        )
    return sorted(entries, key=lambda entry: entry.event.time)


def _curve(record: BatchRecord, instrument: str) -> Curve:
    points = []
    for hours, _, values in record.history.rows([instrument]):
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        points.append(Point(time=record.time_at(hours), hours=hours, **finite))
    # The history's own instruments begin with a tab, which keeps them apart from any sensor's name.
    return Curve(instrument=instrument.strip(), is_by_hand=instrument in BY_HAND, points=points)
