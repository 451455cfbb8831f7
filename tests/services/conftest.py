import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ALE


@pytest.fixture
def launch(tmp_path):
    """Starts the installed command, and ends it with the test."""
    processes = []

    def start(*arguments, **environment):
        command = [Path(sys.executable).with_name("fermtwin"), *map(str, arguments)]
        environment = os.environ | {"FERMTWIN_PORT": "0", "PYTHONUNBUFFERED": "1"} | environment
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes))
        return processes[-1]

    yield start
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
