"""Every benchmark in turn: python benchmarks/run.py DATA [NAME…]

Each prints its figures, which are also kept in out/benchmarks. docs/benchmarks.md says what DATA must hold.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
OUT = Path("out/benchmarks")
ONE_CORE = os.environ | {"OMP_NUM_THREADS": "1"}
SENSOR_LOGS, HAND_LOG, SPECTRA, ONE_EXPORT = "tidy", "ekos-cellar.csv", "beer_norgaard.csv", "plaato-1963.csv"
# What each needs from the data, and the page that has its figures.
BENCHMARKS = {
    "accuracy": (SENSOR_LOGS, "model"),
    "hand_log": (HAND_LOG, "model"),
    "outlook": ("cellars", "outlook"),
    "stepping": (None, "model"),
    "entries": (None, "record"),
    "alerts": ("cellars", "alerts"),
    "curves": (SENSOR_LOGS, "curves"),
    "bands": (HAND_LOG, "curves"),
    "controller": (None, "control"),
    "cooling": (None, "cooling"),
    "deadlines": (None, "cooling"),
    "solver": (None, "control"),
    "realism": (SENSOR_LOGS, "simulators"),
    "simulator_speed": (None, "simulators"),
    "wine": (None, "wine"),
    "nir": (SPECTRA, "nir"),
    "backtest": (ONE_EXPORT, "benchmarks"),
    "limits": (None, "benchmarks"),
    "service": (None, "operations"),
    "page": (None, "page"),
    "clients": (None, "architecture"),
    "one_machine": (None, "operations"),
    "imports": (None, "import"),
    "archive": (None, "archive"),
    "upgrade": (None, "operations"),
    "year": (None, "operations"),
}


def run(name, data):
    """Returns what went wrong, if anything did."""
    needed, page = BENCHMARKS[name]
    found = min(data.rglob(needed), default=None) if needed else None
    if needed and not found:
        return f"{data} holds no {needed}"
    beside = [found and found.parent]
    arguments = {"realism": [found, OUT / "realism.png"], "nir": beside, "alerts": beside, "backtest": [data]}
    given = arguments.get(name, [found])
    command, began = [sys.executable, "-u", HERE / f"{name}.py", *filter(None, given)], time.monotonic()
    print(f"\n# {name}, for docs/{page}.md", flush=True)
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ONE_CORE) as process,
        (OUT / f"{name}.txt").open("w") as kept,
    ):
        for line in process.stdout:
            print(line, end="", flush=True)
            kept.write(line)
    print(f"({(time.monotonic() - began) / 60:.1f} minutes)")
    return f"it ended with status {process.returncode}" if process.returncode else None


def main(data="", *names):
    if not data or not Path(data).is_dir() or not set(names) <= BENCHMARKS.keys():
        sys.exit(f"Give a folder of data, then any of: {' '.join(BENCHMARKS)}")
    OUT.mkdir(parents=True, exist_ok=True)
    failures = [f"{name}: {trouble}" for name in names or BENCHMARKS if (trouble := run(name, Path(data)))]
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
