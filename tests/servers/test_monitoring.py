"""A real Prometheus, with the shipped config, rules and dashboards' queries, on the demo."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

import servers
from helpers import wait_for

ROOT = Path(__file__).parents[2]
PROMETHEUS, GRAFANA = ROOT / "deploy/prometheus", ROOT / "deploy/grafana"
BOARDS = {path.stem: json.loads(path.read_text()) for path in (GRAFANA / "dashboards").glob("*.json")}
SCENARIO = """
seed = 15
days = 2

[[tank]]
name = "FV1 pale ale"
style = "ale"
sensor = "inline"
temp_c = 20.0

[[tank]]
name = "FV2"
style = "ale"
sensor = "inline"
temp_c = 20.0
fault = "sensor-silent"
fault_hours = 36
"""


@pytest.fixture(autouse=True)
def programs():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs prometheus and promtool")


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def configured(folder, *changes):
    """The shipped files, with a token in place of Compose's secret."""
    shutil.copytree(PROMETHEUS, folder)
    (folder / "token").write_text("a token")
    text = (folder / "prometheus.yml").read_text()
    for old, new in [("/run/secrets/metrics_token", "token"), *changes]:
        assert old in text
        text = text.replace(old, new)
    (folder / "prometheus.yml").write_text(text)
    return folder / "prometheus.yml"


def test_promtool_passes_the_config_and_the_rules(tmp_path):
    promtool("check", "config", configured(tmp_path / "prometheus"))
    promtool("check", "rules", "--lint-fatal", PROMETHEUS / "rules.yml")
    promtool("test", "rules", PROMETHEUS / "rules.test.yml")
    rules = set(re.findall(r"alert: (\w+)", (PROMETHEUS / "rules.yml").read_text()))
    assert rules == set(re.findall(r"- alertname: (\w+)", (PROMETHEUS / "rules.test.yml").read_text()))
    assert rules == set(re.findall(r"`(Fermtwin\w+)`", (ROOT / "docs/monitoring.md").read_text()))


def test_every_panel_uses_the_provisioned_source_and_has_a_place_of_its_own():
    [uid] = re.findall(r"uid: (\S+)", (GRAFANA / "provisioning/datasources/prometheus.yml").read_text())
    assert BOARDS.keys() == {"cellar", "service"}
    for panels in (board["panels"] for board in BOARDS.values()):
        assert {panel["datasource"]["uid"] for panel in panels} == {uid}
        assert len({panel["id"] for panel in panels}) == len(panels)
        places = [panel["gridPos"] for panel in panels]
        cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
        assert len(set(cells)) == len(cells) and max(cells)[0] < 24


class Scraped:
    """The demo, scraped under two names: two workers which both claim every tank, as they may in a rebalance."""

    def __init__(self, folder, stack):
        (folder / "short.toml").write_text(SCENARIO)
        port, api_port, self._log = servers.free_port(), servers.free_port(), folder / "demo.log"
        workers = "\n      - ".join(f"{{targets: ['127.0.0.1:{port}'], labels: {{instance: {one}}}}}" for one in "ab")
        config = configured(folder / "prometheus", ("15s", "1s"), ("targets: [fermtwin:8750]", workers))
        command = ["prometheus", f"--config.file={config}", f"--web.listen-address=127.0.0.1:{api_port}"]
        prometheus = servers.Server(config.parent, api_port, [*command, "--storage.tsdb.path=data"])
        prometheus.start()
        stack.callback(prometheus.kill)
        self._api, self.address = f"http://127.0.0.1:{api_port}/api/v1", f"http://127.0.0.1:{port}"

        command = [Path(sys.executable).with_name("fermtwin"), "demo", "--scenario", "short.toml"]
        environment = os.environ | {"FERMTWIN_PORT": str(port), "PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}
        log = stack.enter_context(self._log.open("w"))
        self.demo = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log))
        stack.callback(self.demo.kill)

    def is_over(self):
        assert self.demo.poll() is None, self._log.read_text()
        return "The simulation is over" in self._log.read_text()

    def get(self, path, **parameters):
        with urlopen(f"{self._api}/{path}?{urlencode(parameters)}", timeout=30) as response:
            return json.load(response)["data"]

    def query(self, expression, tank=".*"):
        """With Grafana's variables filled in."""
        expression = expression.replace("$tank", tank).replace("$__rate_interval", "1m")
        result = self.get("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def shown(self, board, title, tank=".*"):
        [panel] = (panel for panel in BOARDS[board]["panels"] if panel["title"] == title)
        return self.query(panel["targets"][0]["expr"], tank)

    def value(self, board, title, tank=".*"):
        [(_, value)] = self.shown(board, title, tank)
        return value


@pytest.fixture
def scraped(tmp_path):
    with ExitStack() as stack:
        yield Scraped(tmp_path, stack)


def test_prometheus_scrapes_the_demo_and_every_dashboard_query_has_data(scraped):
    wait_for(scraped.is_over)
    [(_, over_at)] = scraped.query("vector(time())")
    wait_for(lambda: len(scraped.query(f"timestamp(fermtwin_ready) > {over_at}")) == 2, 30)

    with urlopen(f"{scraped.address}/metrics") as response:
        promtool("check", "metrics", text=(text := response.read().decode()))
    # A query's fallback to 0 would hide a wrong name, and so would a rule that never fires.
    names = set(re.findall(r"# TYPE fermtwin_(\w+)", text))
    used = re.findall(r"fermtwin_(\w+?)(?:_bucket)?\b", json.dumps(BOARDS) + (PROMETHEUS / "rules.yml").read_text())
    assert set(used) <= names
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual and not name.endswith("_created")] == []
    assert {rule["health"] for group in scraped.get("rules")["groups"] for rule in group["rules"]} == {"ok"}

    for board in BOARDS.values():
        for panel in board["panels"]:
            for target in panel["targets"]:
                result = scraped.query(target["expr"])
                if "fermtwin_score_" in target["expr"]:
                    continue  # No batch ends in so short a demo. The page's tests check that these have samples.
                assert result and all(math.isfinite(value) for _, value in result), target["expr"]
                assert panel["type"] != "stat" or len(result) == 1, target["expr"]
                assert not any({"tank_id", "instance"} <= labels.keys() for labels, _ in result), target["expr"]
    [variable] = BOARDS["cellar"]["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert scraped.get(f"label/{label}/values", **{"match[]": metric}) == ["FV1 pale ale", "FV2"]

    assert scraped.value("cellar", "Service") == 1 and scraped.value("service", "Workers up") == 2
    assert scraped.value("cellar", "Running batches") == 2 and scraped.value("cellar", "Running batches", "FV2") == 1
    assert scraped.value("service", "Partitions served") == text.count("\nfermtwin_lag_messages{")
    assert scraped.value("cellar", "Unacknowledged alerts") == 1
    [(alert, _)] = scraped.shown("cellar", "Standing alerts")
    assert (alert["tank_id"], alert["kind"]) == ("FV2", "sensor_silent")
    assert 12 <= scraped.value("cellar", "Oldest reading") / 3600 <= 48
    assert scraped.value("cellar", "Oldest reading", "FV1 pale ale") <= 3600

    # With no service, nothing may look like a calm cellar.
    scraped.demo.kill()
    wait_for(lambda: scraped.value("service", "Workers up") == 0, 30)
    assert scraped.value("cellar", "Service") == 0
    assert scraped.shown("cellar", "Unacknowledged alerts") == scraped.shown("cellar", "Tanks") == []
    wait_for(lambda: scraped.query('ALERTS{alertname="FermtwinDown"}'), 30)
