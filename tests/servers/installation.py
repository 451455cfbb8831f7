"""A real Kafka, a real Redis and real `fermtwin serve` processes, and what they should have published."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import servers
from fermtwin.control import Cellar
from fermtwin.services.settings import Settings
from fermtwin.services.storage.backends import storage_of
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, partition_of
from fermtwin.twin import InputError, parse_input, parse_output
from fermtwin.twin.schema.events import InputsLost
from helpers import wait_for


class Service:
    """One `fermtwin serve` process, on a free port and with a log file of its own."""

    def __init__(self, folder, environment, *arguments):
        self.port = servers.free_port()
        self._log = folder / f"serve-{self.port}.log"
        command = [Path(sys.executable).with_name("fermtwin"), "serve", *arguments]
        environment = os.environ | {"FERMTWIN_PORT": str(self.port), "OMP_NUM_THREADS": "1"} | environment
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def get(self, path):
        """Return the status and the text of a page. The status is 0 if it does not answer."""
        try:
            with urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except URLError as error:
            return (error.code, error.read().decode()) if hasattr(error, "code") else (0, "")

    def ready(self):
        wait_for(lambda: self.get("/readyz")[0] == 200 or self.process.poll() is not None)
        assert self.process.poll() is None, self._log.read_text()
        return self

    def partitions(self):
        return self.get("/metrics")[1].count("\nfermtwin_lag_messages{")

    def output(self):
        return self._log.read_text()

    def logged(self, level=None):
        """Return the messages that it has logged, at one level or at all."""
        lines = [json.loads(line) for line in self._log.read_text().splitlines()]
        return [line["message"] for line in lines if level in (None, line["level"])]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0 and self.logged()[-1] == "Stopped"

    def kill(self):
        self.process.kill()
        self.process.wait()


class Installation:
    """A Kafka broker and a Redis server, or with neither a data folder, and the services started on them."""

    def __init__(self, folder, broker, redis, /, **settings):
        self.folder, self.broker, self.redis, self.services = folder, broker, redis, []
        addresses = {"kafka": f"127.0.0.1:{broker.port}", "redis": f"redis://127.0.0.1:{redis.port}"} if broker else {}
        self.settings, self.data = addresses | settings, folder / "data"
        self.storage = storage_of(Settings(**{"data": self.data} | self.settings))
        self.checkpoints, self.began = self.storage.checkpoints, datetime.now(UTC)
        if broker:
            self.kafka, self.cache = self.storage.kafka, self.storage.redis

    def environment(self, **settings):
        settings = {"data": self.data} | self.settings | settings
        return {f"FERMTWIN_{name.upper()}": str(value) for name, value in settings.items()}

    def serve(self, *arguments, **settings):
        self.services.append(Service(self.folder, self.environment(**settings), *arguments))
        return self.services[-1]

    @contextmanager
    def other_client(self, make_client, options=None):
        """A librdkafka client, such as another program on the cluster might use."""
        client = make_client({"bootstrap.servers": self.settings["kafka"], "log_level": 0} | (options or {}))
        yield client
        if hasattr(client, "close"):
            client.close()

    def write(self, events):
        with self.storage.open_writer() as writer:
            writer.write(events)

    def outputs(self):
        with self.storage.open_reader(OUTPUTS.values()) as reader:
            return [parse_output(value) for value in reader.drain()]

    def repeats(self):
        return sum(count - 1 for count in Counter(output.id for output in self.outputs()).values())

    def published(self):
        with self.storage.open_partition_reader() as log:
            return sum(log.published(number).offset for number in range(PARTITIONS))

    def settle(self, now=None, seconds=120):
        """Wait until all that has been written is in the checkpoints."""
        if not self.storage.is_shared:  # Idle ticks get no checkpoint there, so something harmless must follow them.
            self.write([InputsLost(time=now or datetime.now(UTC), accepted=True)])
        with self.storage.open_partition_reader() as log:
            ends = log.committed_ends(range(PARTITIONS))
        wait_for(lambda: all(self.checkpoints.position(number).offset >= end for number, end in ends.items()), seconds)

    def check(self, undisturbed=Cellar):
        """Stop the workers, and compare their outputs and state with an undisturbed `Cellar` on the same log."""
        self.settle()
        for service in self.services:
            if service.process.poll() is None:
                service.stop()
        expected, unreadable, tanks = {}, set(), {}
        with self.storage.open_partition_reader() as log:
            for number in range(PARTITIONS):
                position, saved = self.checkpoints.load(number)
                cellar, events = undisturbed(), []
                cellar.serve_only(lambda tank_id, number=number: partition_of(tank_id, PARTITIONS) == number)
                for message in log.read(INPUTS, number, 0, position.offset):
                    try:
                        if message.offset < position.offset:
                            events.append(parse_input(message.value or b""))
                    except InputError:
                        unreadable.add(f"{INPUTS} partition {number} offset {message.offset}")
                expected |= {output.id: output for output in cellar.process(events)}
                stored = _tanks(Cellar.restore(saved, cellar.models).snapshot())
                tanks |= stored
                assert _differences(stored, _tanks(cellar.snapshot())) == []
        published = self.outputs()
        refused = [one for one in published if one.type == "rejected" and one.source.startswith(INPUTS)]
        assert {one.source for one in refused} == unreadable
        assert [one for one in published if one not in refused and one != expected.get(one.id)] == []
        stale = {one.id for one in expected.values() if one.type == "setpoint" and one.expires_at <= self.began}
        may_expire = {one.id for one in expected.values() if one.type == "setpoint" and one.time < self.began}
        ids = {one.id for one in published}
        assert not ids & stale and [one for one in expected.values() if one.id not in ids | may_expire] == []
        return list({one.id: one for one in published}.values()), tanks


def _tanks(saved):
    """Less the network's state, whose last bits depend on who shared its calls, and the hour, which is kept apart."""
    tanks = {name.removeprefix("tank:"): json.loads(state) for name, state in saved.items() if name.startswith("tank:")}
    for batch in filter(None, (tank["occupancy"]["batch"] for tank in tanks.values())):
        del batch["lstm_state"]["state"], batch["now_h"]
    return tanks


def _differences(one, other, path=""):
    """The places at which two JSON values differ, with both values."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return [place for key in one for place in _differences(one[key], other[key], f"{path}/{key}")]
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return [
            place for n, pair in enumerate(zip(one, other, strict=True)) for place in _differences(*pair, f"{path}/{n}")
        ]
    return [] if one == other else [(path, one, other)]
