"""A backtest gives no batch a band that was fitted on it, or on a later one."""

import json
from pathlib import Path

import pytest

from fermtwin.services.playback import fair_bands
from fermtwin.twin import Reading
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.references import Reference, References
from helpers import ALE, at, started

BAND = Reference(batches=3, hours=[0, 100], low=[11, 1], median=[12, 2], high=[13, 3])


def batch(batch_id, pitched_h, brand="pale"):
    return BatchLog(
        started(pitched_h, batch_id=batch_id, brand=brand), [Reading(tank_id="FV1", time=at(pitched_h + 100), plato=3)]
    )


@pytest.mark.parametrize(
    ("fitted_on", "logs", "given"),
    [
        # C is pitched while B still ferments, and D after it has ended.
        (["A", "B", "Z"], [batch("A", 0), batch("B", 200), batch("C", 250), batch("D", 400)], ["D"]),
        (["X", "Y", "Z"], [batch("A", 0), batch("B", 200), batch("C", 250), batch("X", 900, "Stout")], ["A", "B", "C"]),
        (None, [batch("A", 0), batch("B", 200), batch("C", 400)], []),
        (None, [batch("A", 0), batch("B", 200)], ["A", "B"]),
    ],
)
def test_a_band_is_given_only_after_the_batches_that_made_it(fitted_on, logs, given):
    bands = References(
        brands={"Pale": BAND}, fitted_on={"Pale": [f"{name} (3.0)" for name in fitted_on]} if fitted_on else {}
    )
    assert [log.started.batch_id for log, band in zip(logs, fair_bands(logs, bands), strict=True) if band] == given


def test_a_backtest_gains_nothing_from_bands_fitted_on_its_own_log_and_ends_with_its_score(fermtwin):
    rows = [f"B{n},Pale,2024-0{n}-0{day + 1} 09:00,{ALE(24 * day):.1f}" for n in (1, 2, 3) for day in range(5)]
    Path("cellar.csv").write_text("\n".join(["Batch,Brand,Date,Plato", *rows]))
    fermtwin("fit", "cellar.csv", "--brands", "--out", "fits")
    assert json.loads(Path("fits/references.json").read_text())["fitted_on"]["Pale"][2] == "B3 (11.9, 11.0, 6.2)"
    with_bands = fermtwin("backtest", "cellar.csv", "--references", "fits/references.json", "--out", "with").stdout
    without = fermtwin("backtest", "cellar.csv", "--out", "without").stdout
    assert "withheld from 3 of 3 batches" in with_bands and "withheld" not in without
    assert Path("with/forecasts.jsonl").read_text() == Path("without/forecasts.jsonl").read_text()
    assert "latest 3 batches" in without and "the golden batch" in without
