import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import Phase, settings
from playwright.sync_api import expect, sync_playwright
from threadpoolctl import threadpool_limits

from fermtwin.services.cli import main
from helpers import ALE

pytest.register_assert_rewrite("storage_contract")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.generate]
)
settings.load_profile("seeded")
threadpool_limits(1)
expect.set_options(timeout=30_000)  # The default of five seconds is too short for a busy machine.


@pytest.fixture(autouse=True)
def no_settings_from_this_machine(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("FERMTWIN_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # for the commands that tests start, whose idle threads would spin
    monkeypatch.setenv("FERMTWIN_DATA", str(tmp_path_factory.getbasetemp() / "data" / uuid4().hex))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--no-sandbox", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def fermtwin(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, in this process, which saves importing everything again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fermtwin", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def launch(tmp_path):
    """Starts the installed command, and ends it with the test."""
    processes = []
    # A suite that runs in the background ignores Ctrl-C, and its commands would inherit that.
    earlier_handler = signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(*arguments, **environment):
        command = [Path(sys.executable).with_name("fermtwin"), *map(str, arguments)]
        environment = os.environ | {"FERMTWIN_PORT": "0", "PYTHONUNBUFFERED": "1"} | environment
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes))
        return processes[-1]

    yield start
    signal.signal(signal.SIGINT, earlier_handler)
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def log(tmp_path):
    def write(name="ale.csv", until_h=40):
        rows = [f"{step / 3:.3f},{ALE(step / 3):.2f},{20 + step % 3 / 10}" for step in range(3 * until_h + 1)]
        (tmp_path / name).write_text("\n".join(["hours_from_pitch,plato,fluid_temp", *rows]))
        return tmp_path / name

    return write
