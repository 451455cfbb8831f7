"""The archive holds each batch once and whole, whatever happens to its file and in whatever order it reads the log."""

import csv
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fermtwin.control import Cellar
from fermtwin.services.archive import archive as archive_module
from fermtwin.services.archive import replay
from fermtwin.services.archive.export import exported_lines
from fermtwin.services.archive.file import ARCHIVE_FILE
from fermtwin.services.cli import console
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.services.storage.topics import INPUTS, PARTITIONS, partition_of
from fermtwin.twin import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.entries import id_of
from fermtwin.twin.schema.events import (
    Amendment,
    BatchEnded,
    BatchStarted,
    Reading,
    ReadingStruck,
    Sample,
    Tick,
    Transfer,
    Withdrawal,
)

PITCH = datetime(2025, 3, 1, 9, tzinfo=UTC)
HOUR = timedelta(hours=1)


def at(kind, tank_id, hours, **fields):
    return kind(tank_id=tank_id, time=PITCH + hours * HOUR, **fields)


def true_plato(hours):
    """It falls from 12 to 2 °P: by 0.5 °P at 24.5 h, by 4 °P in its fastest day, and to 2.3 °P at 4.8 days."""
    return 2 + 10 / (1 + np.exp((np.asarray(hours) - 64) / 14.3)) * (1 + np.exp(-64 / 14.3))


def readings(tank_id, hours):
    return [at(Reading, tank_id, one, plato=round(float(true_plato(one)), 3), sensor_id="float") for one in hours]


def with_handovers(events):
    """Returns the events as a worker leaves them in the log, with what each partition's tanks sent to the others."""
    cellars, logged, pending = {}, [], list(events)
    while pending:
        logged.append(event := pending.pop(0))
        number = partition_of(event.tank_id, PARTITIONS)
        cellar = cellars.setdefault(number, Cellar())
        cellar.keep_only_records()
        cellar.serve_only(lambda tank_id, number=number: partition_of(tank_id, PARTITIONS) == number)
        pending[:0] = cellar.process_with_results([event]).forwarded
    return logged


def exported(archive, storage, batch):
    return list(csv.DictReader(exported_lines(archive, storage, [batch.record_id], DisplayUnits())))


def test_a_float_and_daily_samples_give_much_the_same_summary(write, open_archive):
    hours = np.arange(0.25, 240, 0.25)
    noisy = true_plato(hours) + 0.7 + np.random.default_rng(1).normal(0, 0.1, len(hours))
    noisy[20:26] -= 2  # bubbles
    write(
        *(at(BatchStarted, tank_id, 0, batch_id=tank_id, og_plato=12) for tank_id in ("float", "daily", "bare")),
        *(at(Reading, "float", one, plato=plato) for one, plato in zip(hours.tolist(), noisy.tolist(), strict=True)),
        *(at(Sample, "daily", one, plato=float(true_plato(one))) for one in range(24, 240, 24)),
        at(Sample, "bare", 200, plato=2),
        *(at(BatchEnded, tank_id, 240) for tank_id in ("float", "daily", "bare")),
    )
    archive = open_archive()
    for name, final_plato in (("float", 2.7), ("daily", 2)):
        [batch] = archive.named(name)
        assert (batch.og_plato, batch.days_in_tank) == (12, 10)
        assert batch.final_plato == pytest.approx(final_plato, abs=0.1)
        assert batch.lag_h == pytest.approx(24.5, abs=2.5)
        assert batch.peak_plato_per_day == pytest.approx(4, abs=0.3)
        assert batch.days_to_finish == pytest.approx(4.8, abs=0.3)
    [bare] = archive.named("bare")
    assert bare.abv_percent == pytest.approx(5.3, abs=0.1)
    assert (bare.lag_h, bare.peak_plato_per_day, bare.days_to_finish) == (None, None, None)


def test_a_batch_of_months_keeps_its_start(storage, write, open_archive):
    hours = [*range(1, 240), *range(240, 2400, 24)]
    write(at(BatchStarted, "T", 0, batch_id="lager"), *readings("T", hours), at(BatchEnded, "T", 2400))
    archive = open_archive()
    [batch] = archive.named("lager")
    assert batch.lag_h == pytest.approx(24.5, abs=2.5) and batch.days_to_finish == pytest.approx(4.8, abs=0.3)
    assert len(exported(archive, storage, batch)) == len(hours) + 2


