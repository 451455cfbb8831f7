"""Brings a log into running batches. What is new is judged by the tank's own inputs, so a struck row stays struck."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp.web import FileField

from fermtwin.services.page.forms import Form, Reply
from fermtwin.services.stream.desk import spelt
from fermtwin.twin.batch_log import BatchLog
from fermtwin.twin.errors import InputError
from fermtwin.twin.events import BatchStarted, Reading, ReadingStruck, Sample, TankInput
from fermtwin.twin.logs import LogOptions, read_log
from fermtwin.twin.ranges import LAB_RANGES
from fermtwin.twin.references import load_references

SAME = 0.045  # what rounding and a change of unit can do to a value
STILL_RUNNING = timedelta(days=14)  # a batch whose last row is older has left its tank


def import_log(form: Form) -> Reply:
    """Each tank's latest batch or, for a tank that the form names, the file's."""
    batches, lines = _read(form)
    named = [log for log in batches if log.started.tank_id != log.started.batch_id]
    tank_ids = form.office.tank_ids()
    latest = {spelt(log.started.tank_id, tank_ids): log for log in named}
    if not (here := form["tank"]) and not latest:
        raise InputError("This log names no tanks. Import it from its own tank's page")
    if here and here not in latest and (latest or len(batches) > 1):
        raise InputError(f"This log has no batch in {here}" if latest else "This log has several batches, and no tanks")
    if here:
        latest = {here: latest.get(here, batches[0])}
    events, known = list[TankInput](), 0
    for tank_id, log in latest.items():
        try:
            fresh, pitched = _new_events(form, tank_id, log)
            times = {row.time for row in log.measurements}
            if early := sum(time < pitched for time in times):
                lines.append(f"{tank_id}: left out {early:,} from before its pitch. Correct that, and import again")
            events += fresh
            known += len(times) - early - _rows(fresh)
        except InputError as error:
            lines.append(f"{tank_id}: {error}")
    with form.office.desk() as desk:
        refused = [pair for pair in desk.submit(events) if pair[0].type != "reading_struck"]  # already, by a person
    lines += [f"{event.tank_id}, {form.words.moment(event.time)}: {reason}" for event, reason in refused]
    added = _rows(events) - _rows(event for event, _ in refused)
    more = [f"and {len(lines) - 20:,} more"] * (len(lines) > 20)
    return Reply(f"New rows: {added:,}. Already there: {known:,}.", lines[:20] + more)


def _rows(events: Iterable[TankInput]) -> int:
    return len({(event.tank_id, event.time) for event in events if isinstance(event, Reading | Sample)})


def _read(form: Form) -> tuple[list[BatchLog], list[str]]:
    if not isinstance(upload := form.fields.get("file"), FileField):
        raise InputError("Choose a file")
    stated: dict[str, Any] = {
        "gravity_unit": form["gravity_unit"] if form["gravity_unit"] in ("sg", "plato") else None,
        "temp_unit": form["temp_unit"] if form["temp_unit"] in ("c", "f") else None,
        "day_first": {"day": True, "month": False}.get(form["order"]),
    }
    with TemporaryDirectory() as folder:
        name = "".join(filter(str.isprintable, Path(upload.filename).name)).strip(". ")[-60:] or "log"
        with (path := Path(folder, name)).open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        log = read_log(path, LogOptions(time_zone=form.words.zone.key, **stated))
    recent = [one for one in log.rejected if one.time is None or form.now - one.time < STILL_RUNNING]
    return log.batches, [f"{one.source}: {one.reason}" for one in recent[-5:]]


def _new_events(form: Form, tank_id: str, log: BatchLog) -> tuple[list[TankInput], datetime]:
    """With the pitch that they count from."""
    tank, started, last = form.office.alone(tank_id).tank(tank_id), log.started, log.last_time
    running = tank.batch.started if tank and tank.batch else None
    if running is None and (form.now - last > STILL_RUNNING or (tank and tank.ended and tank.ended.time >= last)):
        raise InputError(f"left out, since batch {started.batch_id} was last measured on {last:%Y-%m-%d}")
    if running and tank and tank.announced and started.tank_id != started.batch_id != running.batch_id:
        raise InputError(f"left out, since it holds batch {running.batch_id} and not {started.batch_id}")
    events: list[TankInput] = []
    if not (running and tank and (tank.announced or form["tank"])):
        path = form.office.settings.references
        facts = started.model_dump(exclude={"tank_id", "event_id", "by"})
        facts |= {"time": min(started.time, form.now), "reference": path and load_references(path).of(started.brand)}
        events.append(running := form.make(BatchStarted, tank_id=tank_id, **facts))
    seen = defaultdict(list)
    for event in form.office.inputs(tank_id, running.time.replace(microsecond=0)):
        for name, value in _values(event).items():
            seen[event.time.replace(microsecond=0), name].append((value, event.time))
    rows = defaultdict[datetime, list[Reading | Sample]](list)  # each a reading, a lab result, or both
    for part in log.measurements:
        if part.time >= running.time:
            rows[part.time].append(part)
    for time, parts in sorted(rows.items()):
        values = {name: value for part in parts for name, value in _values(part).items()}
        earlier = {name: seen.get((time.replace(microsecond=0), name), []) for name in values}
        new = {name for name, value in values.items() if all(abs(value - old) > SAME for old, _ in earlier[name])}
        if wrong := [at for name in new for _, at in earlier[name]]:  # it has been corrected since
            events.append(form.make(ReadingStruck, tank_id=tank_id, reading_time=min(wrong), until=max(wrong)))
            new = set(values)
        for part in parts:
            if fields := {name: value for name, value in _values(part).items() if name in new}:
                events.append(type(part).model_validate({"tank_id": tank_id, "time": time, **fields}))
    return events, running.time


def _values(event: TankInput) -> dict[str, float]:
    return event.measured() | {name: value for name, value in event if name in LAB_RANGES and value is not None}
