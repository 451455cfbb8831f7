"""A one-machine cellar of 100 simulated tanks: its start, its CPU, its memory and its writes.

python benchmarks/one_machine.py [--minutes N] [--new-only]

It runs on a new data file, and then on one with a year behind it. The baselines, in the same run, are a service with no
tanks and a process that only imports the twin. It needs Linux, for /proc.
"""

import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("deploy", "tests", "tests/servers")]

from fermtwin.services.storage.registry import Device, store, token_hash
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, partition_of
from fermtwin.twin import Reading, Tick
from fermtwin.twin.schema.events import to_json
from fleet import KINDS, Fleet
from helpers import wait_for
from installation import Installation

TANKS = 100
EVERY = timedelta(minutes=15)  # A float reports this often.
YEAR = timedelta(days=365)
LIVE_MINUTES = 15  # This holds one reading of each tank, and one round of idle checkpoints.
FILLING_MINUTES = 2
FORECAST_BYTES = 2_000
STAMP = "%Y-%m-%dT%H:%M:%SZ"


def write_year(storage, now):
    """Fill the log with the rows that a year leaves: for each reading, its own tick and a run of steady ones."""
    ends = [0] * PARTITIONS
    placeholder = now.strftime(STAMP).encode()
    tick = to_json(Tick(time=now)).encode()
    homes = {f"T{number}".encode(): partition_of(f"T{number}", PARTITIONS) for number in range(TANKS)}
    readings = {
        key: to_json(Reading(tank_id=key.decode(), time=now, plato=7.125, temp_c=19.125, sensor_id="float 1")).encode()
        for key in homes
    }
    steady_ticks = round(EVERY.total_seconds() / 15 / (TANKS / PARTITIONS))

    def inputs():
        for step in range(YEAR // EVERY):
            moment = now - YEAR + step * EVERY
            stamp, arrived_s = moment.strftime(STAMP).encode(), int(moment.timestamp())
            its_tick = tick.replace(placeholder, stamp)
            for key, home in homes.items():
                yield INPUTS, home, ends[home], 1, arrived_s, key, readings[key].replace(placeholder, stamp)
                yield INPUTS, home, ends[home] + 1, 1, arrived_s, None, its_tick
                yield INPUTS, home, ends[home] + 2, steady_ticks, arrived_s, None, its_tick
                ends[home] += 2 + steady_ticks

    def forecasts():
        for step in range(7 * 48):  # A week of them is kept.
            for number, (key, home) in enumerate(homes.items()):
                row = step * TANKS + number, 1, int(now.timestamp()), key, bytes(FORECAST_BYTES)
                yield OUTPUTS["forecast"], home, *row

    with storage.database.transaction() as connection:
        for rows in (inputs(), forecasts()):
            connection.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def add_tanks(site, fleet, now):
    """Give the cellar its tanks in mid-batch, each with a float, and a checkpoint at the end of the log."""
    site.write([Tick(time=now)])
    with site.storage.open_writer() as writer, site.storage.open_partition_reader() as log:
        for number, states in fleet.states(TANKS, now).items():
            log.mark_published(number, log.last_position(number))
            site.checkpoints.save(number, log.last_position(number), None, lambda _, whole=states: whole)
        for tank_id in (f"T{number}" for number in range(TANKS)):
            about = {"name": tank_id, "time": now, "by": "benchmark", "format": "ispindel", "time_zone": "UTC"}
            units = {"gravity_unit": "plato", "temp_unit": "c"}
            store(writer, Device(**about, **units, token_hash=token_hash(tank_id), tanks={"float": tank_id}))


@contextmanager
def installed():
    with TemporaryDirectory() as folder:
        site = Installation(Path(folder), None, None)
        site.storage.prepare()
        try:
            yield site
        finally:
            for service in site.services:
                service.kill()


def field(pid, file, name):
    """Return a number from one of a process's files in /proc."""
    return next(int(line.split()[1]) for line in Path(f"/proc/{pid}/{file}").read_text().splitlines() if name in line)


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / 100


def imports_alone():
    """Return the seconds and the megabytes that importing the twin takes."""
    began = time.monotonic()
    command = [sys.executable, "-c", "import fermtwin.control; print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        cost = time.monotonic() - began, field(process.pid, "status", "VmRSS") / 1000
        process.communicate(b"\n")
    return cost


def post_readings(service, fleet, lasting):
    """Post each tank's reading in its turn, and return the seconds that each answer took."""
    began, waits_s = time.monotonic(), []
    for number in range(TANKS * lasting // EVERY):
        time.sleep(max(began + number * EVERY.total_seconds() / TANKS - time.monotonic(), 0))
        [values] = fleet.values(number % TANKS % KINDS, np.array([(time.monotonic() - began) / 3600]))
        body = {"name": "float", "gravity": values["plato"], "temperature": values["temp_c"]}
        sent = time.monotonic()
        answer = requests.post(f"http://127.0.0.1:{service.port}/in/T{number % TANKS}", json=body, timeout=30)
        waits_s.append(time.monotonic() - sent)
        assert answer.json()["result"] == "1 received", answer.text
    time.sleep(max(began + lasting.total_seconds() - time.monotonic(), 0))
    return waits_s


def usage(pid):
    """Return the CPU seconds that a process has used, and the bytes that it has written."""
    return np.array([cpu_seconds(pid), field(pid, "io", "wchar")])


def measure(fleet, lasting, with_year):
    with installed() as site, installed() as empty:
        if with_year:  # The archive then fills from it throughout.
            write_year(site.storage, datetime.now(UTC).replace(microsecond=0))
        fleet.states(1, datetime.now(UTC))  # The first call is slow, and must not put the tanks behind the clock.
        add_tanks(site, fleet, datetime.now(UTC))
        site.storage.database.close()
        size_mb = site.storage.database.path.stat().st_size / 1e6
        idle_pid = empty.serve().ready().process.pid
        imports_s, imports_mb = imports_alone()
        began = time.monotonic()
        service = site.serve().ready()
        ready_s, pid = time.monotonic() - began, service.process.pid
        print(f"A file of {size_mb:,.0f} MB: ready in {ready_s:.1f} s, {ready_s / imports_s:.1f} times the imports")

        if with_year:
            wait_for(lambda: list(site.data.glob("backups/*.sqlite")), 900)
            print(f"Its first daily backup was there {time.monotonic() - began:.0f} s after the start")
        time.sleep(25)
        before, began = {one: usage(one) for one in (pid, idle_pid)}, time.monotonic()
        waits_s = post_readings(service, fleet, lasting)
        used, lasted_s = {one: usage(one) - before[one] for one in before}, time.monotonic() - began
        for name, one in ((f"{TANKS} tanks", pid), ("No tanks", idle_pid)):
            (cpu_s, written), peak_mb = used[one], field(one, "status", "VmHWM") / 1000
            print(
                f"{name}: {cpu_s / lasted_s:.1%} of a core, at most {peak_mb:.0f} MB ({imports_mb:.0f} MB for the "
                f"imports alone), and {written / lasted_s * 86_400 / 1e6:,.0f} MB written a day, apart from backups"
            )
        if not with_year:
            cpu_s, written = (used[pid] - used[idle_pid]) / len(waits_s)
            print(f"Each reading, with its share of forecasts, adds {1000 * cpu_s:.0f} ms and {written / 1000:.0f} kB")
        print(f"A float is answered in a median of {1000 * np.median(waits_s):.0f} ms")
        assert not service.logged("ERROR"), service.logged("ERROR")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=LIVE_MINUTES, help="for which the new file is measured")
    parser.add_argument("--new-only", action="store_true")
    arguments, fleet = parser.parse_args(), Fleet()
    measure(fleet, timedelta(minutes=arguments.minutes), with_year=False)
    if not arguments.new_only:
        measure(fleet, timedelta(minutes=FILLING_MINUTES), with_year=True)


if __name__ == "__main__":
    main()
