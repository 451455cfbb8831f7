"""Whether the service's memory stays flat over a simulated year: python benchmarks/year.py [kafka]

The real service, with its archive, takes a year of a small brewery's inputs as fast as it can, on the stream's own
clock. Six tanks on one chiller are pitched every fortnight. Four have a float that reports every 15 minutes, and two
are sampled daily. One is in automatic mode, and one overheats. Each batch gets a corrected sample, a dry hop and a
note, moves to a bright tank after nine days, and ends three days later. The API and the metrics are read throughout.

It runs on one machine unless you give `kafka`, and needs Linux, for /proc.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import requests

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("deploy", "tests", "tests/servers")]

from fermtwin.services.storage.registry import ApiToken, store, token_hash
from fermtwin.services.storage.topics import PARTITIONS
from fermtwin.simulators import Brew, Scenario, draw_batches, simulate
from fermtwin.twin import BatchEnded, BatchStarted, ModeSet, Reading, Sample, Tick
from fermtwin.twin.schema.events import Addition, Amendment, ChillerSet, Note, Transfer
from upgrade import TOKEN, installed

START = datetime(2025, 1, 6, 8, tzinfo=UTC)
HOUR = timedelta(hours=1)
FORTNIGHTS = 26
FORTNIGHT_H, MOVED_H, ENDED_H = 14 * 24, 9 * 24, 12 * 24
TANKS, FLOATS = 6, 4
RECIPE = {"temp_c": 19, "min_c": 17, "max_c": 22}
READ = ("/api/tanks", "/api/batches", "/api/alerts?history=true", "/api/chillers", "/api/score", "/metrics")


def batch_events(number, fortnight, run, random):
    """Return the events of one tank's batch."""
    pitched, name = START + fortnight * FORTNIGHT_H * HOUR, f"{fortnight}-{number}"

    def event(event_class, hours, tank_id=f"FV{number}", **fields):
        return event_class(tank_id=tank_id, time=pitched + float(hours) * HOUR, **fields)

    def measured(hours):
        values = {key: np.interp(hours, run.truth_hours, run.truth[key]) for key in ("plato", "temp_c")}
        if number == 1 and 40 < hours < 46:
            values["temp_c"] += 8
        return {key: round(float(value + random.normal(0, 0.03)), 3) for key, value in values.items()}

    events = [
        event(BatchStarted, 0, batch_id=name, brand=f"Ale {number}", style="ale", volume_l=2_000, recipe=RECIPE),
        event(Sample, 23, event_id=f"{name} sample", **measured(20)),
        event(Amendment, 25, entry_id=f"{name} sample", changes={"plato": measured(23)["plato"]}),
        event(Addition, 100, event_id=f"{name} hops", kind="dry_hop"),
        event(Note, 101, event_id=f"{name} note", note="It smells as it should."),
        event(Transfer, MOVED_H, event_id=f"{name} move", to_tank_id=f"BT{number}"),
        event(Sample, MOVED_H + 24, f"BT{number}", **measured(MOVED_H + 24)),
        event(BatchEnded, ENDED_H, f"BT{number}"),
    ]
    if number >= FLOATS:
        return events + [event(Sample, hours, **measured(hours)) for hours in range(48, MOVED_H, 24)]
    if number == 0:
        events.append(event(ModeSet, 2, mode="automatic"))
    readings_h = np.arange(0.25, MOVED_H, 0.25)
    return events + [event(Reading, hours, setpoint_c=19, **measured(hours)) for hours in readings_h]


def run_fortnight(site, fortnight, runs, random):
    """Send a fortnight in two parts, so that each batch is in its bright tank before it is sampled there."""
    began = START + fortnight * FORTNIGHT_H * HOUR
    events = [Tick(time=began + hours * HOUR) for hours in range(FORTNIGHT_H)]
    for number in range(TANKS):
        events += batch_events(number, fortnight, runs[random.integers(len(runs))], random)
    events.sort(key=lambda event: event.time)
    cut = sum(event.time <= began + MOVED_H * HOUR for event in events)
    for part in events[:cut], events[cut:]:
        site.write(part)
        for _ in range(2):  # The second wait is for what the tanks have sent to one another.
            site.settle(part[-1].time, seconds=600)


def own_memory_mb(service):
    """Return its resident memory without the libraries' files, which the kernel drops and reloads as it likes."""
    status = Path(f"/proc/{service.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1000


def state_mb(site):
    return sum(len(state) for number in range(PARTITIONS) for state in site.checkpoints.load(number)[1].values()) / 1e6


def main(is_on_kafka):
    brews = [Brew(style="ale", temp_c=19, jacket="heating-and-cooling") for _ in range(20)]
    runs, random = list(simulate(draw_batches(Scenario(days=12, tank=brews)))), np.random.default_rng(0)
    with installed(is_on_kafka) as site:
        with site.storage.open_writer() as writer:
            store(writer, ApiToken(name=TOKEN, time=START, by=TOKEN, role="viewer", token_hash=token_hash(TOKEN)))
        tank_ids = [f"FV{number}" for number in range(TANKS)]
        site.write([Tick(time=START), ChillerSet(time=START, chiller_id="Glycol", capacity_kw=3, tanks=tank_ids)])
        service = site.serve("--external-clock").ready()

        def read(path):
            answer = requests.get(
                f"http://127.0.0.1:{service.port}{path}", headers={"Authorization": f"Bearer {TOKEN}"}
            )
            answer.raise_for_status()
            return answer

        print("| After week | Memory, MB | As a multiple of that after week 4 | Saved state, MB |\n|---|---|---|---|")
        sizes_mb = []
        for fortnight in range(FORTNIGHTS):
            run_fortnight(site, fortnight, runs, random)
            for path in READ:
                read(path)
            if fortnight % 2:
                sizes_mb.append(own_memory_mb(service))
                ratio = sizes_mb[-1] / sizes_mb[0]
                print(f"| {2 * fortnight + 2} | {sizes_mb[-1]:.0f} | {ratio:.2f} | {state_mb(site):.2f} |")
        batches = read("/api/batches?limit=1000").json()["items"]
        assert [len(batch["tank_ids"]) for batch in batches if batch["ended"]] == [2] * TANKS * FORTNIGHTS
        assert not service.logged("ERROR"), service.logged("ERROR")
        print(
            f"{len(batches)} batches. At the end, memory is {sizes_mb[-1] / sizes_mb[0]:.2f} times that after the "
            f"first month, and {sizes_mb[-1] / sizes_mb[len(sizes_mb) // 2]:.2f} times that in the middle of the year"
        )


if __name__ == "__main__":
    main(is_on_kafka=sys.argv[1:] == ["kafka"])
