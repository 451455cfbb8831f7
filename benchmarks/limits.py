"""Each limit of size under a cap on memory and time: python benchmarks/limits.py [CASE…]

A case runs at a tenth of its limit, which is its peer, then just inside the limit, then past it.
"""

import importlib
import json
import resource
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl

from fermtwin.twin import InputError, Reading, Tick

CAP_BYTES, CAP_SECONDS = 4_000_000_000, 300
PITCH = datetime(2024, 1, 1, tzinfo=UTC)


def rows(count):
    for row in range(count):
        yield f"{PITCH + timedelta(seconds=15 * row):%d/%m/%Y %H:%M:%S}", round(1.06 - row / 1e7, 5), 66 + row % 50 / 10


def saved(path, lines):
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def reader(module, name):
    return getattr(importlib.import_module(f"fermtwin.twin.{module}"), name)


def log_lines(folder, count):
    path = saved(folder / "a.csv", ["Time,SG,Temp", *(",".join(map(str, row)) for row in rows(count - 1))])
    return reader("logs", "read_log"), path


def log_bytes(folder, count):
    """The widest table, with the longest cells."""
    header = ",".join(["Time", "SG", "Temp", *(f"x{column}" for column in range(997))])
    lines = (",".join([*map(str, row), *["123456789"] * 997]) for row in rows(count // 10_020 - 1))
    return reader("logs", "read_log"), saved(folder / "a.csv", [header, *lines])


def log_batches(folder, count):
    lines = (f"B{row // 20},FV{row // 20 % 50},{row % 20},{12 - row % 20 / 2}" for row in range(count - 1))
    return reader("logs", "read_log"), saved(folder / "a.csv", ["Batch,Tank,Day,Plato", *lines])


def json_records(folder, count):
    lines = (json.dumps({"time": at, "sg": sg, "temp": temp}) for at, sg, temp in rows(count))
    return reader("logs", "read_log"), saved(folder / "a.jsonl", lines)


def json_bytes(folder, count):
    """One list of records, each 1,000 characters long."""
    records = (json.dumps({"time": at, "sg": sg, "id": "x" * 930}).ljust(998) for at, sg, _ in rows(count // 1_000 - 1))
    return reader("logs", "read_log"), saved(folder / "a.json", ["[", ",\n".join(records), "]"])


def json_values(folder, count):
    """A short log beside lists of empty objects, which take the most memory for their size."""
    log = [{"time": at, "sg": sg} for at, sg, _ in rows(10_000)]
    content = {"readings": log, "other": [[{}] * 1_000] * (count // 2_001 - 16)}
    return reader("logs", "read_log"), saved(folder / "a.json", [json.dumps(content)])


def json_depth(folder, count):
    content = [{"time": at, "sg": sg} for at, sg, _ in rows(10_000)]
    for _ in range(count - 2):
        content = {"data": content}
    return reader("logs", "read_log"), saved(folder / "a.json", [json.dumps(content)])


def json_lists(folder, count):
    log = [{"time": f"2024-01-{day:02}", "plato": 13 - day} for day in range(1, 11)]
    content = {f"B{batch}": log for batch in range(count)}
    return reader("logs", "read_log"), saved(folder / "a.json", [json.dumps(content)])


def long_table_cells(folder, count):
    """One row for each value, of 49 quantities in turn."""
    names = ["SG", *(f"other{number}" for number in range(48))]
    lines = (f"{at},{names[row % 49]},{sg}" for row, (at, sg, _) in enumerate(rows(count // 50)))
    return reader("logs", "read_log"), saved(folder / "a.csv", ["Time,Parameter,Value", *lines])


def workbook_cells(folder, count):
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
    sheet.append(["Time", "SG", "Temp", *"abcdefghijklmnop"])
    for row in rows(count // 20 - 1):
        sheet.append([*row, *[None] * 15, 1])
    book.save(folder / "a.xlsx")
    return reader("logs", "read_log"), folder / "a.xlsx"


def spectra_values(folder, count):
    values = ",".join(f"0.{point:05}" for point in range(2_000))
    lines = ["sample," + ",".join(map(str, range(900, 2_900))), *(f"s{row},{values}" for row in range(count // 2_000))]
    return reader("nir", "read_spectra"), saved(folder / "a.csv", lines)


def reference_bytes(folder, count):
    band = {"batches": 3, "hours": list(range(200))} | dict.fromkeys(("low", "median", "high"), [10.25] * 200)
    brands = dict.fromkeys(map(str, range(count // (len(json.dumps(band)) + 11))), band)
    return reader("schema.references", "load_references"), saved(folder / "a.json", [json.dumps({"brands": brands})])


def _process(events):
    from fermtwin.control import Cellar

    cellar = Cellar()

    def process(events):
        rejected = [one for one in cellar.process(events) if one.type == "rejected"]
        cellar.checkpoint()
        if rejected:
            raise InputError(rejected[0].reason)

    return process, [Tick(time=PITCH), *events]


def tanks(folder, count):
    readings = [Reading(tank_id=f"T{tank}", time=PITCH, plato=12, temp_c=20) for tank in range(count)]
    return _process([*readings, Tick(time=PITCH + timedelta(minutes=31))])


def waiting_events(folder, count):
    times = [PITCH + timedelta(seconds=2 * step + 2) for step in range(count)]
    return _process([*(Reading(tank_id="T", time=at, plato=12, temp_c=20) for at in times), Tick(time=times[-1])])


LIMITS = {
    log_lines: 500_000,
    log_batches: 500_000,
    log_bytes: 100_000_000,
    json_records: 500_000,
    json_bytes: 50_000_000,
    json_values: 5_000_000,
    json_depth: 32,
    json_lists: 10_000,
    long_table_cells: 5_000_000,
    workbook_cells: 5_000_000,
    spectra_values: 10_000_000,
    reference_bytes: 20_000_000,
    tanks: 10_000,
    waiting_events: 100_000,
}


def trial(case, count):
    """Processor seconds, the megabytes that it adds, and the refusal if there is one."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    with TemporaryDirectory() as folder:
        work, given = case(Path(folder), count)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before_mb, began, refusal = _peak_mb(), time.process_time(), None
        signal.alarm(CAP_SECONDS)
        try:
            work(given)
        except InputError as error:
            refusal = str(error)
    return time.process_time() - began, _peak_mb() - before_mb, refusal


def _peak_mb():
    [line] = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1000


def main(names):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case, limit in LIMITS.items():
            if case.__name__ in names or not names:
                counts = limit // 10, limit, round(1.02 * limit)
                tenth, whole, past = pool.map(trial, [case] * 3, counts)
                assert tenth[2] is whole[2] is None and past[2], (tenth, whole, past)
                print(
                    f"{case.__name__}, {limit:,}: {whole[0]:.1f} s and {whole[1]:,.0f} MB, {whole[0] / tenth[0]:.1f} "
                    f"times as long as a tenth. Past it, in {past[0]:.1f} s: {past[2]}"
                )


if __name__ == "__main__":
    main(sys.argv[1:])
