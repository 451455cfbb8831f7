"""The real service on real Kafka and Redis, beside release 0.1.0 and a Faust agent that only validates.

python benchmarks/service.py [PART…] [--tanks N]

The parts `live` and `backlog` give the ratios, in about ten minutes. `scale` takes five more. They need what
`make servers` needs, and Linux, for /proc.
"""

import asyncio
import re
import sys
import threading
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from release import release_environment

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("deploy", "tests", "tests/servers")]

import servers
from fermtwin.services.storage.kafka.agent import make_app
from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, partition_of
from fermtwin.twin import Tick, parse_input, parse_output
from fermtwin.twin.schema.events import ChillerSet, to_json
from fleet import EPOCH, Fleet
from helpers import wait_for
from installation import Installation, Service

TANKS = 10_000
LIVE_S = 120  # Every tank's reading, and all that a worker does once a minute, then counts twice.
WARM_UP_S = 45  # The archive lists every batch in this time, which it does only once.
SCRAPE_EVERY_S = 30
CHILLED_TANKS = 12
LONGEST_WAIT_S = 900


class Live(NamedTuple):
    """What a worker costs in real time."""

    cpu_ms: float  # for each reading
    redis_kb: float  # likewise, in both directions
    core_share: float
    peak_mb: float
    redis_holds_mb: float
    delays_s: list[float]  # from the close of a half hour, or from an alert's reading, to its output in Kafka


class Phone(BaseHTTPRequestHandler):
    """Takes the notices."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def installed(fleet, tanks, now, of_release=False):
    """Start Kafka, Redis and a phone, with checkpoints that hold this many tanks in mid-batch."""
    with TemporaryDirectory() as name, HTTPServer(("127.0.0.1", 0), Phone) as phone:
        folder = Path(name)
        broker, redis = (make(folder / make.__name__, servers.free_port()) for make in (servers.kafka, servers.redis))
        site = Installation(folder, broker, redis, notify=f"json://127.0.0.1:{phone.server_port}")
        threading.Thread(target=phone.serve_forever).start()
        try:
            broker.start()
            redis.start()
            first = Tick(time=now)
            site.write([first])
            after = Position.after(LogRecord(0, to_json(first).encode()))
            for number, states in fleet.states(tanks, now, of_release).items():
                if of_release:
                    site.cache.hset(f"fermtwin:v1:partition:{number}", mapping={"position": str(after), **states})
                else:
                    site.checkpoints.save(number, after, None, lambda _, whole=states: whole)
            yield site
        finally:
            phone.shutdown()
            for process in (*site.services, broker, redis):
                process.kill()


@contextmanager
def serving(site, *arguments, of_release=False):
    """Run a worker of today's code or of the release's, and yield it once it is ready."""
    with ExitStack() as stack:
        environment = stack.enter_context(release_environment()) if of_release else {}
        service = Service(site.folder, environment | site.environment(), *arguments)
        site.services.append(service)
        wait_for(lambda: service.get("/readyz")[0] == 200 or service.process.poll() is not None, LONGEST_WAIT_S)
        yield service.ready()
        assert not service.logged("ERROR"), service.logged("ERROR")
        service.kill()


def cpu_seconds(service):
    """Return the user and system time that a service's process has used."""
    return sum(map(int, Path(f"/proc/{service.process.pid}/stat").read_text().split()[13:15])) / 100


def memory_mb(service, field):
    [line] = [line for line in Path(f"/proc/{service.process.pid}/status").read_text().splitlines() if field in line]
    return int(line.split()[1]) / 1000


def validate_only(settings, count, result):
    """Run the peer, a Faust agent that only parses each input, and put its messages per second in `result`."""

    async def run():
        done, began = asyncio.Event(), []

        async def agent(stream):
            async for index, value in stream.enumerate(1):
                parse_input(value)
                if index == 1:
                    began.append(time.monotonic())
                if index == count:
                    done.set()

        with TemporaryDirectory() as folder:
            app = make_app(settings, "peer", folder, start_at="earliest")
            app.agent(app.topic(INPUTS, acks=False))(agent)
            app.finalize()
            await app.start()
            await done.wait()
            result.put(count / (time.monotonic() - began[0]))
            await app.stop()

    asyncio.run(run())


