"""What cellars write beside their measurements: notes, additions, the yeast, and moves from tank to tank."""

import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from fermtwin.services.playback import events_of
from fermtwin.twin.logs import courses, files


def day(number, hour=12):
    return datetime(2026, 5, number, hour, tzinfo=UTC)


def test_notes_and_additions_become_entries_and_are_played(read):
    log = read(
        "Date,Plato,Addition,Amount,Comments,Tasting notes,Initials,Weather",
        "2026-05-01,,,,Tank cleaned,,,",
        "2026-05-02,14,,,,,,dry",
        '2026-05-03,10,,,"Foaming\nover",Green apple,AB,',
        "2026-05-04,,Citra,5 kg,first half,,,",
        "2026-05-05,5,none,,,,,",
    )
    [batch] = log.batches
    assert batch.started.time == day(2) and len(batch.readings) == 3
    assert [(entry.type, entry.time, entry.note, entry.by) for entry in batch.entries] == [
        ("note", day(2), "Tank cleaned", None),
        ("note", day(3), "Foaming\nover\nGreen apple", "AB"),
        ("addition", day(4), "first half", None),
    ]
    assert log.ignored_columns == ["Weather"] and not log.rejected
    assert [event for event in events_of(log.batches) if event.type in ("note", "addition")] == batch.entries


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Addition,Amount (lb)", "Mosaic hops,22", ("dry_hop", "Mosaic hops", 22, "lb")),
        ("Additive,Qty,Unit", "DAP,25,g/hL", ("nutrient", "DAP", 25, "g_per_hl")),
        ("Added,Amount (g)", "Yeast nutrient,1.5 kg", ("nutrient", "Yeast nutrient", 1.5, "kg")),
        ("Additions", "40 kg of cane sugar", ("sugar", "cane sugar", 40, "kg")),
        ("Additions", "Citra T90 (2 lb/bbl)", ("dry_hop", "Citra T90", 2, "lb_per_bbl")),
        ("Ingredient,Type,Dose", "Idaho 7,Dry hop,4 g/L", ("dry_hop", "Idaho 7", 4, "g_per_l")),
        ("Addition,Amount,Unit", "DAP,2,lb/1000 gal", ("nutrient", "DAP", 2, "lb_per_1000_gal")),
        ("Addition,Dose", 'DAP,"2.5 lbs/1,000 gal"', ("nutrient", "DAP", 2.5, "lb_per_1000_gal")),
        ("Addition,Amount (lb/kgal)", "DAP,2", ("nutrient", "DAP", 2, "lb_per_1000_gal")),
        ("Additions", "DAP 2 lb/1000 gal", ("nutrient", "DAP", 2, "lb_per_1000_gal")),
        ("Addition", "Biofine", ("other", "Biofine", None, None)),
    ],
)
def test_an_addition_as_people_write_it(read, header, cells, expected):
    log = read(f"Date,Plato,{header}", "2026-05-02,14", f"2026-05-03,10,{cells}")
    [entry] = log.batches[0].entries
    assert (entry.kind, entry.name, entry.amount, entry.amount_unit) == expected and not log.rejected


def test_an_amount_with_no_unit_is_rejected_and_its_addition_kept(read):
    log = read("Date,Plato,Addition,Amount", "2026-05-02,14,Sugar,40")
    assert log.batches[0].entries[0].amount is None and "'40' is not an amount" in log.rejected[0].reason


@pytest.mark.parametrize(
    ("header", "cell", "expected"),
    [
        ("Pitch Rate", "0.75", (0.75, None)),
        ("Pitch rate (M cells/mL/°P)", "1.5", (1.5, "million_cells_per_ml_per_plato")),
        ("Pitch rate (cells/mL)", '"12,000,000"', (12, "million_cells_per_ml")),
        ("Pitching rate", "80 g/hL", (80, "g_per_hl")),
        ("Pitch Rate", "80", (None, None)),
        ("Pitch Rate (kg)", "2", (None, None)),
    ],
)
def test_the_yeast_and_the_volume(read, header, cell, expected):
    log = read(f"Date,Plato,Yeast,Gen,Volume,{header}", f"2026-05-02,14,W-34/70,G3,20 hL,{cell}")
    started = log.batches[0].started
    assert (started.yeast_strain, started.yeast_generation, started.volume_l) == ("W-34/70", 3, 2000)
    assert (started.pitch_rate, started.pitch_rate_unit) == expected
    assert len(log.rejected) == (1 if expected[0] is None else 0)


def test_columns_that_mean_nothing_alone_are_named_as_ignored(read):
    log = read("Date,Plato,Type,Volume,Amount,Entry,Status", "2026-05-02,14,yeast,20,3,1,Completed")
    assert log.ignored_columns == ["Type", "Volume", "Amount", "Entry", "Status"] and not log.batches[0].entries


def test_a_note_keeps_the_joiners_that_emoji_and_persian_need(read):
    note = "👩\N{ZERO WIDTH JOINER}🔬 می\N{ZERO WIDTH NON-JOINER}جوشد"
    [batch] = read("Date,Plato,Notes", f"2026-05-02,14,{note}", "2026-05-03,10,").batches
    assert [entry.note for entry in batch.entries] == [note]


def test_a_comment_that_a_logger_repeats_is_one_note(read):
    log = read("time,sg,comment", *(f"2026-05-02 10:{minute},1.050,Pitched" for minute in (10, 20, 30)))
    assert len(log.batches[0].entries) == 1


def test_a_status_column_ends_a_batch(read):
    log = read("Date,Batch,Plato,Status", "2026-05-02,A,14,Completed", "2026-05-03,B,12,In-Progress")
    assert [[entry.type for entry in batch.entries] for batch in log.batches] == [["batch_ended"], []]


def course_of(read, *stays):
    rows = [f"2026-05-{number:02},7,{tank},{plato}" for tank, days in stays for number, plato in days.items()]
    return courses(read("Date,Batch,Tank,Plato", *rows).batches)


def test_consecutive_stays_are_one_batch(read):
    [batch] = course_of(read, ("FV1", {1: 14, 5: 5}), ("FV2", {7: 4, 9: 3}), ("BT1", {9: 3, 12: 2.9}))
    assert [(move.tank_id, move.to_tank_id, move.time) for move in batch.entries] == [
        ("FV1", "FV2", day(6)),
        ("FV2", "BT1", day(9)),
    ]
    assert [reading.tank_id for reading in batch.readings] == ["FV1", "FV1", "FV2", "FV2", "BT1", "BT1"]
    assert {event.tank_id for event in events_of([batch]) if event.type != "tick"} == {"FV1"}


@pytest.mark.parametrize("second", [{3: 9, 9: 3}, {8: 14, 9: 13}], ids=["split", "new wort"])
def test_other_stays_remain_apart(read, second):
    batches = course_of(read, ("FV1", {1: 14, 4: 6, 5: 5}), ("FV2", second))
    assert [(batch.started.tank_id, batch.entries) for batch in batches] == [("FV1", []), ("FV2", [])]


def test_a_long_log_is_read_in_little_memory(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 500_000)  # Reading reserves this much, though it uses only what it needs.
    times = (day(1) + timedelta(minutes=minute) for minute in range(10_000))
    rows = [f"{time:%Y-%m-%d %H:%M},1.0{50 - time.day},19.5" for time in times]
    tracemalloc.start()
    try:
        log = read("Timepoint,SG,Temp", *rows)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(log.batches[0].readings) == len(rows) and peak_bytes < 800 * len(rows)
