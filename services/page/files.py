"""A log in, and a batch out. Both go by the tank's own inputs in Kafka, which are all there and never revised."""

import csv
import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiohttp.web import FileField

from fermtwin.control.clock import TOLERANCE
from fermtwin.control.diary import Stay
from fermtwin.services.page.forms import Form, Reply
from fermtwin.services.page.office import Office
from fermtwin.services.page.telling import told
from fermtwin.services.stream.log import opened_log
from fermtwin.services.stream.topics import partition_of
from fermtwin.twin.batch_log import BatchLog
from fermtwin.twin.errors import InputError
from fermtwin.twin.events import RANGES, BatchStarted, Reading, ReadingStruck, Sample, TankInput, parse_input
from fermtwin.twin.logs import LogOptions, read_log
from fermtwin.twin.references import load_references

STILL_RUNNING = timedelta(days=14)  # a batch whose last row is older has left its tank


def inputs_of(office: Office, tank_id: str, since: datetime) -> Iterator[Any]:
    with opened_log(office.worker.kafka) as log:
        # What arrived earlier cannot be dated later, unless the stream has a clock of its own.
        arrived = since - TOLERANCE if office.worker.post.own_clock else None
        for value in log.keyed(partition_of(tank_id, office.link.partitions), tank_id.encode(), arrived):
            with suppress(InputError):
                if getattr(event := parse_input(value), "tank_id", None) == tank_id and event.time >= since:
                    yield event


def import_log(form: Form) -> Reply:
    """Each tank's latest batch or, for a tank that the form names, the file's."""
    batches, lines = _read(form)
    named = [log for log in batches if log.started.tank_id != log.started.batch_id]
    latest = {form.office.spelt(tank_id): log for tank_id, log in {one.started.tank_id: one for one in named}.items()}
    if not (here := form["tank"]) and not latest:
        raise InputError("This log names no tanks. Import it from its own tank's page")
    if here and here not in latest and (latest or len(batches) > 1):
        raise InputError(f"This log has no batch in {here}" if latest else "This log has several batches, and no tanks")
    if here:
        latest = {here: latest.get(here, batches[0])}
    events, known = list[TankInput](), 0
    for tank_id, log in latest.items():
        try:
            fresh = _new_events(form, tank_id, log)
            events += fresh
            known += len(log.readings) - sum(isinstance(event, Reading) for event in fresh)
        except InputError as error:
            lines.append(f"{tank_id}: {error}")
    with form.office.desk() as desk:
        refused = desk.submit(events)
    lines += [f"{event.tank_id}, {form.words.moment(event.time)}: {reason}" for event, reason in refused]
    added = sum(isinstance(event, Reading) for event in events) - sum(event.type == "reading" for event, _ in refused)
    more = [f"and {len(lines) - 20:,} more"] * (len(lines) > 20)
    return Reply(f"New rows: {added:,}. Already there, or from before the pitch: {known:,}.", lines[:20] + more)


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


def _new_events(form: Form, tank_id: str, log: BatchLog) -> list[TankInput]:
    tank, started, last = form.office.alone(tank_id).tank(tank_id), log.started, log.readings[-1].time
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
    seen = {
        (event.time.replace(microsecond=0), name)
        for event in inputs_of(form.office, tank_id, running.time.replace(microsecond=0))
        for name in event.measured()
    }
    for row in log.readings:
        new = {
            name: value for name, value in row.measured().items() if (row.time.replace(microsecond=0), name) not in seen
        }
        if new and row.time >= running.time:
            events.append(
                Reading.model_validate({"tank_id": tank_id, "time": row.time, "sensor_id": row.sensor_id, **new})
            )
    return events


def export_batch(office: Office, tank_id: str, pitched: str) -> tuple[str, str]:
    """The batch's name, and its CSV: all that was measured and done, less what was struck or is impossible."""
    tank, words = office.alone(tank_id).tank(tank_id), office.words
    stays = [*tank.diary.batches] if tank else []
    stays += [Stay(tank.batch.started.batch_id, tank.batch.started.time, office.now())] if tank and tank.batch else []
    if (stay := next((one for one in reversed(stays) if one.pitched.isoformat() == pitched), None)) is None:
        raise InputError("This tank has had no such batch lately")
    events = list({event.model_dump_json(): event for event in inputs_of(office, tank_id, stay.pitched)}.values())
    struck = [event for event in events if isinstance(event, ReadingStruck)]
    writer, unit = csv.writer(text := io.StringIO()), words.units.temp_unit
    measures = [words.units.gravity_unit, f"temp_{unit}", "ph", f"setpoint_{unit}"]
    writer.writerow(["time", "tank", "batch", *measures, "source", "note"])
    for event in sorted(events, key=lambda event: event.time):
        if event.time <= stay.ended and not _is_struck(event, struck):
            values = {
                name: value for name, value in event.measured().items() if RANGES[name][0] <= value <= RANGES[name][1]
            }
            if getattr(event, "method", None) == "refractometer" or ("temp_c" in event.measured()) > (
                "temp_c" in values
            ):
                values.pop("plato", None)
            converted = {
                "plato": words.gravity_value,
                "temp_c": words.temp_value,
                "ph": float,
                "setpoint_c": words.temp_value,
            }
            cells = [convert(values[name]) if name in values else "" for name, convert in converted.items()]
            source = event.sensor_id if isinstance(event, Reading) else event.by
            names, notes = map(_as_text, (tank_id, stay.batch_id)), map(_as_text, (source or "", told(event, words)))
            writer.writerow([event.time.astimezone(words.zone).isoformat(timespec="seconds"), *names, *cells, *notes])
    return stay.batch_id, text.getvalue()


def _is_struck(event: TankInput, struck: Sequence[ReadingStruck]) -> bool:
    return isinstance(event, Reading | Sample) and any(
        one.reading_time <= event.time <= (one.until or one.reading_time)
        and one.sensor_id in (None, getattr(event, "sensor_id", None))
        for one in struck
    )


def _as_text(cell: str) -> str:
    """So that a spreadsheet does not take it for a formula."""
    return f"'{cell}" if cell.lstrip()[:1] in ("=", "+", "-", "@") else cell
