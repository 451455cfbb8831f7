"""Writes simulated batches as CSV logs."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fermtwin.simulators.runs import Run
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.profiles.styles import product_of

_TIDY_NAMES = {"temp_c": "fluid_temp"}
MANIFEST = "batches.jsonl"


def write_run(run: Run, folder: Path) -> str:
    """Write a run's log, and under `truth/` what really happened. Return the batch's line of the manifest."""
    batch = run.batch
    about = {"style": batch.family, "product": product_of(batch.family), "og_plato": round(batch.wort.og_plato, 1)}
    if batch.brand:
        about["brand"] = batch.brand
    measured = {name: values for name, values in run.readings.items() if not np.isnan(values).all()}
    _write_csv(folder / f"{batch.name}.csv", {"hours_from_pitch": run.hours.round(4), **measured}, about)
    (folder / "truth").mkdir(exist_ok=True)
    truth = {name: values.round(4) for name, values in {"hours_from_pitch": run.truth_hours, **run.truth}.items()}
    _write_csv(folder / "truth" / f"{batch.name}.csv", truth, {})
    onset_h = None if run.fault_onset_h is None else round(run.fault_onset_h, 2)
    setup = {"plant": batch.plant_name, "sensor": batch.sensor, "fault": batch.fault, "fault_onset_hours": onset_h}
    return json.dumps({"v": 1, "batch_id": batch.name, **about, **setup})


def _write_csv(path: Path, columns: Mapping[str, Array], constants: Mapping[str, object]) -> None:
    """Write columns of numbers, with an empty cell for NaN, and repeat the `constants` on every row."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*(_TIDY_NAMES.get(name, name) for name in columns), *constants])
        for row in zip(*columns.values(), strict=True):
            writer.writerow([*("" if np.isnan(value) else value for value in row), *constants.values()])
