import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fermtwin.services.cli import console
from fermtwin.twin import parse_input
from fermtwin.twin.logs import read_log
from helpers import ALE, wait_for


def test_help_does_not_import_torch():
    code = (
        "import sys; from fermtwin.services.cli import app; assert not {'torch', 'faust', 'casadi'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_unreadable_file_gets_one_line_and_stops_no_other(fermtwin, log):
    Path("notes.csv").write_text("shopping,list\nmalt,hops\n")
    result = fermtwin("backtest", "notes.csv", log(until_h=3), "gone.csv", "--out", "out")
    assert result.returncode == 1
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["notes.csv", "gone.csv"]
    assert len(Path("out/forecasts.jsonl").read_text().splitlines()) == 6


def test_convert_prints_inputs(fermtwin, log):
    events = [parse_input(line) for line in fermtwin("convert", log(until_h=1)).stdout.splitlines()]
    assert [event.type for event in events] == ["batch_started"] + ["reading"] * 4


def test_what_if_compares_setpoints(fermtwin, log):
    result = fermtwin("what-if", log(until_h=30), "--setpoint-f", 76, "--setpoint-c", 15)
    same, cold, warm = (float(line.split("│")[2].split()[0]) for line in result.stdout.splitlines() if "│" in line)
    assert cold > same > warm


def test_simulate_is_seeded_and_its_logs_read_back(fermtwin):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = ("--plant", "coleman", "--sensor", "nose-tongue", "--batches", 2, "--seed", seed)
        assert fermtwin("simulate", "--out", folder, *options).returncode == 0
    a, b, c = (Path(folder, "batch-0002.csv").read_text() for folder in "abc")
    assert a == b != c
    read = read_log(Path("a/batch-0001.csv"))
    assert not read.rejected and read.batches[0].started.product == "wine"
    assert all(read.batches[0].series(field)[0] for field in ("plato", "ph", "co2_ppm", "ethanol_ppm", "biomass_g_l"))


def test_tune_fits_a_winerys_lab_sheet(fermtwin, log):
    rows = [f"L{lot},{day},{13 + lot / 9 - day},{1.3 * day},18" for lot in range(5) for day in range(12)]
    Path("lab.csv").write_text("\n".join(["Lot,Day,Baumé,Alcohol (% vol),Temp", *rows]))
    result = fermtwin("tune", "lab.csv", "--out", "own.safetensors")
    assert "R² 1.000, better than the shipped one" in result.stdout and "shipped one is kept" in result.stdout
    assert fermtwin("backtest", log(until_h=1), "--out", "out", "--wine-model", "own.safetensors").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("simulate --out x --plant barley", "plant"),
        ("simulate", "--out DIR or --kafka"),
        ("backtest ale.csv", "--out"),
        ("backtest ale.csv --out x --model ale.csv", "ale.csv is damaged, or not a fermtwin model"),
        ("backtest ale.csv --out x --time-zone Mars/Olympus", "Mars/Olympus"),
        ("backtest ale.csv --out ale.csv", "ale.csv"),
        ("train ale.csv --out model", "needs 6 batches"),
    ],
)
def test_a_mistake_gets_one_line(fermtwin, log, arguments, cause):
    log()
    result = fermtwin(*arguments.split())
    [line] = result.stderr.splitlines()
    assert result.returncode != 0 and cause in line


def test_fit_prints_a_line_for_each_batch_and_invents_nothing(fermtwin, log):
    result = fermtwin("fit", log("whole.csv", 120), log("young.csv", 30), "--json")
    whole, young = map(json.loads, result.stdout.splitlines())
    assert list(whole["models"]) == ["3p", "4p", "5p"] and whole["models"]["4p"]["rss"] < 0.01
    assert (young["batch_id"], young["models"]) == ("young", {}) and "midpoint" in young["statement"]


def test_a_cellars_bands_are_drawn_and_then_followed(fermtwin, browser, monkeypatch):
    def sheet(name, speeds):
        rows = [
            f"B{n},<i>Pale</i>,{day},{ALE(24 * day * speed):.1f}" for n, speed in enumerate(speeds) for day in range(9)
        ]
        Path(name).write_text("\n".join(["Batch,Brand,Day,Plato", *rows]))

    sheet("history.csv", [0.9, 0.95, 1, 1, 1.05, 1.1])
    sheet("slow.csv", [0.4])
    monkeypatch.setenv("FERMTWIN_GRAVITY_UNIT", "SG")
    assert "<i>Pale</i>" in fermtwin("fit", "history.csv", "--brands", "--out", "fits").stdout
    page = browser.new_page()
    page.goto(Path("fits/fits.html").absolute().as_uri())
    expect(page.locator("h2")).to_have_text("<i>Pale</i>")
    expect(page.locator(".legendtext")).to_contain_text(["99 % band", "Measured"])
    fermtwin("backtest", "slow.csv", "--references", "fits/references.json", "--out", "out")
    assert "Behind its brand: gravity is SG 1.04" in Path("out/alerts.jsonl").read_text()


def test_a_long_command_reports_its_progress_to_a_log(fermtwin, monkeypatch):
    monkeypatch.setattr("fermtwin.services.cli.console.LOGGED_EVERY_S", 0)
    lines = fermtwin("simulate", "--out", "logs", "--batches", 2, "--sensor", "hand").stderr.splitlines()
    assert lines == ["Simulating: 50 %", "Simulating: 100 %"]


def test_a_long_step_that_reports_nothing_is_still_logged(monkeypatch, capsys):
    monkeypatch.setattr(console, "LOGGED_EVERY_S", 0)
    monkeypatch.setattr(console, "CHECKED_EVERY_S", 0.01)
    with console.progress_bar("Training", 1):
        wait_for(lambda: "Training: 0 %" in capsys.readouterr().err, 20)