def send_backlog(site, readings):
    """Send readings with a tick every 15 s, wait until they are in the checkpoints, and return each partition's end.

    librdkafka sends them, since it leaves the cores to the worker, in batches as large as Java's client makes.
    """
    options = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "batch.size": 16_384}
    with site.other_client(Producer, options) as producer:
        clock = EPOCH
        for at, tank_id, value in readings:
            producer.produce(INPUTS, value, tank_id, partition_of(tank_id, PARTITIONS))
            if at >= clock + timedelta(seconds=15):
                clock = at
                for number in range(PARTITIONS):
                    producer.produce(INPUTS, to_json(Tick(time=at)), partition=number)
        producer.flush()
    with site.storage.open_partition_reader() as log:
        ends = log.committed_ends(range(PARTITIONS))
    wait_for(lambda: all(site.checkpoints.position(n).offset >= end for n, end in ends.items()), LONGEST_WAIT_S)
    return ends


def peer_rate(site, count):
    spawn = get_context("spawn")
    result = spawn.Queue()
    peer = spawn.Process(target=validate_only, args=(site.kafka.settings, count, result))
    peer.start()
    messages_per_s = result.get()
    peer.join()
    return messages_per_s


def rate(fleet, tanks, workers=1, of_release=False, minutes=60):
    """Measure running workers on an hour of readings and ticks, up to the last checkpoint, and then the peer on it."""
    readings = list(fleet.readings(tanks, EPOCH, minutes))
    with installed(fleet, tanks, EPOCH, of_release) as site:
        with ExitStack() as stack:
            starts = [serving(site, "--external-clock", of_release=of_release) for _ in range(workers)]
            services = [stack.enter_context(start) for start in starts]
            wait_for(lambda: all(one.ready().partitions() == PARTITIONS // workers for one in services), LONGEST_WAIT_S)
            wait_for(lambda: all(site.checkpoints.with_prefix(number, "status") for number in range(PARTITIONS)))
            began, cpu_s = time.monotonic(), sum(map(cpu_seconds, services))
            count = sum(send_backlog(site, readings).values())
            seconds, cpu_s = time.monotonic() - began, sum(map(cpu_seconds, services)) - cpu_s
        peer = peer_rate(site, count)
    print(
        f"{'The release' if of_release else 'Today'}, a backlog of {tanks:,} tanks, {workers} worker(s): "
        f"{count / seconds:,.0f} messages/s, {count / seconds / peer:.2f} of the peer's {peer:,.0f}. "
        f"{1000 * cpu_s / tanks / minutes:.3f} ms of CPU for each reading"
    )
    return count / seconds / peer


def backlog(fleet, tanks):
    rate(fleet, tanks // 5, of_release=True)
    print(f"A backlog runs at {rate(fleet, tanks // 5):.2f} of the peer's rate (the aim: at least 1)")


def scale(fleet, tanks):
    for workers in (1, 2):
        rate(fleet, tanks, workers)


def send_live(site, readings, stop):
    """Send each reading at its time, until `stop` is set."""
    with site.other_client(Producer, {"enable.idempotence": True, "linger.ms": 0}) as producer:
        for at, tank_id, value in readings:
            if stop.wait(max((at - datetime.now(UTC)).total_seconds(), 0)):
                break
            producer.produce(INPUTS, value, tank_id, partition_of(tank_id, PARTITIONS))
            producer.poll(0)
        producer.flush()


def redis_bytes(site):
    stats = site.cache.info("stats")
    return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]


def output_delays_s(site, since):
    with site.other_client(Consumer, {"group.id": "benchmark"}) as consumer:
        topics = OUTPUTS["forecast"], OUTPUTS["alert"]
        consumer.assign([TopicPartition(topic, number, 0) for topic in topics for number in range(PARTITIONS)])
        sent = [(one.timestamp()[1] / 1000, parse_output(one.value()).time) for one in consumer.consume(10**5, 5)]
    return [sent_s - due.timestamp() for sent_s, due in sent if due > since]


def check_fresh(service, tanks):
    """Scrape a worker, and check that it shows every tank with a reading of the last minute or so."""
    ages_s = re.findall(r"\nfermtwin_tank_reading_age_seconds{.*} (.*)", service.get("/metrics")[1])
    oldest_s = max(map(float, ages_s), default=0)
    assert len(ages_s) == tanks and oldest_s < 90, f"{len(ages_s):,} tanks, read up to {oldest_s:.0f} s ago"


def measure_live(fleet, tanks, of_release):
    """Measure one worker in real time, with a scrape every 30 s. Today's also plans a chiller and keeps the archive."""
    fleet.states(1, EPOCH, of_release)  # The first call is slow, and must not put the tanks behind the clock.
    now, stop = datetime.now(UTC) - timedelta(minutes=1), threading.Event()
    with installed(fleet, tanks, now, of_release) as site, ThreadPoolExecutor(1) as sender:
        if not of_release:
            chilled = [f"T{number}" for number in range(CHILLED_TANKS)]
            site.write([ChillerSet(time=now, chiller_id="glycol", capacity_kw=5, tanks=chilled)])
        sending = sender.submit(send_live, site, fleet.readings(tanks, now, LONGEST_WAIT_S // 60), stop)
        try:
            with serving(site, of_release=of_release) as service:
                wait_for(
                    lambda: all(site.checkpoints.position(n).offset > 1 for n in range(PARTITIONS)), LONGEST_WAIT_S
                )
                time.sleep(WARM_UP_S)
                since, began = datetime.now(UTC), time.monotonic()
                cpu_s, traffic = cpu_seconds(service), redis_bytes(site)
                for scrape_s in range(SCRAPE_EVERY_S, LIVE_S + 1, SCRAPE_EVERY_S):
                    check_fresh(service, tanks)
                    time.sleep(max(began + scrape_s - time.monotonic(), 0))
                cpu_s, traffic = cpu_seconds(service) - cpu_s, redis_bytes(site) - traffic
                peak_mb = memory_mb(service, "VmHWM")
                assert not sending.done() and service.get("/readyz")[0] == 200, "the worker did not keep up"
        finally:
            stop.set()
        count, holds_mb = tanks * LIVE_S / 60, site.cache.info()["used_memory"] / 1e6
        delays_s = output_delays_s(site, since)
    cost = Live(1000 * cpu_s / count, traffic / count / 1000, cpu_s / LIVE_S, peak_mb, holds_mb, delays_s)
    print(
        f"{'The release' if of_release else 'Today'}, {tanks:,} tanks live: {cost.cpu_ms:.2f} ms of CPU and "
        f"{cost.redis_kb:.1f} kB of Redis traffic for each reading, which is {cost.core_share:.0%} of a core and "
        f"{traffic / LIVE_S / 1e6:.2f} MB/s. {cost.peak_mb:,.0f} MB at most, and Redis holds {holds_mb:,.0f} MB. "
        f"{len(delays_s):,} forecasts and alerts came a median of {np.median(delays_s):.1f} s after they fell due, and "
        f"{np.percentile(delays_s, 99):.1f} s at the 99th percentile"
    )
    return cost


def live(fleet, tanks):
    release, today = measure_live(fleet, tanks, of_release=True), measure_live(fleet, tanks, of_release=False)
    print(f"A live reading takes {today.cpu_ms / release.cpu_ms:.2f} of the release's CPU (the aim: at most 0.25)")
    print(f"It makes {today.redis_kb / release.redis_kb:.3f} of its traffic to Redis (the aim: at most 0.1)")


PARTS = {part.__name__: part for part in (live, backlog, scale)}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--tanks", type=int, default=TANKS, help="`backlog` runs a fifth of them")
    arguments = parser.parse_args()
    if not set(arguments.parts) <= PARTS.keys():
        parser.error(f"the parts are {', '.join(PARTS)}")
    fleet = Fleet()
    for name in arguments.parts or PARTS:
        PARTS[name](fleet, arguments.tanks)


if __name__ == "__main__":
    main()