@pytest.mark.parametrize("as_logged", [with_handovers, list], ids=["now", "by release 0.1.0"])
@pytest.mark.parametrize(("source", "target"), [("FV1", "FV2"), ("FV2", "FV1")])
def test_a_moved_batch_has_its_own_rows_from_both_tanks(storage, write, open_archive, as_logged, source, target):
    assert partition_of(source, PARTITIONS) != partition_of(target, PARTITIONS)
    quarter_hours = np.arange(0.25, 150, 0.25).tolist()
    events = [
        at(BatchStarted, target, -9, batch_id="before"),
        at(BatchStarted, source, 0, batch_id="ours", og_plato=12),
        at(Sample, target, 5, ph=3.1),
        at(BatchEnded, target, 6),
        *readings(source, quarter_hours),
        *readings(source, [20]),  # a repeat
        at(Reading, source, 30.1, plato=400, sensor_id="float"),
        at(ReadingStruck, source, 149.8, reading_time=PITCH + 149 * HOUR),
        at(Sample, source, 149.8, ph=3.2, event_id="slip"),
        at(Withdrawal, source, 149.8, entry_id="slip"),
        at(Sample, source, 149.9, ph=4.4),
        at(Transfer, source, 150, to_tank_id=target),
        at(BatchStarted, target, 0, batch_id="ours", og_plato=12, moved_in=PITCH + 150 * HOUR),
        at(BatchStarted, source, 151, batch_id="after"),
        *readings(source, [152]),
        *readings(target, [153]),
        at(Sample, target, 154, ph=4.3),
        at(BatchEnded, target, 160),
    ]
    write(*as_logged(events))
    archive = open_archive()
    assert [batch.batch_id for batch in archive.search()[0]] == ["after", "ours", "before"]
    [batch] = archive.named("ours")
    assert (batch.tank_ids, batch.ended) == ([source, target], PITCH + 160 * HOUR)
    rows = exported(archive, storage, batch)
    assert [(row["Tank"], row["pH"]) for row in rows if row["pH"]] == [(source, "4.4"), (target, "4.3")]
    expected = [*readings(source, [one for one in quarter_hours if one != 149]), *readings(target, [153])]
    found = [(row["Tank"], float(row["Gravity (°P)"])) for row in rows if row["Entry"] == "reading"]
    assert found == [(one.tank_id, one.plato) for one in expected]


def test_a_batch_that_was_running_at_the_upgrade_is_there_once(write, open_archive):
    """Its tank knows it by its last start alone, and hands it over under that id."""
    restated = at(BatchStarted, "FV1", -2, batch_id="B", og_plato=13)
    saved_id = BatchRecord.begin(restated).id
    write(at(BatchStarted, "FV1", 0, batch_id="B"), at(Sample, "FV1", 1, ph=5), restated)
    archive = open_archive()
    amendment = at(Amendment, "FV1", 3, entry_id=id_of(restated), changes={"brand": "Pale"})
    write(amendment)
    assert archive.summary(saved_id).brand == "Pale"

    later = [at(Transfer, "FV1", 9, to_tank_id="FV2", event_id="move"), at(Sample, "FV2", 10, ph=4)]
    write(*(logged := with_handovers([restated, amendment, *later]))[2:])
    [batch] = archive.search()[0]
    assert (batch.record_id, batch.tank_ids, batch.ended) == (saved_id, ["FV1", "FV2"], None)
    assert [event.ph for event in archive.record(saved_id).events() if event.type == "sample"] == [5, 4]

    write(*with_handovers([restated, amendment, *later, at(Withdrawal, "FV2", 11, entry_id="move")])[len(logged) :])
    assert [(batch.tank_ids, batch.ended) for batch in archive.search()[0]] == [(["FV1"], None)]


def test_a_new_batch_with_an_older_ones_id_does_not_replace_it(write, open_archive):
    write(
        at(BatchStarted, "T", 0, batch_id="A", event_id="first"),
        at(Amendment, "T", 1, entry_id="first", changes={"batch_id": "B", "time": (PITCH - 9 * HOUR).isoformat()}),
        at(BatchEnded, "T", -1),
        at(BatchStarted, "T", 0, batch_id="A", event_id="second"),
    )
    archive = open_archive()
    new, old = archive.search()[0]
    assert [(batch.batch_id, batch.ended) for batch in (new, old)] == [("A", None), ("B", PITCH - HOUR)]
    assert [archive.record(batch.record_id).pitch_id for batch in (new, old)] == ["second", "first"]


def test_a_split_links_parent_and_child_until_it_is_withdrawn(write, open_archive):
    split = at(Transfer, "FV1", 5, to_tank_id="FV2", volume_l=100, to_batch_id="half", event_id="split")
    events = [at(BatchStarted, "FV1", 0, batch_id="whole", volume_l=300), split]
    write(*(logged := with_handovers(events)))
    archive = open_archive()
    [parent], [child] = archive.named("whole"), archive.named("half")
    assert (parent.child_ids, child.parent_ids) == ([child.record_id], [parent.record_id])
    write(*with_handovers([*events, at(Withdrawal, "FV1", 6, entry_id="split")])[len(logged) :])
    assert [(batch.batch_id, batch.child_ids) for batch in archive.search()[0]] == [("whole", [])]


