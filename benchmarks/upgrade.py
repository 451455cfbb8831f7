"""How soon 100 tanks with a year of history are served again: python benchmarks/upgrade.py [whole]

It times an upgrade from release 0.1.0 and a lost cache, beside the release's own lost cache, and then watches the
archive fill. history.py says what the cellar holds. A fill is watched for a time and then projected, unless you give
`whole`. It needs Linux, what `make servers` needs, a clone with the release's commit, and 4 GB of disk.
"""

import re
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("deploy", "tests", "tests/servers")]

import servers
from fermtwin.control import Cellar
from fermtwin.services.archive.archive import FILLING
from fermtwin.services.backup.copying import open_log
from fermtwin.services.storage.registry import ApiToken, Device, store, token_hash
from fermtwin.services.storage.sqlite.folder import daily_backup_path
from fermtwin.services.storage.topics import PARTITIONS, SNAPSHOTS
from helpers import wait_for
from history import KINDS, TANK_IDS, TANKS, History
from installation import Installation, Service
from release import release_environment

YEAR_DAYS = 365
FILL_WATCHED_S = 65
IDLE_WATCHED_S = 25
POST_EVERY_S = 3.0  # This is three times what 100 floats send.
RELEASE_STATE_VERSION = 1
TOKEN = "benchmark"


@contextmanager
def installed(is_on_kafka):
    """Yield an installation in which each tank has a float, whose token is the tank's name."""
    with TemporaryDirectory() as name:
        folder, started = Path(name), []
        if is_on_kafka:
            started = [make(folder / make.__name__, servers.free_port()) for make in (servers.kafka, servers.redis)]
        site = Installation(folder, *(started or (None, None)))
        try:
            for server in started:
                server.start()
            site.storage.prepare()
            yield site
        finally:
            for process in (*site.services, *started):
                process.kill()


def register_floats(site):
    about = {"time": datetime.now(UTC), "by": "benchmark"}
    kind = {"format": "ispindel", "time_zone": "UTC", "gravity_unit": "plato", "temp_unit": "c"}
    with site.storage.open_writer() as writer:
        store(writer, ApiToken(**about, name=TOKEN, role="viewer", token_hash=token_hash(TOKEN)))
        for name in TANK_IDS:
            store(writer, Device(**about, **kind, name=name, token_hash=token_hash(name), tanks={"float": name}))


def lose_cache(site, positions, states, is_of_release):
    """Leave only the log, whose latest snapshots are those of twelve hours ago, in the release's format or today's."""
    with open_log(site.storage) as log:
        for number, position in positions.items():
            if is_of_release:
                lines = b"\n".join(b"%s\t%s" % (name.encode(), state) for name, state in states[number].items())
                log.blobs(SNAPSHOTS, number).put(f"{RELEASE_STATE_VERSION}:{position}", lines)
            else:
                log.snapshots(number).put(Cellar.restore(states[number]).snapshot(), position)
            log.checkpoints.clear(number)
    for path in site.data.glob("archive.sqlite*"):
        path.unlink()


def serve(site, environment=None):
    """Start a service, and return it with how long it took to show every tank's batch, with its clock up to date."""
    began = time.time()
    service = Service(site.folder, environment or site.environment())
    site.services.append(service)

    def is_serving():
        assert service.process.poll() is None, service.output()
        metrics = service.get("/metrics")[1]
        clocks = re.findall(r"^fermtwin_clock_timestamp_seconds\S* (\S+)", metrics, re.MULTILINE)
        # Ticks fall on the quarters of a minute, so one that was written since may be dated before the start.
        is_current = sum(float(clock) > began - 16 for clock in clocks) == PARTITIONS
        return is_current and metrics.count("\nfermtwin_tank_info{") == TANKS and "\nfermtwin_ready 1" in metrics

    wait_for(is_serving, 600)
    cpu_s = sum(map(int, Path(f"/proc/{service.process.pid}/stat").read_text().split()[13:15])) / 100
    return service, f"served in {time.time() - began:.0f} s, with {cpu_s:.0f} s of CPU"


def time_to_serve(site, environment=None):
    service, taken = serve(site, environment)
    service.stop()
    return taken


