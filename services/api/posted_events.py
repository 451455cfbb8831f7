"""Turns a posted body into events, or refuses it whole with every problem that it has."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, JsonValue, ValidationError
from pydantic_core import to_json as json_bytes

from fermtwin.control.cellar.clock import TOLERANCE
from fermtwin.services.api.errors import ApiError, Problem, problems_in
from fermtwin.services.commands.cooling import find_chiller
from fermtwin.services.processes.attachment import changes_for_brand, with_process
from fermtwin.services.queries import CellarQueries, canonical_tank_id
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.recipe_file import recipe_named
from fermtwin.twin.record.entries import id_of
from fermtwin.twin.schema.base import MAX_NAME_LENGTH, Name
from fermtwin.twin.schema.cooling import MAX_CHILLER_TANKS
from fermtwin.twin.schema.events import (
    MAX_INPUT_BYTES,
    Action,
    BatchStarted,
    ChillerSet,
    ControlInput,
    EntryEvent,
    Event,
    ModeSet,
    RecordInput,
    TankBooked,
    Transfer,
    to_json,
)
from fermtwin.twin.schema.outputs import CHILLER_KINDS, output_id
from fermtwin.twin.schema.recipe import Recipe

MAX_EVENTS = 1_000
OWN_FIELDS = ("in_group", "imported", "relay", "replaced_by")  # Only fermtwin itself may set these.


class Acceptance(Event):
    """A person confirms that the service's clock is right (`tick`), or that a loss of inputs has been dealt with."""

    type: Literal["tick", "inputs_lost"]
    accepted: Literal[True]
    by: Name | None = None


PostedEvent = RecordInput | ControlInput | Acceptance | ChillerSet
EventList = Annotated[list[PostedEvent], Field(max_length=MAX_EVENTS)]
_MODELS: dict[str, type[PostedEvent]] = {
    name: model for model in get_args(PostedEvent) for name in get_args(model.model_fields["type"].annotation)
}


def read_events(body: JsonValue, queries: CellarQueries, by: str) -> list[PostedEvent]:
    """Return the events of a body, signed with `by`, and each with an `event_id` if it is for a tank."""
    items = body if isinstance(body, list) else [body]
    if len(items) > MAX_EVENTS:
        raise ApiError.of(400, f"a list may hold {MAX_EVENTS:,} events")
    reader = _EventReader(queries, by, is_alone=len(items) == 1)
    events, problems = [], []
    for index, item in enumerate(items):
        try:
            events.append(reader.read(item))
        except ApiError as error:
            place = {"index": index if isinstance(body, list) else None}
            problems += [problem.model_copy(update=place) for problem in error.body.problems]
    if problems:
        raise ApiError(400, problems)
    return events


