"""`fermtwin demo` and `fermtwin replay`, each in a process of its own, with the embedded broker."""

import json
import re
import signal
from pathlib import Path
from urllib.request import urlopen

from playwright.sync_api import expect

from helpers import wait_for

SHORT = 'days = 1\n[[tank]]\nname = "FV1"\nsensor = "inline"\nrecipe = { temp_c = 19.0, min_c = 17.0, max_c = 22.0 }'
RESULTS = ("forecasts.jsonl", "alerts.jsonl", "proposals.jsonl", "rejected.jsonl")


def test_replay_through_kafka_gives_what_backtest_gives(fermtwin, launch, log):
    Path("hot.csv").write_text("Time;SG;Temp (°F)\n2024-05-21 10:00;1,050;93\n2024-05-22 10:00;oops;94\n")
    replay = launch("replay", log(), "hot.csv", "--out", "replayed")
    backtest = fermtwin("backtest", "ale.csv", "hot.csv", "--out", "direct")
    assert (backtest.returncode, replay.wait(120)) == (0, 0), replay.stdout.read()
    for name in RESULTS:
        assert Path("replayed", name).read_text() == Path("direct", name).read_text() != ""
    assert "Last value" in backtest.stdout and json.loads(Path("direct/scores.json").read_text())["rows"]
    assert Path("replayed/report.html").stat().st_size > 1_000_000  # Plotly is inside


def test_the_demo_serves_its_page_and_metrics_and_stops_on_ctrl_c(tmp_path, launch, browser):
    (tmp_path / "short.toml").write_text(SHORT)
    demo = launch("demo", "--scenario", "short.toml")
    [address] = re.findall(r"Open (http://127.0.0.1:\d+)", demo.stdout.readline())
    page = browser.new_page()
    page.goto(f"{address}/cellar")
    page.get_by_role("link", name="FV1").first.click(timeout=60_000)
    expect(page.locator("#chart .legendtext")).to_contain_text(["Forecast"], timeout=60_000)
    assert 'fermtwin_tank_gravity_plato{tank_id="FV1"}' in urlopen(f"{address}/metrics").read().decode()
    assert page.request.get(address, headers={"Host": "rebound.example"}).status == 401
    demo.send_signal(signal.SIGINT)
    assert "Traceback" not in demo.communicate(timeout=60)[0]


def test_the_demo_ends_by_itself_at_any_speed(tmp_path, launch):
    (tmp_path / "slow.toml").write_text(f"demo_speed = 1\n{SHORT}")
    demo = launch("demo", "--scenario", "slow.toml", "--exit-when-done")
    assert "The simulation is over" in demo.communicate(timeout=120)[0] and demo.returncode == 0


def test_the_brewery_opens_with_a_days_work_and_a_history_and_takes_a_visitors_entries(launch, browser):
    demo = launch("demo")
    [address] = re.findall(r"Open (http://127.0.0.1:\d+)", demo.stdout.readline())
    page = browser.new_page()
    wait_for(lambda: "planned around" in page.request.get(address).text(), 120)
    page.goto(address)
    for text in ("Stuck?", "May not be free in time", "Overdue", "Spund", "Tomorrow", "Fill with 4,000 L"):
        expect(page.locator("main")).to_contain_text(text, timeout=30_000)
    expect(page.locator("main")).not_to_contain_text("The plant")  # It would say why commands are not followed.
    page.get_by_role("button", name="Passed").first.click()
    expect(page.locator("main")).to_contain_text("Done: Test diacetyl on day 8", timeout=30_000)

    page.goto(f"{address}/tank?id=FV7")
    expect(page.locator("#chart .legendtext")).to_contain_text(["Earlier batches"], timeout=30_000)
    page.get_by_label("Gravity (°P)").first.fill("5.8")
    page.get_by_role("button", name="Save the sample").click()
    expect(page.locator("main")).to_contain_text("5.8 °P", timeout=30_000)
    for path, text in {"schedule": "Clash", "batches": "412", "accuracy": "28 batches", "cellar": "FV11"}.items():
        assert text in page.request.get(f"{address}/{path}").text()
