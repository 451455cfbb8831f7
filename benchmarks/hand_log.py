"""The outlook's error at the next hand sample, beside simple rules: python benchmarks/hand_log.py FILE"""

import sys
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from common import outputs_of
from fermtwin.twin.curves.brands import by_brand, fit_brand
from fermtwin.twin.curves.selection import NoFit
from fermtwin.twin.logs import read_log

DAYS = np.arange(22)
EARLIER_BATCHES = 3


def daily_medians(log):
    hours, plato = log.arrays()["plato"]
    return pd.Series(plato).groupby(np.round(hours / 24).astype(int)).median().loc[: DAYS[-1]]


def with_band(log, earlier):
    """As `fit --brands` would have made it before this batch was pitched."""
    with suppress(NoFit):
        band = fit_brand(by_brand(earlier)[0].get(log.started.brand, [])).reference
        return replace(log, started=log.started.model_copy(update={"reference": band}))
    return log


def trials(log, outputs, earlier):
    brand = np.mean([np.interp(DAYS, curve.index, curve) for curve in map(daily_medians, earlier)], axis=0)
    outlooks = {round(one.hours / 24): one.outlook for one in outputs if one.type == "forecast" and one.outlook}
    for (day, plato), (next_day, truth) in pairwise(daily_medians(log).items()):
        fan = outlooks[day]
        low, median, high = (line[min(next_day - day, len(line)) - 1] for line in (fan.low, fan.median, fan.high))
        yield {
            "fermtwin": abs(median - truth),
            "no change": abs(plato - truth),
            "the brand's mean curve": abs(brand[next_day] - truth),
            "that curve, shifted to the last sample": abs(plato + brand[next_day] - brand[day] - truth),
            "coverage": low <= truth <= high,
            "width": high - low,
        }


def tank_times(log, outputs):
    """At its first sample from day 3 on, when its tank should come free, against its last row."""
    band, last_h = log.started.reference, (log.last_time - log.started.time).total_seconds() / 3600
    forecasts = (one for one in outputs if one.type == "forecast" and one.outlook and 72 <= one.hours < last_h)
    for forecast in islice(forecasts, 1) if band and log.started.tank_id == log.started.batch_id else ():
        free = band.free_hours(forecast.finish_hours)
        yield {
            "tank free": abs(free.median - last_h) / 24,
            "the finish alone": abs(forecast.finish_hours.median - last_h) / 24,
            "coverage": float(free.low <= last_h <= free.high),
        }


def main(file):
    logs = [log for log in read_log(Path(file)).batches if len(daily_medians(log)) > 1]
    cases = []
    for log in logs:
        earlier = [
            one for one in logs if one.started.brand == log.started.brand and one.started.time < log.started.time
        ]
        cases += [(log, earlier)] if len(earlier) >= EARLIER_BATCHES else []
    table = {}
    for name, prepare in (("with the brand's band", with_band), ("with no history", lambda log, earlier: log)):
        outputs = outputs_of(prepared := [prepare(*case) for case in cases])
        if frees := [row for log in prepared for row in tank_times(log, outputs[log.started.batch_id])]:
            print(f"Days from the last row, in {len(frees)} completed batches")
            print(pd.DataFrame(frees).agg(["mean", "median"]).round(2))
        rows = [row for log, earlier in cases for row in trials(log, outputs[log.started.batch_id], earlier)]
        table[name] = means = pd.DataFrame(rows).mean()
        means["below the better baseline"] = (
            1 - means["fermtwin"] / means[["no change", "the brand's mean curve"]].min()
        )
    print(f"Mean absolute error in °P, over {len(rows):,} samples\n{pd.DataFrame(table).round(3)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