class _EventReader:
    """Reads the events of one request."""

    def __init__(self, queries: CellarQueries, by: str, is_alone: bool) -> None:
        self._queries = queries
        self._is_alone = is_alone
        self._by = by
        self._now = queries.now()
        self._tank_ids = set(queries.tank_ids())
        self._by_id: dict[tuple[str, str | None], Event] = {}

    def read(self, item: JsonValue) -> PostedEvent:
        if not isinstance(item, dict):
            raise ApiError.of(400, "an event is a JSON object")
        event = _validated(self._with_names_looked_up(item))
        _check_time(event, self._now)
        if isinstance(event, Action | Acceptance | ChillerSet):
            event = event.model_copy(update={"by": self._signature(event.by)})
        if isinstance(event, Acceptance):
            return event
        if isinstance(event, ChillerSet):  # If it were dated ahead, it would overrule those that follow it.
            return event.model_copy(update={"time": min(event.time, self._now)})
        if isinstance(event, BatchStarted):
            event = self._with_reference(event)
        event = event.model_copy(update={"event_id": event.event_id or self._new_id(event)})
        if isinstance(event, BatchStarted):  # Its id is made first, so that a retry has the same after an edit.
            event = self._with_process(event)
        if isinstance(event, TankBooked) and event.brew:
            event = event.model_copy(update={"brew": with_process(event.brew, self._queries.read_registry())})
        if self._by_id.setdefault((event.tank_id, event.event_id), event) != event:
            raise ApiError.of(400, "another event of this list has the same id", "event_id")
        if (size := len(to_json(event).encode())) > MAX_INPUT_BYTES:
            raise ApiError.of(400, f"the event has {size:,} bytes, and the limit is {MAX_INPUT_BYTES:,}")
        if isinstance(event, ModeSet) and event.disarms:  # It must not wait for a sender's clock that is fast.
            return event.model_copy(update={"time": min(event.time, self._now)})
        return event

    def _with_names_looked_up(self, item: dict[str, JsonValue]) -> dict[str, Any]:
        """Return an event's fields with its tanks as the cellar spells them, and the recipe that it names."""
        fields: dict[str, Any] = dict(item)
        if item.get("type") == "acknowledgement" and item.get("kind") in CHILLER_KINDS:
            chiller = find_chiller(self._queries, str(item.get("tank_id")))
            return fields | {"tank_id": chiller.setting.chiller_id} if chiller else fields
        for name in ("tank_id", "to_tank_id"):
            if name in item:
                fields[name] = self._tank_named(item[name])
        if item.get("type") == "chiller_set":
            fields.setdefault("time_zone", self._queries.display_units.zone.key)
            if isinstance(tanks := item.get("tanks"), list) and len(tanks) <= MAX_CHILLER_TANKS:
                fields["tanks"] = [self._tank_named(typed) for typed in tanks]
        if isinstance(recipe := item.get("recipe"), str):
            fields["recipe"] = self._recipe_named(recipe)
        if isinstance(brew := item.get("brew"), dict) and isinstance(recipe := brew.get("recipe"), str):
            fields["brew"] = {**brew, "recipe": self._recipe_named(recipe)}
        return fields

    def _tank_named(self, typed: JsonValue) -> JsonValue:
        """Return a tank's name as the cellar or this list spells it. What is no text is left for validation."""
        if not isinstance(typed, str):
            return typed
        tank_id = canonical_tank_id(typed, self._tank_ids)
        self._tank_ids.add(tank_id)
        return tank_id

    def _recipe_named(self, name: str) -> Recipe:
        try:
            return recipe_named(name, self._queries.settings.recipes)
        except InputError as error:
            raise ApiError.of(400, str(error), "recipe") from None

    def _signature(self, acts_for: str | None) -> str:
        """Return who an event is by. It begins with the token's name, so that a program cannot pass as a user."""
        if acts_for in (None, self._by):
            return self._by
        return f"{self._by} for {acts_for}"[:MAX_NAME_LENGTH]

    def _with_reference(self, started: BatchStarted) -> BatchStarted:
        """Give a batch its brand's band from the cellar's file, as the page does."""
        if started.reference or not started.brand:
            return started
        return started.model_copy(update={"reference": self._queries.brand_bands().of(started.brand)})

    def _with_process(self, started: BatchStarted) -> BatchStarted:
        """Give a new batch its brand's process. A start for one that is running or arriving keeps its own copy."""
        registry = self._queries.read_registry()
        if started.recipe or registry.process(started.brand or "") is None:
            return started
        if any(isinstance(one, Transfer) and one.to_tank_id == started.tank_id for one in self._by_id.values()):
            return started
        running = self._queries.summary(started.tank_id).batch
        if running and running.started.batch_id == started.batch_id:
            kept = {"recipe": running.started.recipe}
            return started.model_copy(update=kept | changes_for_brand(running.started, started.brand, registry))
        return with_process(started, registry)

    def _new_id(self, event: RecordInput | ControlInput) -> str:
        """Return an id made from what an event says, so that a repeat counts once.

        It is a new try after a refusal, and so is a single event that was applied and has since been undone.
        """
        undone_ids = self._undone_ids(event.tank_id) if self._is_alone and isinstance(event, EntryEvent) else set()
        event_id = id_of(event)
        while event_id in undone_ids or ((first := self._queries.result(event.tank_id, event_id)) and first.refusal):
            event_id = output_id(event_id)
        return event_id

    def _undone_ids(self, tank_id: str) -> set[str]:
        """Return the ids of a tank's withdrawn entries, and of the starts of the batches that have ended there."""
        tank = self._queries.load_tank(tank_id).tank(tank_id)
        records = tank.occupancy.records() if tank else []
        withdrawn = {entry_id for record in records for entry_id, entry in record.entries.items() if entry.is_withdrawn}
        return withdrawn | {record.pitch_id for record in records if record.course.ended}


def _validated(fields: dict[str, Any]) -> PostedEvent:
    model = _MODELS.get(str(fields.get("type", "reading")))
    if model is None:
        raise ApiError.of(400, f"not one that can be posted: expected one of {', '.join(_MODELS)}", "type")
    problems = [
        Problem(field=name, reason="only fermtwin sets it") for name in OWN_FIELDS if fields.get(name) is not None
    ]
    try:
        event = model.model_validate_json(json_bytes(fields), strict=True)
    except ValidationError as error:
        raise ApiError(400, problems + problems_in(error)) from None
    if problems:
        raise ApiError(400, problems)
    return event


def _check_time(event: PostedEvent, now: datetime) -> None:
    clock = f"the service's clock says {now:%Y-%m-%d %H:%M} UTC"
    if isinstance(event, Acceptance) and abs(event.time - now) > TOLERANCE:
        raise ApiError.of(400, f"must be the present time: {clock}", "time")
    if event.time > now + TOLERANCE and not (isinstance(event, ModeSet) and event.disarms):
        raise ApiError.of(400, f"dated in the future: {clock}", "time")