def delays_s(service, history, is_over):
    """Post readings for a time, and return the seconds from each post until the API showed that reading."""
    address, found = f"http://127.0.0.1:{service.port}", []

    def shown_time(tank_id):
        tank = requests.get(f"{address}/api/tanks/{tank_id}", headers={"Authorization": f"Bearer {TOKEN}"}).json()
        return datetime.fromisoformat(tank["levels"]["temp_c"]["time"])

    while not is_over():
        number = len(found)
        tank_id, (plato, temp_c) = TANK_IDS[number % TANKS], history.values(number % KINDS, 0)
        before, sent = shown_time(tank_id), time.monotonic()
        body = {"name": "float", "gravity": plato, "temperature": temp_c}
        requests.post(f"{address}/in/{tank_id}", json=body).raise_for_status()
        wait_for(lambda: shown_time(tank_id) > before)  # noqa: B023
        found.append(time.monotonic() - sent)
        time.sleep(max(sent + POST_EVERY_S - time.monotonic(), 0))
    return found


def described(delays):
    return f"a median of {np.median(delays):.1f} s, and at most {max(delays):.1f} s, of {len(delays)}"


def watch_fill(service, history, watched_s):
    """Print how long the archive takes to fill, and the delay of readings meanwhile."""

    def whole_lines():
        return [line for line in service.logged() if line.startswith("The archive is whole")]

    until = time.monotonic() + watched_s
    delays = delays_s(service, history, lambda: whole_lines() or time.monotonic() > until)
    if whole_lines():
        print(f"  The archive fills in {int(re.findall(r'[0-9]+', whole_lines()[0])[0]) / 60:.1f} minutes")
    else:
        lines = re.findall(rf'"{FILLING}: (\S+) %", "time": "(.*?)"', service.output())
        (first, first_at), (last, last_at) = (
            (float(done), datetime.fromisoformat(at)) for done, at in (lines[-4], lines[-1])
        )
        minutes = (last_at - first_at) / timedelta(minutes=1) * 100 / (last - first)
        print(f"  The archive fills in about {minutes:.0f} minutes, projected from its first {last:.0f} %")
    print(f"  A reading shows meanwhile after {described(delays)}")


def measure(is_on_kafka, history, states, release, fill_watched_s):
    with installed(is_on_kafka) as site:
        positions = history.write(site, YEAR_DAYS)
        inputs = sum(position.offset for position in positions.values())
        print(
            f"{'Kafka' if is_on_kafka else 'One machine'}, {TANKS} tanks, a year of {inputs / 1e6:.0f} million inputs"
        )
        if is_on_kafka:  # The release has no other back end.
            released = site.environment() | {"PYTHONPATH": release["PYTHONPATH"]}
            del released["FERMTWIN_DATA"]
            lose_cache(site, positions, states, is_of_release=True)
            print(f"  The release, after a lost cache: {time_to_serve(site, released)}")
            print(f"  An upgrade, with Redis kept: {time_to_serve(site)}")
            lose_cache(site, positions, states, is_of_release=True)
            print(f"  An upgrade, with Redis emptied: {time_to_serve(site)}")
        else:  # The fill would give way to the daily backup, which takes as long as the fill is watched.
            backup = daily_backup_path(site.data, datetime.now(UTC))
            backup.parent.mkdir()
            backup.touch()
        register_floats(site)
        lose_cache(site, positions, states, is_of_release=False)
        service, taken = serve(site)
        print(f"  A lost cache and a lost archive: {taken}")
        watch_fill(service, history, fill_watched_s)
        assert not service.logged("ERROR"), service.logged("ERROR")

    with installed(is_on_kafka) as site:
        register_floats(site)
        lose_cache(site, history.write(site, days=1), states, is_of_release=False)
        service, taken = serve(site)
        until = time.monotonic() + IDLE_WATCHED_S
        delays = delays_s(service, history, lambda: time.monotonic() > until)
        print(f"  With a day of history: {taken}, and a reading shows after {described(delays)}")


def main(fill_watched_s):
    with release_environment() as release:
        history = History(datetime.now(UTC))
        states = history.release_states(release)
        for is_on_kafka in (True, False):
            measure(is_on_kafka, history, states, release, fill_watched_s)


if __name__ == "__main__":
    main(float("inf") if sys.argv[1:] == ["whole"] else FILL_WATCHED_S)
