"""A cellar's state, and its stored form: JSON by key, with one entry for each tank and a few for the cellar."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from fermtwin.control.cellar.cellar_alerts import CellarAlerts
from fermtwin.control.cellar.chillers import Chillers
from fermtwin.control.cellar.clock import Clock
from fermtwin.control.cellar.journal import STEP, Journal
from fermtwin.control.cellar.migration import from_version_1
from fermtwin.control.cellar.scheduler import run_with_batched_inference
from fermtwin.control.cellar.tank import CellarConfig, Tank
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.formats.serialization import JOURNAL_PREFIX, STATUS_PREFIX, TANK_PREFIX
from fermtwin.twin.profiles.memory import CellarMemory
from fermtwin.twin.schema.events import ModelNames

FORMAT_VERSION = 2

_VERSION = TypeAdapter(int)
_SETTINGS = TypeAdapter(tuple[Units, ModelNames | None])
_CLOCK = TypeAdapter(Clock)
_ALERTS = TypeAdapter(CellarAlerts)
_MEMORY = TypeAdapter(CellarMemory)
_CHILLERS = TypeAdapter(Chillers)
_HOURS = TypeAdapter(dict[str, float])
_TANK = TypeAdapter(Tank)
# The entries beside the tanks, each with what stands in for it. A reader of one tank leaves most of them out.
_EMPTY = {
    "version": b"1",
    "settings": b"[{}, null]",
    "clock": b"{}",
    "alerts": b"{}",
    "hours": b"{}",
    "memory": b"{}",
    "chillers": b"{}",
}

Value = TypeVar("Value")


@dataclass
class CellarState:
    """All that a cellar has to remember."""

    units: Units = field(default_factory=Units)
    model_names: ModelNames | None = None
    clock: Clock = field(default_factory=Clock)
    alerts: CellarAlerts = field(default_factory=CellarAlerts)
    memory: CellarMemory = field(default_factory=CellarMemory)
    chillers: Chillers = field(default_factory=Chillers)
    tanks: dict[str, Tank] = field(default_factory=dict)


def write_state(
    state: CellarState, tank_ids: Iterable[str], with_memory: bool, with_chillers: bool
) -> dict[str, bytes]:
    """Return the entries of some tanks and the cellar's own, of which two are large and seldom change."""
    entries = {TANK_PREFIX + tank_id: _TANK.dump_json(state.tanks[tank_id]) for tank_id in tank_ids}
    if with_memory:
        entries["memory"] = _MEMORY.dump_json(state.memory, exclude_none=True)
    if with_chillers:
        entries["chillers"] = _CHILLERS.dump_json(state.chillers)
    # Most ticks change nothing in a tank but its hour, which is kept apart to save writing the tank again.
    hours = {tank_id: tank.batch.now_h for tank_id, tank in state.tanks.items() if tank.batch}
    return entries | {
        "version": _VERSION.dump_json(FORMAT_VERSION),
        "settings": _SETTINGS.dump_json((state.units, state.model_names)),
        "clock": _CLOCK.dump_json(state.clock),
        "alerts": _ALERTS.dump_json(state.alerts),
        "hours": _HOURS.dump_json(hours),
    }


def read_state(saved: Mapping[str, bytes]) -> CellarState:
    """Open stored entries of this or an earlier version. Refuse anything unknown, since its state would be lost.

    `catch_up` must follow, once the models are known.
    """
    version = _read(_VERSION, "version", {**_EMPTY, **saved})
    if version > FORMAT_VERSION:
        raise InputError(f"the saved state has format {version}, and this fermtwin reads up to {FORMAT_VERSION}")
    entries = _EMPTY | from_version_1(saved)
    units, model_names = _read(_SETTINGS, "settings", entries)
    state = CellarState(units, model_names, _read(_CLOCK, "clock", entries), _read(_ALERTS, "alerts", entries))
    state.memory = _read(_MEMORY, "memory", entries)
    state.chillers = _read(_CHILLERS, "chillers", entries)
    for key in entries:
        if key.startswith(TANK_PREFIX):
            state.tanks[key.removeprefix(TANK_PREFIX)] = _read(_TANK, key, entries)
        elif key not in _EMPTY and not f"{key}:".startswith((STATUS_PREFIX, JOURNAL_PREFIX)):
            raise InputError(f"the saved state has an entry that this fermtwin does not know: {key!r}")
    return state


def catch_up(state: CellarState, saved: Mapping[str, bytes], models: Models) -> None:
    """Give each tank what has happened since its whole state was saved: the steps of its journal, and the hour."""
    config = CellarConfig(models, state.units)
    for tank_id, tank in state.tanks.items():
        key = JOURNAL_PREFIX + tank_id
        if lines := saved.get(key, b""):
            steps = [_read(STEP, key, {key: line}) for line in lines.splitlines()]
            try:
                run_with_batched_inference([tank.replay_journal(steps, config)], models.forecaster)
            except MemoryError:
                raise
            except Exception as error:  # A worker then replays the log, which sets only this tank aside.
                raise InputError(f"the saved state {key!r} cannot be opened: {type(error).__name__} {error}") from None
        tank.journal = Journal(lines)
    for tank_id, now_h in _read(_HOURS, "hours", {**_EMPTY, **saved}).items():
        if batch := state.tanks[tank_id].batch:
            batch.set_clock(now_h)


def _read(adapter: TypeAdapter[Value], key: str, entries: Mapping[str, bytes]) -> Value:
    try:
        return adapter.validate_json(entries[key], extra="forbid")
    except ValidationError as error:
        raise InputError(f"the saved state {key!r} cannot be opened: {explain(error)}") from None
