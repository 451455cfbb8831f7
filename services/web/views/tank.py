"""The page of one tank: its state, alerts, advice, chart, what-if and history."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from fermtwin.control.cellar.bookings import Bookings
from fermtwin.control.cellar.cellar import Cellar
from fermtwin.control.cellar.insight import Insight
from fermtwin.control.cellar.status import TankStatus
from fermtwin.control.cellar.tank import Tank
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.presentation.descriptions import describe_tank, natural_sort_key
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.parse import parse_celsius
from fermtwin.services.presentation.tank_chart import tank_figure
from fermtwin.services.queries import clock_has_stopped
from fermtwin.services.web.floats import floats_in
from fermtwin.services.web.queries import ServiceQueries
from fermtwin.services.web.views.earlier_batches import earlier_batches
from fermtwin.services.web.views.when import answer_when
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.recipe_file import recipe_paths
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Transfer
from fermtwin.twin.schema.outputs import PlanPoint


class NoSuchTank(InputError):
    """The address names a tank that is not in the register, has had no batch and has no device."""


def tank_view(queries: ServiceQueries, query: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of tank.html. The query holds the tank's `id`, and perhaps `when` or a setpoint to `try`."""
    tank_id = query.get("id", "")
    display = queries.display_units
    now = queries.now()
    cellar = queries.load_tank(tank_id, with_memory=bool(query.get("try")))
    tank = cellar.tank(tank_id)
    if tank is None and tank_id not in queries.tank_ids():
        raise NoSuchTank("There is no such tank")
    status = cellar.status(tank_id, display.units) if tank else TankStatus(tank_id, None, None, [])
    record = _shown_record(tank) if tank else None
    watched_until = queries.watched_until(queries.partition_of(tank_id), cellar.now)
    view: dict[str, Any] = {
        "tank": tank,
        "status": status,
        "bookings": Bookings(status.bookings).open_at(now),
        "channels": [channel.name for channel in queries.channels],
        "recipes": recipe_paths(queries.settings.recipes),
        "registered": queries.read_registry().tank(tank_id),
        "record": record,
        "activities": tank.batch.activity_log.worded(display.units) if tank and tank.batch else [],
        "relatives": _relatives(queries, record) if record else {},
        "stale": queries.uses_wall_clock and tank is not None and clock_has_stopped(watched_until, now),
    }
    if tank is None or tank.batch is None:
        return view
    proposal = tank.supervisor.open_proposal(display.units)
    if proposal and proposal.expires_at <= now:
        proposal = None
    what_if = _what_if(cellar, tank_id, query.get("try", ""), display)
    recipe, earlier = tank.batch.started.recipe, earlier_batches(queries, tank.batch.started).curves
    return view | {
        "authority": queries.authorities([status], now).get(tank_id),
        "floats": floats_in(queries.read_registry(), tank_id),
        "empty_tanks": _empty_tanks(queries),
        "suggested_batch_id": _name_for_a_part(tank.batch.record),
        "proposal": proposal,
        "step": tank.supervisor.recipe_progress.step(recipe) if recipe and recipe.steps else None,
        "trial": what_if,
        "when": answer_when(queries, tank_id, query.get("when", "")),
        "insight": Insight.of(tank.batch),
        "figure": tank_figure(tank, tank.batch, proposal, what_if["forecast"], display, now, earlier),
    }


def _shown_record(tank: Tank) -> BatchRecord | None:
    """Return the record of the tank's batch or, once it is empty, of the last one unless that went on elsewhere."""
    latest = next(iter(tank.occupancy.records()), None)
    if tank.batch is None and latest and latest.is_running:
        return None
    return latest


def _relatives(queries: ServiceQueries, record: BatchRecord) -> dict[str, list[ArchivedBatch]]:
    """Return, under the page's labels, the batches that a batch came from and those that its beer went into."""
    summary = queries.archive.summary(record.id) if record.parents or record.portions() else None
    record_ids = {"Made from": summary.parent_ids, "Went into": summary.child_ids} if summary else {}
    return {label: [one for one in map(queries.archive.summary, ids) if one] for label, ids in record_ids.items()}


def _empty_tanks(queries: ServiceQueries) -> list[tuple[str, str]]:
    """Return the id of each empty tank, and what the register says of it."""
    registry, display = queries.read_registry(), queries.display_units
    tank_ids = sorted(queries.empty_tank_ids(), key=natural_sort_key)
    return [(tank_id, describe_tank(registry.tank(tank_id), display)) for tank_id in tank_ids]


def _name_for_a_part(record: BatchRecord) -> str:
    """Suggest a name for the next part that is split from a batch: 2041-2, and then 2041-3."""
    taken = {entry.event.to_batch_id for entry in record.entries.values() if isinstance(entry.event, Transfer)}
    names = (f"{record.started.batch_id}-{number}" for number in count(2))
    return next(name for name in names if name not in taken)


def _what_if(cellar: Cellar, tank_id: str, typed: str, display: DisplayUnits) -> dict[str, Any]:
    """Forecast the batch as if it were held at a typed temperature, or give the reason why that cannot be done."""
    what_if: dict[str, Any] = {"typed": typed, "temp_c": None, "forecast": None, "refusal": None}
    try:
        temp_c = parse_celsius(typed, display)
        if temp_c is not None:
            what_if["temp_c"] = temp_c
            what_if["forecast"] = cellar.what_if(tank_id, [PlanPoint(hours=0, setpoint_c=temp_c)])
    except InputError as error:
        what_if["refusal"] = str(error)
    return what_if
