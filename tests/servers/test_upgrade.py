"""Release 0.1.0 runs a cellar on real servers and stops, and today's service takes it over."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import requests

from fermtwin.services.storage.topics import INPUTS, PARTITIONS, partition_of
from fermtwin.services.worker.restores import PAUSE
from helpers import ALE, alerts, lines, only, wait_for
from installation import Service
from logins import NAME, PASSWORD
from manual import blocks, save_files
from plc import phone, running_plc
from release import FERMTWIN

AGE_H = 100  # of the running batches
RECIPE = {"temp_c": 19, "min_c": 17, "max_c": 22}
RUNNING = {"FV1": "commanded", "FV2": "stuck", "FV3": "wine", "FV5": "probed", "BT1": "moved"}
SECOND = timedelta(seconds=1)
FROM_PAGE = {"X-Requested-With": "fermtwin"}


def history(now):
    """Return a cellar's inputs up to now, oldest first, as JSON that the release knows."""
    events = []

    def add(event_type, tank_id, hours, **fields):
        time = now + timedelta(hours=hours - AGE_H)
        events.append({"type": event_type, "tank_id": tank_id, "time": time.isoformat(), **fields})

    for tank_id, batch_id in (("FV1", "commanded"), ("FV2", "stuck"), ("FV4", "ended"), ("FV5", "probed")):
        add("batch_started", tank_id, 0, batch_id=batch_id, brand="Pale", og_plato=12, volume_l=1000, recipe=RECIPE)
    stuck_plato, rising_c = lines((12, 12), (40, 7)), lines((90, 19), (96, 32))
    for hours in (step / 2 for step in range(2 * AGE_H + 1)):
        noise = 0.01 * (2 * hours * 7 % 5 - 2)
        add("reading", "FV1", hours, plato=round(ALE(0.6 * hours) + noise, 2), temp_c=19 + noise, setpoint_c=19)
        add("reading", "FV2", hours, plato=round(stuck_plato(hours) + noise, 2), temp_c=rising_c(hours) + noise)
    for step in range(3_200):  # So many make the release take a snapshot.
        hours = AGE_H * (step + 1) / 3_200
        add("reading", "FV5", hours, plato=round(ALE(0.6 * hours) + 0.01 * (step % 5), 2), temp_c=19 + step % 3 / 10)
    add("batch_started", "FV3", 0, batch_id="wine", product="wine", og_plato=24, volume_l=500)
    for hours in range(0, AGE_H, 24):
        add("sample", "FV3", hours, plato=24 - hours / 8, temp_c=24)
    add("addition", "FV3", 30, kind="sugar", extract_kg=5)
    add("sample", "FV4", 20, plato=11)
    add("batch_ended", "FV4", 21)
    add("batch_started", "FV4", 24, batch_id="moved", og_plato=12, volume_l=1000)
    for hours in range(48, AGE_H, 24):
        add("sample", "FV4", hours, plato=round(ALE(hours - 24), 1))
    return sorted(events, key=lambda event: event["time"])


def run(environment, *arguments, stdin=None):
    """Run a `fermtwin` command, with no terminal that it could ask for a password, and return what it printed."""

    options = {"env": os.environ | environment, "input": stdin, "start_new_session": True}
    return subprocess.run([*FERMTWIN, *arguments], **options, text=True, check=True, stdout=subprocess.PIPE).stdout


def run_release(site, environment, plc, pocket):
    """Let the release run the cellar until it commands a tank and has told the phone. Return a float's path."""
    service = Service(site.folder, environment)
    site.services.append(service.ready())
    with site.storage.open_writer() as writer:
        for event in history(datetime.now(UTC)):
            tank_id = event["tank_id"]
            writer.send(INPUTS, json.dumps(event).encode(), tank_id.encode(), partition_of(tank_id, PARTITIONS))
        writer.flush()
    wait_for(lambda: sum("FV2" in title for title in pocket.rang) >= 2)
    device = {"name": "Float", "tank": "FV2", "format": "ispindel", "gravity_unit": "plato", "temp_unit": "c"}
    address = f"http://127.0.0.1:{service.port}"
    added = requests.post(f"{address}/do/add_device", device | {"time_zone": "UTC"}, headers=FROM_PAGE)
    run(environment, "user", "add", NAME, stdin=f"{PASSWORD}\n" * 2)
    run(environment, "batch", "ack", "FV2", "stuck")
    run(environment, "batch", "transfer", "FV4", "BT1")
    run(environment, "batch", "mode", "FV1", "automatic")
    wait_for(lambda: plc.obeys)
    site.settle()
    service.stop()
    return "/in/" + added.json()["lines"][0].rpartition("/")[2]


