"""Makes training data for the forecaster and the wine models from simulated batches."""

from collections.abc import Iterator

import numpy as np

from fermtwin.simulators.batch import draw_batches
from fermtwin.simulators.plants import PlantName
from fermtwin.simulators.runs import Run, simulate
from fermtwin.simulators.scenario import BY_HAND, Brew, Scenario
from fermtwin.twin.forecast.examples import Record
from fermtwin.twin.profiles.styles import Family
from fermtwin.twin.wine.channels import Wine


def training_records(batches: int, seed: int) -> Iterator[Record]:
    """Yield the batches of a random cellar, faults and all.

    Those with a frozen sensor or a wrong unit are left out, since cleaning keeps such readings from the network.
    """
    scenario = Scenario(seed=seed, tank=[Brew(count=batches, fault="random")])
    usable = [batch for batch in draw_batches(scenario) if batch.fault not in ("sensor-frozen", "wrong-unit")]
    return map(record_of, simulate(usable))


def training_wines(batches: int, seed: int, plant: PlantName = "fuzzy") -> Iterator[Wine]:
    """Yield white and red wines by turns, as an electronic nose and tongue measure them."""
    styles: tuple[Family, ...] = ("white-wine", "red-wine")
    brews = [Brew(style=styles[index % 2], plant=plant, sensor="nose-tongue") for index in range(batches)]
    for run in simulate(draw_batches(Scenario(seed=seed, days=21, tank=brews))):
        yield Wine.of_series({name: (run.hours, values) for name, values in run.readings.items()}, None)


def record_of(run: Run) -> Record:
    """Return a run as a training record, whose labels are its own readings."""
    seen = {name: (run.hours, values) for name, values in run.readings.items()}
    truth = dict(seen)
    if run.batch.sensor in BY_HAND:  # Samples are few, so the labels are what one would have read at any hour.
        rng = np.random.default_rng(run.batch.sensor_seed)
        for name, values in run.readings.items():
            errors = values - np.interp(run.hours, run.truth_hours, run.truth[name])
            truth[name] = (run.truth_hours, run.truth[name] + rng.choice(errors, len(run.truth_hours)))
    truth.setdefault("temp_c", (run.truth_hours, run.truth["temp_c"]))  # It shows a crash that nobody wrote down.
    truth["setpoint_c"] = (run.truth_hours, run.truth["setpoint_c"])
    return Record(seen, truth, run.batch.family, run.batch.wort.og_plato)