def test_searches_filter_and_page(write, open_archive):
    for number in range(7):
        brand = "Märzen 100%" if number % 2 else "Pale"
        write(at(BatchStarted, f"T{number}", number // 3, batch_id=f"B{number}", brand=brand))
    write(at(BatchEnded, "T1", 9))
    archive = open_archive()

    def names(**filters):
        return sorted(batch.batch_id for batch in archive.find_all(**filters, limit=2))

    assert names() == [f"B{number}" for number in range(7)]
    assert names(text="0% MÄRZ") == names(brand="märzen 100%") == ["B1", "B3", "B5"]
    assert names(tank_id="t1") == names(running=False) == ["B1"]
    assert names(since=PITCH + HOUR, until=PITCH + 2 * HOUR) == ["B3", "B4", "B5"]
    assert names(text="_") == names(tank_id="T") == names(text="\ud800") == []
    with pytest.raises(InputError, match="not a cursor"):
        archive.search(after="1; DROP")


def test_idle_ticks_still_release_what_waits_and_refuse_what_is_far_ahead(write, open_archive):
    ticks = [Tick(time=PITCH + number * timedelta(seconds=15)) for number in range(100)]
    write(ticks[0], at(BatchStarted, "near", 0.1, batch_id="near"), at(BatchStarted, "far", 0.3, batch_id="far"))
    write(*ticks[1:])
    assert [batch.batch_id for batch in open_archive().search()[0]] == ["near"]


def test_two_idle_months_do_not_stop_the_clock(storage, write, open_archive):
    write(Tick(time=PITCH))
    with storage.database.transaction() as connection:  # This is how the file keeps a run of steady ticks.
        connection.execute("UPDATE messages SET repeats = ? WHERE topic = ?", (60 * 24 * 240, INPUTS))
    write(at(BatchStarted, "T", 59 * 24, batch_id="late"))
    assert [batch.batch_id for batch in open_archive().search()[0]] == ["late"]


def damage(path):
    path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"x"))


def give_another_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("DROP TABLE batches; PRAGMA user_version = 0")


@pytest.mark.parametrize("mishap", [None, damage, give_another_version, lambda path: path.unlink()])
def test_it_resumes_from_its_file_or_else_fills_itself_again(storage, write, open_archive, tmp_path, mishap):
    write(at(BatchStarted, "T", 0, batch_id="B"), *readings("T", range(1, 100)))
    with closing(open_archive(is_in_service=True)) as archive:
        assert archive.catch_up()
    if mishap:
        mishap(tmp_path / ARCHIVE_FILE)
    else:  # Only the file can now give what came before.
        with storage.database.transaction() as connection:
            connection.execute("DELETE FROM messages WHERE topic = ? AND offset < 90", (INPUTS,))
    write(at(BatchEnded, "T", 100))
    for archive in (open_archive(), open_archive(is_in_service=True)):
        assert archive.catch_up()
        [batch] = archive.named("B")
        assert batch.ended and batch.lag_h == pytest.approx(24.5, abs=2.5)


def test_it_follows_a_log_that_has_gone_back(storage, write, open_archive):
    write(at(BatchStarted, "T", 0, batch_id="lost"))
    archive = open_archive(is_in_service=True)
    assert archive.named("lost")
    with storage.database.transaction() as connection:
        connection.execute("DELETE FROM messages")
    write(at(BatchStarted, "T", 0, batch_id="new"), at(BatchEnded, "T", 1))
    assert [batch.batch_id for batch in archive.search()[0]] == ["new"]


def test_a_service_answers_with_what_there_is_while_it_fills_and_logs_its_progress(
    write, open_archive, monkeypatch, caplog
):
    caplog.set_level("INFO", "fermtwin")
    monkeypatch.setattr(archive_module, "FILL_STEP_S", 0)
    monkeypatch.setattr(archive_module, "LOG_FILL_EVERY_S", 0)
    monkeypatch.setattr(archive_module, "QUERY_WAIT_S", 0)
    monkeypatch.setattr(replay, "BYTES_PER_TURN", 1)
    write(*(at(BatchStarted, "T", hours, batch_id=f"B{hours}") for hours in range(4)))
    archive = open_archive(is_in_service=True)
    assert [batch.batch_id for batch in archive.search()[0]] == ["B0"] and archive.is_filling
    with closing(archive.run(uses_wall_clock=True)) as steps:
        while archive.is_filling:
            next(steps)
    assert len(archive.search()[0]) == 4
    assert caplog.messages == ["Filling the archive: 75.0 %", "The archive is whole, after 0 s"]


def test_a_command_fills_the_archive_to_its_end_and_shows_its_progress(storage, write, monkeypatch, capsys):
    for name in ("QUERY_WAIT_S", "FILL_STEP_S"):
        monkeypatch.setattr(archive_module, name, 0)
    monkeypatch.setattr(replay, "BYTES_PER_TURN", 1)
    monkeypatch.setattr(console, "LOGGED_EVERY_S", 0)
    write(*(at(BatchStarted, "T", hours, batch_id=f"B{hours}") for hours in range(4)))
    with closing(CellarQueries(storage, Settings()).archive) as archive:
        assert len(archive.search()[0]) == 4
    assert capsys.readouterr().err == "Filling the archive: 50 %\nFilling the archive: 75 %\n"