@pytest.mark.parametrize("redis", ["kept", "emptied"])
def test_every_batch_alert_device_login_and_command_carries_on(site, release, redis, fermtwin, monkeypatch):
    with running_plc() as plc, phone() as pocket:
        settings = {"opcua": json.dumps({"url": plc.url, "tanks": {"FV1": plc.nodes}}), "notify": pocket.url}
        released = site.environment(**settings) | {"PYTHONPATH": str(release)}
        del released["FERMTWIN_DATA"]
        float_path = run_release(site, released, plc, pocket)
        stopped = datetime.now(UTC)
        before, rang = site.outputs(), list(pocket.rang)
        wait_for(lambda: not plc.obeys)
        if redis == "emptied":
            site.cache.flushall()
            wait_for(lambda: datetime.now(UTC) > stopped + PAUSE)  # A shorter stop could not have hidden a restore.

        service = site.serve(**settings).ready()
        address = f"http://127.0.0.1:{service.port}"
        for name, value in site.environment().items():
            monkeypatch.setenv(name, value)
        token = fermtwin("token", "add", "test").stdout.strip()

        def api(path):
            return requests.get(f"{address}/api/{path}", headers={"Authorization": f"Bearer {token}"}).json()

        def running():
            return {tank["tank_id"]: tank for tank in api("tanks?running=true").get("items", [])}

        wait_for(lambda: {name: tank["batch_id"] for name, tank in running().items()} == RUNNING)
        assert requests.post(f"{address}/do/log_in", {"name": NAME, "password": PASSWORD}, headers=FROM_PAGE).ok
        standing = {alert["kind"]: alert["state"] for alert in running()["FV2"]["alerts"]}
        assert (standing["stuck"], standing["temperature_high"]) == ("acknowledged", "raised")
        assert running()["FV1"]["forecast"]["plato"]

        if redis == "emptied":  # Nothing shows that Kafka was not restored too, so a person must arm the tank again.
            wait_for(lambda: api("alerts?kind=inputs_lost")["items"])
            assert running()["FV1"]["mode"] == "advise" and not plc.obeys
            assert fermtwin("accept-loss").returncode == 0
            assert fermtwin("batch", "mode", "FV1", "automatic").returncode == 0
        wait_for(lambda: plc.obeys and running()["FV1"]["is_in_control"])

        posted = datetime.now(UTC)
        assert requests.post(address + float_path, json={"name": "f", "gravity": 7.0, "temperature": 32}).ok
        assert fermtwin("batch", "sample", "BT1", "--plato", "2.9").returncode == 0
        wait_for(lambda: datetime.fromisoformat(running()["FV2"]["levels"]["plato"]["time"]) > posted - SECOND)
        batches = {batch["batch_id"]: batch for batch in wait_for(lambda: api("batches").get("items"))}
        assert batches.keys() == {*RUNNING.values(), "ended"} and batches["moved"]["tank_ids"] == ["FV4", "BT1"]
        assert fermtwin("export", "moved").stdout.count(",sample,") == 4
        service.stop()

    after = [output for output in site.outputs() if output.id not in {one.id for one in before}]
    of_loss = ["inputs_lost", "control_fault"] if redis == "emptied" else []
    assert [alert for alert in alerts(after) if alert.kind not in of_loss] == []
    assert [alert for alert in alerts(after, state="cleared") if alert.tank_id == "FV2"] == []
    assert [title for title in pocket.rang[len(rang) :] if "FV2" in title] == []
    assert only("rejected", after) == [] and site.repeats() == 0
    sequences = [command.sequence for command in only("setpoint", site.outputs())]
    assert sequences == sorted(set(sequences))
    assert ("a snapshot" in service.output()) == (redis == "emptied") and "cannot be read" not in service.output()


def test_the_programs_in_the_releases_docs_run_unchanged(release, fermtwin, capsys):
    for page in (release / "README.md", release / "docs/python.md"):
        save_files(page)
        Path("events.jsonl").write_text(fermtwin("convert", "my-batch.csv").stdout)
        exec("\n".join(blocks(page, "python")), {})
        assert "median" in capsys.readouterr().out
    cells, names = json.loads((release / "examples/research.ipynb").read_text())["cells"], {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    assert names["error_plato"] < 0.5 and names["in_12_h"][15] < names["in_12_h"][10]
