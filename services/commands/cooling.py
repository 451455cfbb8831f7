"""The commands that set up chillers and book tanks, for the page, the API and the command line."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from fermtwin.services.commands.sender import Commands
from fermtwin.services.commands.slips import FITS_WITHIN, LikelySlip
from fermtwin.services.processes.attachment import with_process
from fermtwin.services.queries import CellarQueries, canonical_tank_id
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.schema.cooling import PlannedBrew
from fermtwin.twin.schema.events import ChillerSet
from fermtwin.twin.schema.outputs import output_id
from fermtwin.twin.schema.recipe import Recipe

if TYPE_CHECKING:
    from fermtwin.services.storage.saved_chillers import ChillerStatus

MAX_CHILLERS = 100
BOOKING_ID_LENGTH = 6  # People type it, and it need be unique only in one tank.


def tanks_named(queries: CellarQueries, names: Iterable[str], is_sure: bool) -> list[str]:
    """Return tanks' names as the cellar spells them. Unless the person is sure, an unknown one is a `LikelySlip`."""
    known = {*queries.tank_ids(), *(tank_id for one in queries.chillers() for tank_id in one.setting.tanks)}
    tank_ids = [canonical_tank_id(name, known) for name in names]
    unknown = [tank_id for tank_id in tank_ids if tank_id not in known]
    if unknown and not is_sure:
        raise LikelySlip(f"the cellar has no tank named {' or '.join(unknown)}")
    return tank_ids


def find_chiller(queries: CellarQueries, name: str) -> "ChillerStatus | None":
    """Return the chiller that a name means, in any case."""
    chillers = {one.setting.chiller_id: one for one in queries.chillers()}
    return chillers.get(canonical_tank_id(name, chillers))


def existing_chiller(queries: CellarQueries, name: str) -> "ChillerStatus":
    if chiller := find_chiller(queries, name):
        return chiller
    raise InputError(f"there is no chiller named {name}")


def chiller_setting(queries: CellarQueries, name: str, by: str, **fields: Any) -> ChillerSet:
    """Return the event that sets a chiller from now on, with its hours in the cellar's time zone."""
    about = {"chiller_id": " ".join(name.split()), "time": queries.now(), "by": by}
    try:
        return ChillerSet.model_validate(about | {"time_zone": queries.display_units.zone.key} | fields)
    except ValidationError as error:
        raise InputError(explain(error).replace("chiller_id:", "name:", 1)) from None


def set_chiller(commands: Commands, event: ChillerSet) -> None:
    """Add, change or remove a chiller, and wait until the queries show that."""
    from fermtwin.services.storage.saved_chillers import saved_chillers

    chillers = saved_chillers(commands.queries.storage.checkpoints, [0])
    chiller_id = canonical_tank_id(event.chiller_id, chillers.settings)
    known = chillers.settings.get(chiller_id)
    if known and event.event_id and known.event_id == event.event_id:
        return
    if known and known.time > event.time:
        raise InputError(f"{chiller_id} has a setting that is dated later, {known.time:%Y-%m-%d %H:%M:%S} UTC")
    others = [one for one in chillers.in_force() if one.tanks and one.chiller_id != chiller_id]
    if event.tanks and len(others) >= MAX_CHILLERS:
        raise InputError(f"too many chillers: a cellar may have {MAX_CHILLERS}")
    commands.broadcast(event.model_copy(update={"chiller_id": chiller_id}))


def remove_chiller(commands: Commands, name: str, by: str) -> None:
    """Take a chiller out. Its tanks then go on by themselves."""
    known = existing_chiller(commands.queries, name).setting
    set_chiller(
        commands, chiller_setting(commands.queries, known.chiller_id, by, capacity_kw=known.capacity_kw, tanks=[])
    )


def booking_id_for(needed_at: datetime) -> str:
    """Return a booking's id. Booking a tank again for the same time changes that booking."""
    return output_id(needed_at.timestamp())[:BOOKING_ID_LENGTH]


def planned_brew(
    queries: CellarQueries,
    tank_id: str,
    *,
    brand: str | None,
    style: str | None,
    og_plato: float | None,
    volume_l: float | None,
    recipe: Recipe | None,
) -> PlannedBrew | None:
    """Return the brew that a person has described, or None if they have not.

    By default, it fills a registered tank, and has the original gravity of its recipe or its brand's process.
    """
    if all(value is None for value in (brand, style, og_plato, volume_l, recipe)):
        return None
    registry = queries.read_registry()
    registered, process = registry.tank(tank_id), registry.process(brand or "")
    most_l = registered.volume_l if registered else None
    volume_l = most_l if volume_l is None else volume_l
    if most_l and volume_l and volume_l > FITS_WITHIN * most_l:
        volume = queries.display_units.volume
        raise InputError(f"{tank_id} holds {volume(most_l)}, so {volume(volume_l)} does not fit")
    if og_plato is None and (planned := recipe or (process and process.recipe)):
        og_plato = planned.og_plato
    if og_plato is None or volume_l is None:
        raise InputError("a planned batch needs its original gravity and its volume, from which its heat follows")
    try:
        brew = PlannedBrew(brand=brand, style=style, og_plato=og_plato, volume_l=volume_l, recipe=recipe)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    return with_process(brew, registry)
