"""`fermtwin backtest` beside release 0.1.0's, on real logs: python benchmarks/backtest.py DATA

Each time is the shortest of a few runs of the whole command, taken in turns. CPU time counts all its processes.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from release import FERMTWIN, release_environment

RUNS = 2
IMPORTS = (
    "import fermtwin.services.cli, fermtwin.services.backtest.workers, fermtwin.services.report, fermtwin.twin.logs"
)


def timed(command, environment):
    """Return the seconds that a command takes by the clock, and of CPU."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    wall_s, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(data):
    def found(name):
        return min(Path(data).rglob(name))

    logs = {
        "One export": [found("plaato-1963.csv")],
        "The Ekos export": [found("ekos-cellar.csv")],
        "The sensor logs": sorted(found("tidy").glob("*.csv")),
    }
    imports_s, _ = min(timed([sys.executable, "-P", "-c", IMPORTS], os.environ) for _ in range(3))
    print(f"The imports take {imports_s:.1f} s, on {os.cpu_count()} cores", flush=True)
    with release_environment() as release, TemporaryDirectory() as out:
        for name, files in logs.items():
            command = [*FERMTWIN, "backtest", *files, "--out", out]
            runs = [(timed(command, release), timed(command, os.environ)) for _ in range(RUNS)]
            (release_s, release_cpu_s), (today_s, today_cpu_s) = map(min, zip(*runs, strict=True))
            print(
                f"{name}: {today_s:.1f} s, or {today_s - imports_s:.1f} s past the imports. The release takes"
                f" {release_s:.1f} s, which is {release_s / today_s:.1f} times as long, and"
                f" {release_cpu_s / today_cpu_s:.1f} times the CPU",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
