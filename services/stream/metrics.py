"""Prometheus metrics. Tanks' gauges are read from their state at each scrape, so a restart loses none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from threading import Lock
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fermtwin.control.status import TankStatus
from fermtwin.services.stream.topics import OUTPUTS
from fermtwin.twin.outputs import Output

_TANK_GAUGES = {
    "hours": "Hours since the pitch",
    "plato": "Latest gravity, apparent °P",
    "temp_c": "Latest temperature, °C",
    "ph": "Latest pH",
    "reading_timestamp_seconds": "When the tank was last measured",
    "forecast_12h_plato": "Median gravity forecast for 12 h ahead",
    "finish_hours": "Median forecast of the finish, in hours since the pitch",
}


class Sight(NamedTuple):
    """A partition's tanks, and its clock."""

    now: datetime | None = None
    tanks: Sequence[TankStatus] = ()


class Metrics(Collector):
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._scrape, self._gauges = Lock(), list[GaugeMetricFamily]()
        self.inputs = Counter("fermtwin_inputs", "Messages taken from the inputs topic", registry=registry)
        self._outputs = Counter("fermtwin_outputs", "Outputs published", ["type"], registry=registry)
        self._rejected = Counter("fermtwin_rejected", "Inputs rejected", registry=registry)
        self.seconds = Histogram("fermtwin_batch_seconds", "From a batch of inputs to its outputs", registry=registry)
        for kind in OUTPUTS:
            self._outputs.labels(kind)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._outputs.labels(output.type).inc()
            self._rejected.inc(output.type == "rejected")

    def render(self, sights: Sequence[Sight], lags: Mapping[int, int], ready: bool) -> bytes:
        lag = GaugeMetricFamily("fermtwin_lag_messages", "Inputs not yet processed", labels=["partition"])
        for number, count in lags.items():
            lag.add_metric([str(number)], count)
        readiness = GaugeMetricFamily("fermtwin_ready", "1 while this worker serves its tanks in full", ready)
        with self._scrape:
            self._gauges = [readiness, lag, *_tank_gauges(sights)]
            return generate_latest(self._registry)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._gauges


def _tank_gauges(sights: Sequence[Sight]) -> Iterator[GaugeMetricFamily]:
    gauges = {
        name: GaugeMetricFamily(f"fermtwin_tank_{name}", meaning, labels=["tank_id"])
        for name, meaning in _TANK_GAUGES.items()
    }
    alerts = GaugeMetricFamily("fermtwin_alert_active", "Standing alerts", labels=["tank_id", "kind", "severity"])
    for now, tanks in sights:
        for tank in tanks:
            for name, value in _values(tank, now or tank.pitched).items():
                if value is not None:
                    gauges[name].add_metric([tank.tank_id], value)
            for kind, severity in tank.alerts.items():
                alerts.add_metric([tank.tank_id, kind, severity], 1)
    yield from (*gauges.values(), alerts)


def _values(tank: TankStatus, now: datetime) -> dict[str, float | None]:
    values: dict[str, float | None] = {name: level.value for name, level in tank.levels_at(now).items()}
    if "plato" in values:
        values |= {"forecast_12h_plato": tank.forecast_12h_plato, "finish_hours": tank.finish_hours}
    read_s = tank.read_at.timestamp() if tank.read_at else None
    return values | {"hours": max((now - tank.pitched) / timedelta(hours=1), 0), "reading_timestamp_seconds": read_s}
